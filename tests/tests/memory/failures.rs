//! Remotes that are dead, slow or talking nonsense.

use harness::ports::free_address;

use crate::support::*;

const TWO: [&str; 2] = ["node-0", "node-1"];

fn fpga_pod() -> Value {
    created(pod("job").asks(FPGA, 1))
}

fn nonsense() -> Vec<Reply> {
    let bodies = ["", "<html>\n502\u{0}</html>", "{\"status\": ", "42", "\"yes\""].map(String::from);
    let deep = format!("{{\"status\":{0},\"NodeNames\":{0}", "[".repeat(10_000));
    let oversized = format!("{{\"padding\":\"{}\",\"NodeNames\":[\"node-0\"]}}", "x".repeat(100_000));
    let ok = bodies.into_iter().chain([deep, oversized]).map(|body| Reply::Raw(200, body));
    ok.chain([201, 307, 404, 500].map(|status| Reply::Raw(status, format!("{{}}{}", " x".repeat(5000))))).collect()
}

#[tokio::test]
async fn a_failed_call_refuses_the_node_unless_the_extender_is_ignorable() {
    for (protocol, verb) in [("volcano", "predicate"), ("kube", "filter")] {
        for ignorable in [false, true] {
            let remote = Remote::start().await;
            let entry = with(remote.volcano(&[FPGA], verb), json!({"protocol": protocol, "ignorable": ignorable}));
            let settings = with(patient([entry]), json!({"maxBodySize": "64Ki"}));
            let rig = Rig::start(settings, cluster(machines(1, 1), &[])).await;
            for (index, reply) in nonsense().into_iter().enumerate() {
                remote.set(verb, reply);
                let pod = created(pod(format!("job-{index}")).asks(FPGA, 1));
                let (answer, filtered) =
                    (rig.predicate(&pod, "node-0", &[]).await, rig.filter(&pod, &["node-0"]).await);
                if ignorable {
                    assert_eq!((answer, filtered.passed.len()), (Answer::Yes, 1), "{verb} reply {index}");
                    continue;
                }
                for reason in [answer.reason(), filtered.retryable["node-0"].clone()] {
                    assert_mentions(&reason, &[&remote.name()]);
                    assert!(reason.len() < 1024 && !reason.contains(char::is_control), "{reason}");
                }
            }
        }
    }
}

#[tokio::test]
async fn ignorable_excuses_an_error_but_not_a_refusal() {
    let remote = Remote::start().await;
    let entry = with(remote.kube(&[FPGA], "filter"), json!({"ignorable": true}));
    let rig = Rig::start(patient([entry]), cluster(machines(2, 1), &[])).await;
    remote.says("filter", json!({"Error": "broken"}));
    assert_eq!(rig.filter(&fpga_pod(), &TWO).await.passed, TWO);
    // Like HAMi, it lists only the winner.
    remote.says("filter", json!({"nodenames": ["node-1", "no-such-node"]}));
    assert_eq!(rig.filter(&fpga_pod(), &TWO).await.passed, ["node-1"]);
    remote.says("filter", json!({}));
    assert_eq!(rig.filter(&fpga_pod(), &TWO).await.passed, [""; 0]);
}

#[tokio::test]
async fn a_failed_call_is_no_ground_for_volcano_to_evict() {
    let dead = json!({"urlPrefix": format!("http://{}", free_address()), "predicateVerb": "predicate"});
    let rig = Rig::start(patient([dead]), cluster(machines(1, 1), &[])).await;
    rig.predicate(&fpga_pod(), "node-0", &[]).await.refused(ERROR);
}

#[tokio::test]
async fn a_hanging_remote_costs_one_timeout_and_is_tried_again_later() {
    let nodes: Vec<_> = (0..100).map(|index| format!("node-{index}")).collect();
    let nodes: Vec<_> = nodes.iter().map(String::as_str).collect();
    let scan = async |protocol: &str, verb: &str, caller: Release, most_calls: usize| {
        let remote = Remote::start().await;
        remote.set(verb, Reply::Hang);
        let entry = with(remote.volcano(&[FPGA], verb), json!({"protocol": protocol, "httpTimeout": "500ms"}));
        let rig = Rig::start(patient([entry]), cluster(machines(100, 0), &[])).await;
        let mut reasons = Vec::new();
        if caller == Release::Kube {
            reasons.extend(rig.filter(&fpga_pod(), &nodes).await.retryable.into_values());
        } else {
            for node in &nodes {
                reasons.push(rig.predicate(&fpga_pod(), node, &[]).await.reason());
            }
        }
        assert_eq!(reasons.len(), 100);
        reasons.iter().for_each(|reason| assert_mentions(reason, &[&remote.name(), "timed out"]));
        assert!(remote.calls(verb).len() <= most_calls, "{} calls of {verb}", remote.calls(verb).len());

        remote.set(verb, Reply::Accept);
        eventually("the remote is asked again", async || rig.filter(&fpga_pod(), &nodes).await.passed == nodes).await;
    };
    // A scan that a busy machine stretches may meet a probe or two.
    tokio::join!(
        scan("volcano", "predicate", Release::Volcano1_10, 3),
        scan("kube", "filter", Release::Volcano1_10, 3),
        scan("volcano", "predicate", Release::Kube, 16),
        scan("kube", "filter", Release::Kube, 1),
    );
}

#[tokio::test]
async fn volcano_is_answered_without_waiting_out_a_long_http_timeout() {
    let remote = Remote::start().await;
    remote.set("prioritize", Reply::Hang);
    let entry = with(remote.volcano(&[], "prioritize"), json!({"httpTimeout": "1h"}));
    let rig = Rig::start(hosted_and([entry]), cluster(machines(2, 1), &[])).await;
    assert!(rig.volcano_scores(&created(pod("job").gib(4)), &TWO).await.iter().all(|score| *score > 0.0));
}

#[tokio::test]
async fn a_call_that_hangs_delays_no_other_pod() {
    let remote = Remote::start().await;
    remote.set("bindTask", Reply::Hang);
    let (stuck, other) = (created(pod("stuck").gib(4).asks(FPGA, 1)), created(pod("other").gib(4)));
    let entry = with(remote.volcano(&[FPGA], "bindTask"), json!({"httpTimeout": "1h"}));
    let rig = Rig::start(patient([entry]), cluster(machines(1, 1), &[&stuck, &other])).await;
    let meanwhile = async {
        eventually("the commit reaches the remote", async || remote.calls("bindTask").len() == 1).await;
        rig.caller.place(&other, "node-0").await;
    };
    tokio::select! {
        outcome = rig.bind(&stuck, "node-0") => panic!("the stuck bind ended first: {outcome:?}"),
        () = meanwhile => assert_eq!(rig.gib_used("node-0").await, [8]),
    }
}

#[tokio::test]
async fn a_failing_scorer_is_left_out_and_counted() {
    let [sound, volcano, kube] = Remote::several().await;
    sound.says("prioritize", json!({"nodeScore": {"node-0": 10, "node-1": 40}}));
    let entries = [sound.volcano(&[], "prioritize"), volcano.volcano(&[], "prioritize"), kube.kube(&[], "prioritize")];
    let rig = Rig::start(with(patient(entries), json!({"maxBodySize": "64Ki"})), cluster(machines(2, 1), &[])).await;
    let mut replies = nonsense();
    let bad = [
        json!({}),
        json!({"nodeScore": {"node-0": "high"}}),
        json!({"nodeScore": {"node-0": 99}, "errorMessage": "no"}),
    ];
    replies.extend(bad.map(Reply::Json));
    for reply in &replies {
        [&volcano, &kube].iter().for_each(|remote| remote.set("prioritize", reply.clone()));
        assert_eq!(rig.volcano_scores(&fpga_pod(), &TWO).await, [10.0, 40.0]);
    }
    for remote in [&volcano, &kube] {
        assert_eq!(rig.metric(&["extender_errors", &remote.name()]).await, replies.len() as f64);
    }
}

#[tokio::test]
async fn wild_scores_stay_in_range_and_in_order() {
    let [volcano, kube] = Remote::several().await;
    let heavy = json!({"weight": 1_000_000});
    let entries =
        [with(volcano.volcano(&[FPGA], "prioritize"), heavy.clone()), with(kube.kube(&[MLU], "prioritize"), heavy)];
    let rig = Rig::start(patient(entries), cluster(machines(2, 1), &[])).await;
    for (low, high) in [(json!(1e307), json!(1.7e308)), (json!(i64::MIN), json!(i64::MAX)), (json!(-1e308), json!(1))] {
        volcano.says("prioritize", json!({"nodeScore": {"node-0": low, "node-1": high}}));
        kube.says("prioritize", json!([{"Host": "node-0", "Score": low}, {"host": "node-1", "score": high}]));
        for pod in [FPGA, MLU].map(|resource| created(pod("job").asks(resource, 1))) {
            let (ours, kubes) = (rig.volcano_scores(&pod, &TWO).await, rig.kube_scores(&pod, &TWO).await);
            assert!(ours[0] < ours[1] && ours[1] <= 1e8 && kubes[0] < kubes[1], "{low} {high}: {ours:?} {kubes:?}");
        }
    }
    volcano.says("prioritize", json!({"nodeScore": {"node-1": 30, "stranger": 1e9}}));
    let Answer::Scores(scores) = rig
        .volcano(
            "prioritize",
            json!({"task": task(&fpga_pod(), "", PENDING), "nodes": [{"Name": "node-0"}, {"Name": "node-1"}]}),
        )
        .await
    else {
        panic!("no scores")
    };
    assert_eq!(scores, [("node-0".into(), 0.0), ("node-1".into(), 3e7)].into());
}

#[tokio::test]
async fn a_password_in_a_remotes_url_reaches_that_remote_and_nobody_else() {
    let remote = Remote::start().await;
    remote.set("predicate", Reply::Raw(500, "broken".into()));
    remote.says("bindTask", json!({"errorMessage": "no"}));
    let entry = |resource, address: String| {
        with(
            remote.volcano(&[resource], "predicate bindTask"),
            json!({"urlPrefix": format!("http://user:hunter2@{address}")}),
        )
    };
    let pods = [created(pod("live").asks(FPGA, 1)), created(pod("dead").asks(MLU, 1))];
    let settings = patient([entry(FPGA, remote.name()), entry(MLU, free_address().to_string())]);
    let rig = Rig::start(settings, cluster(machines(1, 1), &[&pods[0], &pods[1]])).await;

    let mut shown = Vec::new();
    for pod in &pods {
        shown.push(rig.predicate(pod, "node-0", &[]).await.reason());
        shown.push(rig.bind(pod, "node-0").await.unwrap_err());
        shown.push(rig.get(&format!("/api/explain/default/{}", name(pod))).await.to_string());
    }
    shown.extend([rig.caller.get("/metrics").await.unwrap(), rig.process.log()]);
    for text in shown {
        assert!(text.contains("127.0.0.1") && !text.contains("hunter2"), "{text}");
    }
    assert_eq!(remote.only_call("bindTask").headers["authorization"], "Basic dXNlcjpodW50ZXIy");
}
