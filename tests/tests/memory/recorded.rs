//! Bodies recorded from real schedulers, each answered in the shape that its sender decodes.

use crate::support::fixtures::{self, Fixture, recorded_cluster, roomy};
use crate::support::*;

fn is_eviction(fixture: &Fixture) -> bool {
    matches!(fixture.verb.as_str(), "preemptable" | "reclaimable" | "preempt")
}

fn nodes_in(body: &Value) -> Vec<&str> {
    let volcano = items(&body["nodes"]).iter().map(|node| text(&node["Name"]));
    volcano
        .chain(items(&body["Nodes"]["items"]).iter().map(name))
        .chain(items(&body["NodeNames"]).iter().map(text))
        .collect()
}

/// kube-scheduler binds only a pod that it has filtered.
async fn replay(rig: &Rig, fixture: &Fixture) -> Answer {
    if fixture.verb == "bind" {
        rig.send("kube/filter", fixtures::named(&fixture.name.replace("/bind", "/filter")).bytes).await;
    }
    rig.ask_as(fixture.release, &fixture.verb, fixture.bytes.clone()).await
}

#[tokio::test]
async fn every_body_passes_where_its_pod_fits() {
    let rig = Rig::start(placing_by("LeastAllocated"), recorded_cluster(roomy)).await;
    for fixture in fixtures::all() {
        let (answer, body, at) = (replay(&rig, &fixture).await, fixture.json(), &fixture.name);
        match fixture.verb.as_str() {
            "predicate" | "allocateFunc" | "deallocateFunc" | "onSessionOpen" | "onSessionClose" => {
                assert_eq!(answer, Answer::Yes, "{at}")
            }
            "bind" | "bindTask" => {
                assert_eq!(answer, Answer::Yes, "{at}");
                let node = [text(&body["Node"]), text(&body["task"]["NodeName"])].concat();
                assert!(rig.gib_used(&node).await.contains(&8), "{at}");
            }
            "prioritize" => assert!(answer.scores_of(&nodes_in(&body)).iter().all(|score| *score > 0.0), "{at}"),
            "filter" => {
                let filtered = answer.filtered();
                assert_eq!(filtered.passed, nodes_in(&body), "{at}");
                assert_eq!(filtered.whole, body["NodeNames"].is_null(), "{at}");
            }
            "jobEnqueueable" => assert_eq!(answer, Answer::Vote(0), "{at}"),
            "jobReady" => assert_eq!(answer, Answer::Flag(true), "{at}"),
            "queueOverused" => assert_eq!(answer, Answer::Flag(false), "{at}"),
            // These evictors want 400% of one card's compute, which no eviction can free.
            _ if is_eviction(&fixture) => assert!(answer.grants_nothing(&fixture.verb), "{at}: {answer:?}"),
            _ => panic!("{at} has no expectation"),
        }
    }
}

#[tokio::test]
async fn every_body_is_refused_where_nothing_fits() {
    let objector = Remote::start().await;
    objector.says("jobEnqueueable", json!({"status": -1}));
    objector.says("jobReady", json!({"status": false}));
    objector.says("queueOverused", json!({"overused": true}));
    objector.says("deallocateFunc", json!({"errorMessage": "not mine"}));
    let entry = objector.volcano(&[], "jobEnqueueable jobReady queueOverused deallocateFunc");
    let settings = patient([with(entry, json!({"supportMultiMachine": true}))]);
    let rig = Rig::start(settings, recorded_cluster(|name| machine(name, 1).card_gib(4).nics(1, 0))).await;

    for fixture in fixtures::all() {
        let answer = replay(&rig, &fixture).await;
        assert!(answer.grants_nothing(&fixture.verb), "{}: {answer:?}", fixture.name);
        let reasons = match fixture.verb.as_str() {
            "predicate" => vec![answer.refused(UNRESOLVABLE)],
            "bind" | "bindTask" | "allocateFunc" => vec![answer.reason()],
            "filter" => {
                let reasons = answer.filtered().unresolvable;
                nodes_in(&fixture.json()).iter().map(|node| reasons[*node].clone()).collect()
            }
            _ => vec![],
        };
        reasons.iter().for_each(|reason| assert_mentions(reason, &["gpu-share", "8Gi", "4Gi"]));
    }
    assert_eq!(rig.holders().await, [""; 0]);
}

#[tokio::test]
async fn a_sibling_in_the_recorded_session_counts_against_its_card() {
    let rig = Rig::start(json!({}), recorded_cluster(|name| machine(name, 1).card_gib(12).nics(1, 0))).await;
    for fixture in fixtures::all().iter().filter(|fixture| fixture.verb == "predicate") {
        match (replay(&rig, fixture).await, fixture.name.ends_with("gang-sibling")) {
            (answer, true) => assert_mentions(answer.refused(UNSCHEDULABLE), &["gpu-share", "8Gi", "4Gi"]),
            (answer, false) => assert_eq!(answer, Answer::Yes, "{}", fixture.name),
        }
    }
}

/// The node and the UIDs that a body proposes to evict.
fn candidates(body: &Value) -> (String, Vec<String>) {
    let by_node = body["NodeNameToVictims"].as_object().or(body["NodeNameToMetaVictims"].as_object());
    let (node, pods) = match by_node.and_then(|nodes| nodes.iter().next()) {
        Some((node, victims)) => (node.as_str(), &victims["Pods"]),
        None => (text(&body["evictees"][0]["NodeName"]), &body["evictees"]),
    };
    (node.into(), items(pods).iter().map(|pod| [text(&pod["UID"]), text(&pod["metadata"]["uid"])].concat()).collect())
}

#[tokio::test]
async fn on_a_full_node_one_recorded_victim_is_enough_and_comes_back_untouched() {
    for recorded in fixtures::all().into_iter().filter(is_eviction) {
        let one_card = str::from_utf8(&recorded.bytes).unwrap().replace(r#"gpu-core":"400""#, r#"gpu-core":"100""#);
        let fixture = Fixture { bytes: one_card.into(), ..recorded };
        let body = fixture.json();
        let (node, uids) = candidates(&body);
        let mut objects = machine(&node, uids.len() as u64).nics(1, 0).objects();
        for (minor, uid) in uids.iter().enumerate() {
            let card = json!({"minor": minor, "resources": {CORE: "100", MEMORY: "8Gi", RATIO: "50"}});
            let holder = pod(uid).asks(CORE, 100).gib(8).annotated(ALLOCATED, json!({"gpu": [card]}));
            objects.push(holder.on(&node).with(json!({"metadata": {"uid": uid}})).into());
        }
        match replay(&Rig::start(json!({}), objects).await, &fixture).await {
            Answer::Victims(Some(victims)) => {
                assert_eq!(victims.len(), 1, "{}", fixture.name);
                assert!(items(&body["evictees"]).contains(&serde_json::from_str(&victims[0]).unwrap()));
                assert!(str::from_utf8(&fixture.bytes).unwrap().contains(&victims[0]), "{}", fixture.name);
            }
            answer => assert_eq!(answer, Answer::Preempted([(node, (uids, 0))].into()), "{}", fixture.name),
        }
    }
}

/// Rewrites the Go structs of a body, leaving the Kubernetes objects inside them alone.
fn rewrite_structs(value: &mut Value, change: fn(&mut serde_json::Map<String, Value>)) {
    let Some(fields) = value.as_object_mut() else { return };
    for (key, inner) in fields.iter_mut() {
        match (key.as_str(), inner) {
            ("task" | "evictor" | "node" | "job", inner) => rewrite_structs(inner, change),
            ("nodes" | "evictees", Value::Array(list)) => list.iter_mut().for_each(|it| rewrite_structs(it, change)),
            ("Tasks", Value::Object(tasks)) => tasks.values_mut().for_each(|it| rewrite_structs(it, change)),
            _ => {}
        }
    }
    change(fields);
}

#[tokio::test]
async fn unknown_fields_nulls_key_case_and_spacing_change_no_answer() {
    let changes: [fn(&mut serde_json::Map<String, Value>); 4] = [
        |fields| drop(fields.insert("Novelty".into(), json!([{"Name": "]}\"\\", "Pod": null}, -1.5e300]))),
        |fields| *fields = std::mem::take(fields).into_iter().map(|(key, it)| (key.to_uppercase(), it)).collect(),
        |fields| *fields = std::mem::take(fields).into_iter().map(|(key, it)| (key.to_lowercase(), it)).collect(),
        |fields| {
            fields.values_mut().filter(|it| **it == json!({}) || **it == json!([])).for_each(|it| *it = Value::Null);
            if let Some(pod) = fields.get_mut("Pod") {
                pod["metadata"]["labels"] = Value::Null;
                pod["spec"]["initContainers"] = Value::Null;
                pod["status"] = Value::Null;
            }
        },
    ];
    let mixed = |name: &str| machine(name, 1).card_gib(if name == "node-10" { 4 } else { 12 }).nics(1, 0);
    let rig = Rig::start(json!({}), recorded_cluster(mixed)).await;
    let is_question = |fixture: &Fixture| !fixture.verb.contains("bind") && !fixture.verb.ends_with("Func");
    for fixture in fixtures::all().into_iter().filter(is_question).filter(|fixture| fixture.bytes.len() < 100_000) {
        let expected = replay(&rig, &fixture).await;
        for (index, change) in changes.into_iter().enumerate() {
            let mut body = fixture.json();
            rewrite_structs(&mut body, change);
            let answer = rig.ask_as(fixture.release, &fixture.verb, format!("\r\n{body:#}\n")).await;
            assert_eq!(answer, expected, "{} with change {index}", fixture.name);
        }
    }
}
