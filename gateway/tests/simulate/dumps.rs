use serde_json::{Value, json};

use crate::{
    common::{assert_has, error_of, json_of, list, node, pod, running, share, stdout_of},
    placements, simulate, trace,
};

const PLAIN_NODES: &str = "\
apiVersion: v1
items:
- metadata:
    name: plain
    labels: {nvidia.com/gpu.memory: '10240'}
  status:
    allocatable: {cpu: '8', nvidia.com/gpu: '2'}
kind: NodeList
";

fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

#[test]
fn pods_arrive_anew_in_order_of_creation() {
    let older = with(running("older", "gone", 5, 60), "/metadata", "creationTimestamp", json!("2019-01-01T00:00:00Z"));
    let finished = with(share("finished", 100), "", "status", json!({"phase": "Succeeded"}));
    let pods = [running("newer", "n", 0, 60), finished, older, share("invalid", 150)];
    let dump = list(node("n", 1).into_iter().chain(pods));
    let trace = trace(&dump, &dump);
    assert_eq!(placements(&trace, ""), ["ml/older,n,0", "ml/newer,,"]);
    assert_has(&stdout_of(&mut simulate(&trace, "")), &["Finished pods left out: 1", "invalid request: 1"]);
}

#[test]
fn a_node_with_no_device_object_gets_the_cards_that_it_advertises() {
    let bytes = |name, amount| pod(name, json!({"koordinator.sh/gpu-memory": amount}));
    let pods = [pod("whole", json!({"nvidia.com/gpu": 1})), bytes("too-big", "11Gi"), bytes("half", "5Gi")];
    let result = json_of(&mut simulate(&trace(PLAIN_NODES, &list(pods)), ""));
    assert_eq!(result["gpus"], 2);
    assert_eq!(
        (&result["configs"][0]["failed"], &result["configs"][0]["unallocatedAtEnd"]),
        (&json!(1.0), &json!(25.0))
    );
}

#[test]
fn daemon_set_pods_stay_and_take_their_cpu() {
    let agent = with(pod("agent", json!({"cpu": 3})), "/metadata", "ownerReferences", json!([{"kind": "DaemonSet"}]));
    let pods = [pod("six", json!({"cpu": 6})), pod("five", json!({"cpu": 5}))];
    let pods = list(pods.into_iter().chain([with(agent, "/spec", "nodeName", json!("plain"))]));
    assert_eq!(placements(&trace(PLAIN_NODES, &pods), ""), ["ml/six,,", "ml/five,plain,"]);
}

#[test]
fn manifests_read_alike_however_they_are_saved() {
    let ([node, device], pods) = (node("n", 1), list([share("p", 10)]));
    let yaml = serde_saphyr::to_string(&json!({"kind": "List", "items": [node, device]})).unwrap();
    let saved = [
        format!("\u{feff}# Nodes\n---\n{yaml}---\n").replace('\n', "\r\n"),
        format!("{node}\n---\n{device}\n---\nkind: Service\n"),
        format!("\u{feff}{node}\n{device}\n"),
        json!([node, device]).to_string(),
    ];
    for nodes in saved {
        assert_eq!(placements(&trace(&nodes, &pods), ""), ["ml/p,n,0"], "{nodes}");
    }
}

#[test]
fn manifests_past_the_limits_or_malformed_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let cases = [
        (format!("kind: Node\na0: &a0 [x]\n{}", (1..30).map(level).collect::<String>()), "nesting or aliases"),
        (format!("kind: Node\na: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000)), "ScalarBytes"),
        (format!("kind: Node\na: {}", "[".repeat(100_000)), "line 2"),
        (format!("kind: Node\na:\n{}x", "- ".repeat(100_000)), "line 3"),
        (format!("{{\"kind\": \"Node\", \"a\": {}", "[".repeat(100_000)), "line 1"),
        ("kind: Node.\nmetadata: {name: n}".into(), "not the name of a kind"),
        ("kind: Node\nmetadata: {name: n}\nspec: {taints: 7}".into(), "node n: spec.taints"),
    ];
    for (nodes, message) in cases {
        assert_has(&error_of(&mut simulate(&trace(&nodes, ""), "")), &["nodes: ", message]);
    }
}
