//! What one caller or one remote can cost the others.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn a_stalled_upload_makes_way_for_the_next_large_one() {
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[])).await;
    let mut stalled = TcpStream::connect(rig.address).await.unwrap();
    let head = format!("POST /kube/filter HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 200 << 20);
    stalled.write_all(&[head.as_bytes(), &vec![b' '; 20 << 20]].concat()).await.unwrap();

    let body = json!({"Pod": created(pod("job").gib(1)), "NodeNames": ["node-0"], "padding": " ".repeat(2 << 20)});
    let answer = tokio::time::timeout(Duration::from_secs(30), rig.kube("filter", body)).await.unwrap();
    assert_eq!(answer.filtered().passed, ["node-0"]);
}

#[tokio::test]
async fn only_the_verbs_take_a_body() {
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[])).await;
    for path in ["healthz", "readyz", "metrics"] {
        assert_eq!(rig.client.get(rig.url(path)).body("x").send().await.unwrap().status(), 400, "{path}");
    }
}

#[tokio::test]
async fn long_answers_of_a_remote_take_bounded_memory() {
    let remote = Remote::start().await;
    remote.set("predicate", Reply::Raw(200, format!("{}{{}}", " ".repeat(30 << 20))));
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "predicate")]), cluster(machines(16, 1), &[])).await;
    let names: Vec<String> = (0..16).map(|index| format!("node-{index}")).collect();

    let filtered =
        rig.filter(&created(pod("job").asks(FPGA, 1)), &Vec::from_iter(names.iter().map(String::as_str))).await;
    assert_eq!(filtered.retryable.len(), 16);
    filtered.retryable.values().for_each(|reason| assert_mentions(reason, &["long"]));
    assert!(rig.process.peak_mib() < 200, "{} MiB", rig.process.peak_mib());
}

#[tokio::test]
async fn a_pod_past_the_limits_is_refused_by_name_and_still_counted_if_it_runs() {
    let running = created(pod("running").holding(0, 16).on("node-0").annotated("note", "x".repeat(250 << 10)));
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[&running])).await;
    assert_eq!(rig.gib_used("node-0").await, [16]);
    let refused = rig.filter(&created(pod("wide").with_containers(3000)), &["node-0"]).await;
    assert_mentions(&refused.unresolvable["node-0"], &["3000 containers", "256"]);
}
