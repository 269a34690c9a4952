use serde_json::{Map, Value, json};

use crate::{
    common::{assert_has, error_of, json_of, node, running, share, stdout_of},
    support::{Gateway, Recorder, crowded_cluster, needs_both_extenders, with_remote},
};

/// With each run of spaces as one.
fn printed(gateway: &Gateway, words: &str) -> String {
    let output = stdout_of(&mut gateway.command(words));
    output.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn inspect_shows_cards_their_pods_and_what_is_unaccounted_for() {
    let gateway = Gateway::start(crowded_cluster());
    let card = "gpu-2 gpu 1 70% 70Gi/100Gi 70% - - ml/c\n";
    assert_has(&printed(&gateway, "inspect"), &[card, "gpu-3 pod ml/stray runs there", "3 nodes with 4 cards"]);
    let one = printed(&gateway, "inspect gpu-2");
    assert!(one.contains(card) && !one.contains("gpu-1"), "{one}");
    assert_eq!(json_of(&mut gateway.command("inspect gpu-1"))["nodes"][0]["pool"]["devices"][0]["used"]["ratio"], 80);
    assert_has(&error_of(&mut gateway.command("inspect gpu-9")), &["no node is named gpu-9"]);
}

#[tokio::test]
async fn inspect_shows_nics_and_reservations_placed_or_not() {
    let [node, mut device] = node("gpu-1", 1);
    let nic = json!({"type": "rdma", "minor": 3, "health": true, "resources": {"koordinator.sh/rdma": 100}});
    device["spec"]["devices"].as_array_mut().unwrap().push(nic);
    let template = running("template", "", 0, 50);
    let reservation = |name: &str, annotations: &Value, status: Value| {
        let spec = json!({"template": {"spec": template["spec"]}, "owners": [{}], "ttl": "0s", "allocateOnce": false});
        json!({"kind": "Reservation", "metadata": {"name": name, "annotations": annotations}, "spec": spec, "status": status})
    };
    let placed = json!({"phase": "Available", "nodeName": "gpu-1"});
    let held = reservation("held", &template["metadata"]["annotations"], placed);
    let mut member = running("member", "gpu-1", 0, 20);
    member["metadata"]["annotations"]["scheduling.koordinator.sh/reservation-allocated"] =
        json!({"name": "held", "uid": "reservation--held"}).to_string().into();

    let gateway = Gateway::start(vec![node, device, held, reservation("homeless", &json!({}), json!({})), member]);
    let expected =
        ["20% - 30% ml/member", "gpu-1 rdma 3 0%", "held Available gpu-1 gpu 0 ml/member", "homeless Pending -"];
    assert_has(&printed(&gateway, "inspect"), &expected);
    assert_has(&gateway.get("/").await, &["class=\"h1 held\""]);
}

#[test]
fn explain_names_the_best_on_offer() {
    let gateway = Gateway::start(crowded_cluster());
    let reason = "hosted://gpu-share full gpu-1, gpu-2 wants 70% of a card; only 30% is free, on gpu-2 card 1\n";
    assert_has(&printed(&gateway, "explain ml/large"), &["fits 0 of 3 nodes", reason, "ml/stray"]);
    assert_has(&error_of(&mut gateway.command("explain nobody")), &["no pod is named default/nobody"]);
}

#[test]
fn a_node_that_the_scheduler_would_pass_over_is_not_on_offer() {
    let mut objects = crowded_cluster();
    let gpu_2 = objects.iter_mut().find(|it| it["kind"] == "Node" && it["metadata"]["name"] == "gpu-2").unwrap();
    gpu_2["spec"]["unschedulable"] = true.into();
    let explained = printed(&Gateway::start(objects), "explain ml/large");
    assert_has(&explained, &["only 20% is free, on gpu-1 card 0", "gpu-2 the node is cordoned"]);
}

#[tokio::test]
async fn explain_reserves_nothing_and_follows_the_pod_to_its_node() {
    let gateway = Gateway::start([crowded_cluster(), vec![share("rival", 30)]].concat());
    let before = gateway.get("/api/nodes").await;
    for pod in ["small", "rival", "small"] {
        let explained = json_of(&mut gateway.command(&format!("explain ml/{pod}")));
        assert_eq!((&explained["sampleFitting"], &explained["secondsSinceAsked"]), (&json!(["gpu-2"]), &Value::Null));
    }
    assert_eq!(gateway.get("/api/nodes").await, before);

    gateway.bind("rival", "gpu-2").await;
    assert_eq!(printed(&gateway, "explain ml/rival"), "ml/rival is bound to gpu-2, with gpu 1.\n");
    assert_eq!(json_of(&mut gateway.command("explain ml/small"))["fittingNodes"], 0);
}

#[tokio::test]
async fn a_remote_with_a_reason_for_every_node_gets_a_few_lines() {
    let names: Vec<String> = (0..40).map(|n| format!("n{n}")).collect();
    let failed: Map<String, Value> =
        names.iter().map(|name| (name.clone(), format!("{name} is busy").into())).collect();
    let remote = Recorder::start(Some(json!({"NodeNames": [], "FailedNodes": failed}).to_string())).await;
    let objects = names.iter().flat_map(|name| node(name, 1)).chain([needs_both_extenders()]).collect();
    let gateway = Gateway::configured(objects, &with_remote(&remote.url), &[]);

    let explained: Value = serde_json::from_str(&gateway.get("/api/explain/ml/both").await).unwrap();
    let obstacles = explained["obstacles"].as_array().unwrap();
    assert_eq!((obstacles.len(), &obstacles[0]["nodes"]), (6, &json!(35)));
    assert_eq!((&obstacles[1]["extender"], &obstacles[1]["reason"]), (&json!(remote.url), &json!("n0 is busy")));
}

#[test]
fn the_token_comes_from_the_url_a_variable_or_the_config() {
    let token = "0123456789abcdef";
    let gateway = Gateway::configured(crowded_cluster(), &json!({"auth": {"token": token}}), &[]);
    let with_userinfo = |secret: &str| gateway.url.replace("//", &format!("//admin:{secret}@"));
    assert_has(&error_of(&mut gateway.command("inspect")), &["EXTENDER_GATEWAY_TOKEN"]);
    let ways = [("TOKEN", token), ("CONFIG", "config.yaml"), ("URL", &with_userinfo(token))];
    for (name, value) in ways {
        assert_has(&stdout_of(gateway.command("inspect").env(format!("EXTENDER_GATEWAY_{name}"), value)), &["ml/a"]);
    }
    let refused = error_of(&mut gateway.command(&format!("inspect --url {}", with_userinfo("hunter2"))));
    assert!(refused.contains("did not accept the token") && !refused.contains("hunter2"), "{refused}");
}

#[test]
fn control_characters_from_the_cluster_do_not_reach_the_terminal() {
    let name = "n\u{1b}[2J\u{9b}0m\u{8}\u{202e}/?";
    let objects = node(name, 1).into_iter().chain([running(name, name, 0, 90), share("large", 70)]);
    let gateway = Gateway::start(objects.collect());
    for words in ["inspect", "inspect --json", "explain ml/large", "explain ml/large --json"] {
        let output = stdout_of(&mut gateway.command(words));
        assert!(output.contains("[2J") && !output.contains(['\u{1b}', '\u{9b}', '\u{8}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(json_of(gateway.command("inspect").arg(name))["nodes"][0]["name"], name);
}
