//! How the answers of several extenders become one.

use crate::support::volcano::{eviction, job};
use crate::support::*;

const THREE: [&str; 3] = ["node-0", "node-1", "node-2"];

/// Two remotes that take every pod. The second is ignorable.
async fn two_voters(verbs: &str) -> (Rig, [Remote; 2]) {
    let remotes = Remote::several().await;
    let entries = [remotes[0].volcano(&[], verbs), with(remotes[1].volcano(&[], verbs), json!({"ignorable": true}))];
    (Rig::start(patient(entries), cluster(machines(3, 1), &[])).await, remotes)
}

/// Checks each pair of replies. Null stands for a failed call.
async fn check_votes(verb: &str, body: Value, cases: &[([Value; 2], Answer)]) {
    let (rig, remotes) = two_voters(verb).await;
    for (replies, expected) in cases {
        for (remote, reply) in remotes.iter().zip(replies) {
            remote.set(verb, if reply.is_null() { Reply::Raw(500, String::new()) } else { Reply::Json(reply.clone()) });
        }
        assert_eq!(rig.volcano(verb, body.clone()).await, *expected, "{verb} {replies:?}");
    }
}

#[tokio::test]
async fn any_reject_keeps_a_job_out_and_only_a_permit_permits() {
    let cases = [
        ([Some(0), Some(0)], 0),
        ([Some(0), Some(1)], 1),
        ([Some(1), Some(0)], 1),
        ([Some(1), Some(-1)], -1),
        ([Some(-1), Some(1)], -1),
        ([None, Some(1)], -1),
        ([Some(0), None], 0),
    ];
    let reply = |vote: Option<i64>| json!(vote.map(|vote| json!({"status": vote})));
    let cases = cases.map(|(votes, merged)| (votes.map(reply), Answer::Vote(merged)));
    check_votes("jobEnqueueable", job(1, &[&created(pod("job"))]), &cases).await;
}

#[tokio::test]
async fn a_job_is_ready_if_all_agree_and_a_queue_overused_if_any_says_so() {
    // Whether each has an objection, then whether one stands.
    let cases = [
        ([Some(false), Some(false)], false),
        ([Some(true), Some(false)], true),
        ([Some(false), Some(true)], true),
        ([None, Some(false)], true),
        ([Some(false), None], false),
    ];
    for (verb, key, objection, body) in [
        ("jobReady", "status", false, job(1, &[&created(pod("job"))])),
        ("queueOverused", "overused", true, json!({"queue": {"Name": "default"}})),
    ] {
        let reply = |objects: Option<bool>| json!(objects.map(|objects| json!({key: objects == objection})));
        check_votes(verb, body, &cases.map(|(each, merged)| (each.map(reply), Answer::Flag(merged == objection))))
            .await;
    }
}

#[tokio::test]
async fn a_job_concerns_the_extenders_of_its_pods_or_of_its_minimum_resources() {
    let remote = Remote::start().await;
    remote.says("jobEnqueueable", json!({"status": -1}));
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "jobEnqueueable")]), cluster(machines(1, 1), &[])).await;
    let podless = with(job(1, &[]), json!({"job": {"PodGroup": {"spec": {"minResources": {FPGA: "1"}}}}}));
    for (body, vote) in
        [(job(1, &[&created(pod("cpu"))]), 0), (job(1, &[&created(pod("a").asks(FPGA, 1))]), -1), (podless, -1)]
    {
        assert_eq!(rig.volcano("jobEnqueueable", body).await, Answer::Vote(vote));
    }
}

#[tokio::test]
async fn all_must_pass_a_node_and_never_outranks_not_now() {
    let [first, second] = Remote::several().await;
    first.says(
        "filter",
        json!({"NodeNames": ["node-0", "node-3"], "FailedNodes": {"node-1": "busy", "node-2": "busy"}}),
    );
    second.says(
        "filter",
        json!({"NodeNames": ["node-0", "node-1", "node-3"], "FailedAndUnresolvableNodes": {"node-2": "never"}}),
    );
    let full = created(pod("full").holding(0, 12).on("node-3"));
    let entries = [first.kube(&[FPGA], "filter"), second.kube(&[FPGA], "filter")];
    let rig = Rig::start(patient(entries), cluster(machines(4, 1), &[&full])).await;

    let filtered =
        rig.filter(&created(pod("job").gib(8).asks(FPGA, 1)), &["node-0", "node-1", "node-2", "node-3"]).await;
    assert_eq!(filtered.passed, ["node-0"]);
    assert_mentions(&filtered.retryable["node-1"], &[&first.name(), "busy"]);
    assert_mentions(&filtered.unresolvable["node-2"], &[&second.name(), "never"]);
    assert_mentions(&filtered.retryable["node-3"], &["gpu-share", "8Gi", "4Gi"]);
}

#[tokio::test]
async fn scores_are_a_weighted_sum_and_the_best_stays_strictly_best_for_kube_scheduler() {
    let [volcano, kube] = Remote::several().await;
    volcano.says("prioritize", json!({"nodeScore": {"node-0": 50, "node-1": 35.5, "node-2": 0}}));
    kube.says("prioritize", json!([{"Host": "node-0", "Score": 7}, {"Host": "node-1", "Score": 8}]));
    let entries = [
        with(volcano.volcano(&[FPGA], "prioritize"), json!({"weight": 2})),
        with(kube.kube(&[FPGA], "prioritize"), json!({"weight": 3})),
    ];
    let rig = Rig::start(patient(entries), cluster(machines(3, 1), &[])).await;
    let pod = created(pod("job").asks(FPGA, 1));
    assert_eq!(rig.volcano_scores(&pod, &THREE).await, [310.0, 311.0, 0.0]);
    assert_eq!(rig.kube_scores(&pod, &THREE).await, [9.0, 10.0, 0.0]);
}

#[tokio::test]
async fn hosted_scores_follow_the_strategy() {
    let (busy, job) = (created(pod("busy").holding(0, 8).on("node-1")), created(pod("job").gib(4)));
    for (strategy, best) in [("LeastAllocated", 0), ("MostAllocated", 1)] {
        let rig = Rig::start(placing_by(strategy), cluster(machines(2, 1), &[&busy])).await;
        for scores in [rig.volcano_scores(&job, &THREE[..2]).await, rig.kube_scores(&job, &THREE[..2]).await] {
            assert!(scores[best] > scores[1 - best] && scores[best] <= 100.0, "{strategy}: {scores:?}");
        }
    }
}

#[tokio::test]
async fn volcano_gets_the_victims_that_every_voter_allows_byte_for_byte() {
    let [a, b, c, evictor] = ["a", "b", "c", "evictor"].map(|name| created(pod(name)));
    // Spacing, escapes and numbers that decoding and encoding again would change.
    let odd =
        |pod| format!(r#"{{ "Novel" : [1.50, 1e2, "\u00e9\/"],{}"#, &task(pod, "node-0", RUNNING).to_string()[1..]);
    let sent = [&a, &b, &c].map(odd);
    let body = format!(r#"{{"evictor":{},"evictees":[{}]}}"#, task(&evictor, "", PENDING), sent.join(" , "));
    let allow = |status: i64, names: &[&str]| {
        let victims: Vec<_> = names.iter().map(|name| json!({"UID": format!("uid-{name}")})).collect();
        Reply::Json(json!({"status": status, "victims": victims}))
    };
    let failure = Reply::Raw(500, String::new());

    let (rig, remotes) = two_voters("preemptable reclaimable").await;
    for verb in ["preemptable", "reclaimable"] {
        for (replies, expected) in [
            ([allow(1, &["a", "b", "stranger"]), allow(1, &["c", "b", "stranger"])], Some(&sent[1..2])),
            ([allow(0, &[]), allow(-1, &["a", "b"])], Some(&sent[..2])),
            ([allow(0, &["a"]), allow(0, &[])], None),
            ([allow(1, &["a"]), allow(1, &[])], Some(&[])),
            ([allow(1, &["c"]), failure.clone()], Some(&sent[2..])),
            ([failure.clone(), allow(1, &["c"])], Some(&[])),
        ] {
            remotes.iter().zip(replies).for_each(|(remote, reply)| remote.set(verb, reply));
            let answer = rig.ask_as(Release::Volcano1_10, verb, body.clone()).await;
            assert_eq!(answer, Answer::Victims(expected.map(<[_]>::to_vec)));
        }
    }
}

#[tokio::test]
async fn victims_are_merged_across_dialects() {
    let [volcano, kube] = Remote::several().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| created(pod(name).asks(FPGA, 1).on("node-0")));
    let (d, evictor) = (created(pod("d").on("node-1")), created(pod("evictor").asks(FPGA, 1)));
    let uids = |names: &[&str]| names.iter().map(|name| json!({"UID": format!("uid-{name}")})).collect::<Value>();
    volcano.says("preemptable", json!({"status": 1, "victims": uids(&["a", "b", "d"])}));
    kube.says("preempt", json!({"NodeNameToMetaVictims": {"node-0": {"Pods": uids(&["b", "c"])}}}));
    let entries = [volcano.volcano(&[FPGA], "preemptable"), kube.kube(&[FPGA], "preempt")];
    let rig = Rig::start(patient(entries), cluster(machines(2, 1), &[&a, &b, &c, &d])).await;

    assert_eq!(rig.volcano("preemptable", eviction(&evictor, "node-0", &[&a, &b, &c])).await.victims(), ["b"]);
    assert_eq!(kube.only_call("preempt").json["NodeNameToMetaVictims"]["node-0"]["Pods"], uids(&["a", "b", "c"]));

    let on = |first: Value, second: Value| json!({"node-0": {"Pods": first, "NumPDBViolations": 1}, "node-1": {"Pods": second}});
    for body in [
        json!({"Pod": evictor, "NodeNameToMetaVictims": on(uids(&["a", "b", "c"]), uids(&["d"]))}),
        json!({"Pod": evictor, "NodeNameToVictims": on(json!([a, b, c]), json!([d]))}),
    ] {
        assert_eq!(
            rig.kube("preempt", body).await,
            Answer::Preempted([("node-0".into(), (vec!["uid-b".into()], 1))].into())
        );
    }
    for evictee in volcano.calls("preemptable").iter().flat_map(|call| items(&call.json["evictees"])) {
        assert_eq!(format!("uid-{}", name(&evictee["Pod"])), text(&evictee["UID"]));
    }
}

#[tokio::test]
async fn a_multi_machine_job_needs_support_multi_machine() {
    let member = |group: &str, index: usize, amount: u32| {
        created(pod(format!("{group}-{index}")).asks(FPGA, amount).in_group(group))
    };
    // The group, its minMember, how much its second pod asks for, and whether that makes it multi-machine.
    let groups = [("gang", 2, 1, true), ("loose", 1, 1, false), ("one-user", 2, 0, false)];
    let mut objects = cluster(machines(1, 1), &[]);
    for (group, min_member, second, _) in groups {
        objects.extend([pod_group(group, min_member), member(group, 0, 1), member(group, 1, second)]);
    }

    for (setting, is_refused, is_called) in [
        (json!({}), true, false),
        (json!({"ignorable": true}), false, false),
        (json!({"supportMultiMachine": true}), false, true),
    ] {
        let remote = Remote::start().await;
        let entry = with(remote.volcano(&[FPGA], "predicate bindTask jobEnqueueable"), setting);
        let rig = Rig::start(patient([entry]), objects.clone()).await;
        for (group, min_member, second, is_multi_machine) in groups {
            let (pod, is_refused) = (member(group, 0, 1), is_refused && is_multi_machine);
            let vote = rig.volcano("jobEnqueueable", job(min_member, &[&pod, &member(group, 1, second)])).await;
            assert_eq!(vote, Answer::Vote(-i64::from(is_refused)), "{group}");
            let (answer, committed) =
                (rig.predicate(&pod, "node-0", &[]).await, rig.commit("bindTask", &pod, "node-0").await);
            if is_refused {
                assert_mentions(answer.refused(UNRESOLVABLE), &[&remote.name(), "supportMultiMachine"]);
                assert_mentions(committed.unwrap_err(), &["supportMultiMachine"]);
            } else {
                assert_eq!((answer, committed), (Answer::Yes, Ok(())), "{group}");
            }
            for verb in ["predicate", "bindTask"] {
                assert_eq!(
                    remote.pods(verb).contains(&format!("{group}-0")),
                    is_called || !is_multi_machine,
                    "{group}"
                );
            }
        }
    }
}
