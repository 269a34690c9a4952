//! The one commit, through `bindTask` and `/kube/bind`.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::Barrier;

use crate::support::*;

const DOORS: [&str; 2] = ["bindTask", "bind"];
const TWO: [&str; 2] = ["node-0", "node-1"];
const ASIC: &str = "example.com/asic";

/// A pod that needs a hosted card, two remotes with bindTask and a binder. The binder is first in the config.
struct Chain {
    rig: Rig,
    pod: Value,
    binder: Remote,
    first: Remote,
    second: Remote,
    bystander: Remote,
}

impl Chain {
    async fn start(second_has: Value) -> Self {
        let [binder, first, second, bystander] = Remote::several().await;
        let entries = [
            binder.kube(&[ASIC], "bind"),
            first.volcano(&[FPGA], "bindTask deallocateFunc"),
            bystander.volcano(&["example.com/other"], "bindTask deallocateFunc"),
            with(second.volcano(&[MLU], "bindTask deallocateFunc"), second_has),
        ];
        let pod = created(pod("job").gib(8).asks(FPGA, 1).asks(MLU, 1).asks(ASIC, 1));
        let rig = Rig::start(patient(entries), cluster(machines(2, 1), &[&pod])).await;
        Self { rig, pod, binder, first, second, bystander }
    }
}

#[tokio::test]
async fn a_commit_tells_the_pods_extenders_in_order_binds_last_and_happens_once() {
    for door in DOORS {
        let Chain { rig, pod, binder, first, second, bystander } = Chain::start(json!({})).await;
        rig.commit(door, &pod, "node-1").await.unwrap();
        let ledger = rig.ledger().await;
        for again in DOORS {
            rig.commit(again, &pod, "node-1").await.unwrap();
            assert_mentions(rig.commit(again, &pod, "node-0").await.unwrap_err(), &["node-1"]);
        }
        assert_eq!(rig.ledger().await, ledger);
        assert_eq!([rig.gib_used("node-0").await, rig.gib_used("node-1").await], [[0], [8]]);

        let calls = [first.only_call("bindTask"), second.only_call("bindTask"), binder.only_call("bind")];
        assert!(calls.is_sorted_by_key(|call| call.order));
        let task = &calls[0].json["task"];
        assert_eq!(
            (text(&task["UID"]), text(&task["NodeName"]), &task["Status"]),
            ("uid-job", "node-1", &json!(PLACED))
        );
        assert_eq!(
            calls[2].json,
            json!({"PodName": "job", "PodNamespace": "default", "PodUID": "uid-job", "Node": "node-1"})
        );
        assert_eq!((bystander.connections(), first.calls("deallocateFunc").len()), (0, 0));
    }
}

#[tokio::test]
async fn simultaneous_repeats_through_both_doors_commit_once() {
    let Chain { rig, pod, binder, first, second, .. } = Chain::start(json!({})).await;
    let outcomes = join_all(DOORS.repeat(8).into_iter().map(|door| rig.commit(door, &pod, "node-0"))).await;
    assert_eq!(outcomes, vec![Ok(()); 16]);
    assert_eq!([first.pods("bindTask"), second.pods("bindTask"), binder.pods("bind")], [["job"]; 3]);
    assert_eq!(rig.gib_used("node-0").await, [8]);
}

#[tokio::test]
async fn a_refusal_undoes_the_earlier_steps_and_steers_the_pod_elsewhere() {
    for door in DOORS {
        let Chain { rig, pod, binder, first, second, .. } = Chain::start(json!({})).await;
        second.says("bindTask", json!({"errorMessage": "no MLU left"}));
        assert_mentions(rig.commit(door, &pod, "node-0").await.unwrap_err(), &[&second.name(), "no MLU left"]);
        let undone = first.only_call("deallocateFunc").json["task"].take();
        assert_eq!(
            (text(&undone["UID"]), text(&undone["NodeName"]), &undone["Status"]),
            ("uid-job", "node-0", &json!(PENDING))
        );
        assert_eq!((second.calls("deallocateFunc").len(), binder.connections()), (0, 0));
        assert_eq!(rig.holders().await, [""; 0]);

        assert_mentions(rig.predicate(&pod, "node-0", &[]).await.reason(), &["no MLU left"]);
        assert_eq!(rig.predicate(&pod, "node-1", &[]).await, Answer::Yes);
        let filtered = rig.filter(&pod, &TWO).await;
        assert!(filtered.passed == ["node-1"] && filtered.retryable.contains_key("node-0"), "{filtered:?}");
        assert_eq!(rig.filter(&created(self::pod("other").gib(16).asks(MLU, 1)), &TWO).await.passed, TWO);

        second.set("bindTask", Reply::Accept);
        rig.commit(door, &pod, "node-1").await.unwrap();
        assert_eq!(first.calls("bindTask").len(), 2);
        assert_eq!([rig.gib_used("node-0").await, rig.gib_used("node-1").await], [[0], [8]]);
    }
}

#[tokio::test]
async fn a_failed_bind_undoes_every_step_in_reverse() {
    // HAMi refuses with 200, and Aliyun gpushare with 500.
    for (door, status) in [("bind", 200), ("bindTask", 500)] {
        let Chain { rig, pod, binder, first, second, .. } = Chain::start(json!({})).await;
        binder.set("bind", Reply::Raw(status, json!({"Error": "no ASIC left"}).to_string()));
        assert_mentions(rig.commit(door, &pod, "node-0").await.unwrap_err(), &[&binder.name(), "no ASIC left"]);
        assert!(second.only_call("deallocateFunc").order < first.only_call("deallocateFunc").order);
        assert_eq!(rig.holders().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_remote_that_may_have_acted_is_undone_too_and_ignorable_does_not_excuse_it() {
    for reply in [Reply::Hang, Reply::Raw(500, String::new()), Reply::Raw(200, "ok".into())] {
        let Chain { rig, pod, binder, first, second, .. } =
            Chain::start(json!({"ignorable": true, "httpTimeout": "1s"})).await;
        second.set("bindTask", reply);
        assert_mentions(rig.bind(&pod, "node-0").await.unwrap_err(), &[&second.name()]);
        assert_eq!([first.pods("deallocateFunc"), second.pods("deallocateFunc")], [["job"]; 2]);
        assert_eq!((rig.holders().await.len(), binder.connections()), (0, 0));
    }
}

#[tokio::test]
async fn an_ignorable_extender_that_names_no_resource_may_fail_at_commit() {
    let remote = Remote::start().await;
    remote.set("bindTask", Reply::Raw(500, String::new()));
    let pod = created(pod("job").gib(8));
    let entry = with(remote.volcano(&[], "bindTask"), json!({"ignorable": true}));
    let rig = Rig::start(patient([entry]), cluster(machines(1, 1), &[&pod])).await;
    rig.bind(&pod, "node-0").await.unwrap();
    assert_eq!((rig.gib_used("node-0").await, remote.calls("bindTask").len()), (vec![8], 1));
}

#[tokio::test]
async fn without_a_nic_the_card_is_not_kept_and_no_remote_is_told() {
    let remote = Remote::start().await;
    let [owner, job] = [pod("owner").asks(RDMA, 100), pod("job").gib(8).asks(RDMA, 100).asks(FPGA, 1)].map(created);
    let objects = cluster([machine("node-0", 1).nics(1, 0)], &[&owner, &job]);
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "bindTask")]), objects).await;
    assert_eq!(rig.filter(&job, &["node-0"]).await.passed, ["node-0"]);
    rig.bind(&owner, "node-0").await.unwrap();
    for door in DOORS {
        assert_mentions(rig.commit(door, &job, "node-0").await.unwrap_err(), &["rdma"]);
    }
    assert_eq!((rig.holders().await, remote.connections()), (vec!["owner".to_owned()], 0));
}

#[tokio::test]
async fn of_pods_that_all_passed_filter_only_those_that_fit_are_bound() {
    let shapes: [(Shape, usize); 2] = [(|pod| pod.gib(12), 2), (Pod::vf, 3)];
    for (shape, room) in shapes {
        let pods: Vec<_> = (0..12).map(|index| created(shape(pod(format!("job-{index}"))))).collect();
        let rig = Rig::start(json!({}), machine("node-0", 1).card_gib(24).nics(1, 3).objects()).await;
        for pod in &pods {
            assert_eq!(rig.filter(pod, &["node-0"]).await.passed, ["node-0"]);
        }
        let outcomes =
            join_all(pods.iter().zip(DOORS.repeat(6)).map(|(pod, door)| rig.commit(door, pod, "node-0"))).await;
        let holders = rig.holders().await;
        assert_eq!(holders.len(), room);
        for (pod, outcome) in pods.iter().zip(outcomes) {
            assert_eq!(outcome.is_ok(), holders.iter().any(|holder| holder == name(pod)));
            if outcome.is_err() {
                assert!(rig.filter(pod, &["node-0"]).await.retryable.contains_key("node-0"));
            }
        }
    }
}

#[tokio::test]
async fn a_card_is_held_while_a_remote_is_told_even_if_the_caller_hangs_up() {
    let (remote, barrier) = (Remote::start().await, Arc::new(Barrier::new(2)));
    remote.set("bindTask", Reply::After(barrier.clone()));
    let [slow, rival] = [pod("slow").gib(12).asks(FPGA, 1), pod("rival").gib(12)].map(created);
    let rig =
        Rig::start(patient([remote.volcano(&[FPGA], "bindTask")]), cluster(machines(1, 1), &[&slow, &rival])).await;
    tokio::select! {
        outcome = rig.bind(&slow, "node-0") => panic!("the bind did not wait for the remote: {outcome:?}"),
        () = eventually("the remote is told", async || remote.calls("bindTask").len() == 1) => {}
    }
    assert_mentions(rig.bind(&rival, "node-0").await.unwrap_err(), &["gpu-share"]);
    barrier.wait().await;
    eventually("the pod is bound", async || rig.claims().await["slow"]["stage"] == "bound").await;
}

#[tokio::test]
async fn two_binders_each_get_their_own_pods_and_a_pod_that_needs_both_is_refused() {
    let [fpga, mlu] = Remote::several().await;
    let entries = [fpga.kube(&[FPGA], "filter bind"), mlu.kube(&[MLU], "filter bind")];
    let rig = Rig::start(patient(entries), cluster(machines(1, 1), &[])).await;
    for pod in [pod("fpga").asks(FPGA, 1), pod("mlu").asks(MLU, 1).gib(4), pod("gpu").gib(4), pod("cpu")].map(created) {
        rig.caller.place(&pod, "node-0").await;
    }
    let both = created(pod("both").asks(FPGA, 1).asks(MLU, 1).gib(4));
    let mut reasons = vec![
        rig.filter(&both, &["node-0"]).await.unresolvable["node-0"].clone(),
        rig.predicate(&both, "node-0", &[]).await.refused(UNRESOLVABLE),
    ];
    for door in DOORS {
        reasons.push(rig.commit(door, &both, "node-0").await.unwrap_err());
    }
    reasons.iter().for_each(|reason| assert_mentions(reason, &[&fpga.name(), &mlu.name()]));
    assert_eq!([fpga.pods("bind"), mlu.pods("bind")], [["fpga"], ["mlu"]]);
    assert_eq!(rig.holders().await, ["gpu", "mlu"]);
}

async fn with_reserving_filter(objects: &[&Value]) -> (Rig, Remote) {
    let remote = Remote::start().await;
    let entry = with(remote.kube(&[FPGA], "filter bind"), json!({"filterReserves": true}));
    (Rig::start(patient([entry]), cluster(machines(3, 1), objects)).await, remote)
}

#[tokio::test]
async fn under_volcano_a_filter_that_reserves_sees_only_the_chosen_node() {
    let (rig, remote) = with_reserving_filter(&[]).await;
    let pod = created(pod("job").asks(FPGA, 1).gib(4));
    for node in TWO {
        assert_eq!(rig.predicate(&pod, node, &[]).await, Answer::Yes);
    }
    assert_eq!(remote.connections(), 0);

    remote.says("filter", json!({"NodeNames": ["node-1"], "FailedNodes": {"node-0": "no memory"}}));
    assert_mentions(rig.commit("bindTask", &pod, "node-0").await.unwrap_err(), &["no memory"]);
    assert_mentions(rig.predicate(&pod, "node-0", &[]).await.reason(), &["no memory"]);
    rig.commit("bindTask", &pod, "node-1").await.unwrap();

    let asked: Vec<_> = remote.calls("filter").into_iter().map(|mut call| call.json["NodeNames"].take()).collect();
    assert_eq!(asked, [json!(["node-0"]), json!(["node-1"])]);
    assert_eq!(remote.only_call("bind").json["Node"], "node-1");
}

#[tokio::test]
async fn under_kube_scheduler_a_filter_that_reserves_chooses_among_the_survivors() {
    let (full, job) = (created(pod("full").holding(0, 16).on("node-0")), created(pod("job").asks(FPGA, 1).gib(4)));
    let (rig, remote) = with_reserving_filter(&[&full, &job]).await;
    rig.get("/api/explain/default/job").await;
    assert_eq!(remote.connections(), 0, "explain reserves nothing");

    remote.says("filter", json!({"NodeNames": ["node-2"]}));
    assert_eq!(rig.filter(&job, &["node-0", "node-1", "node-2"]).await.passed, ["node-2"]);
    assert_eq!(remote.only_call("filter").json["NodeNames"], json!(["node-1", "node-2"]));
    rig.bind(&job, "node-2").await.unwrap();
    assert_eq!(remote.pods("bind"), ["job"]);
}

#[tokio::test]
async fn commit_trusts_the_clusters_pod_and_not_the_callers() {
    let real = created(pod("job").gib(12));
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[&real])).await;
    let impostor = with(real.clone(), json!({"metadata": {"uid": "an-earlier-pod"}}));
    assert_mentions(rig.bind(&impostor, "node-0").await.unwrap_err(), &["default/job"]);
    assert_mentions(rig.bind(&created(pod("unknown")), "node-0").await.unwrap_err(), &["default/unknown"]);
    assert_mentions(rig.bind(&real, "no-such-node").await.unwrap_err(), &["Device"]);
    assert_eq!(rig.holders().await, [""; 0]);

    rig.commit("bindTask", &created(pod("job").gib(1)), "node-0").await.unwrap();
    assert_eq!(rig.gib_used("node-0").await, [12]);
}
