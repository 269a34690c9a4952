//! Whatever a scheduler sends, it gets 200 in a form that it survives, and the ledger stays as it was.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::fixtures::{self, Fixture, one_of_each_verb, recorded_cluster, roomy};
use crate::support::*;

/// A gateway with a pod bound, and its ledger.
async fn busy(settings: Value) -> (Rig, Value) {
    let mut objects = recorded_cluster(roomy);
    objects.push(created(pod("running").holding(0, 4).on("node-0")));
    let rig = Rig::start(settings, objects).await;
    let ledger = rig.ledger().await;
    (rig, ledger)
}

async fn assert_refused(rig: &Rig, fixture: &Fixture, body: Vec<u8>) {
    let start = String::from_utf8_lossy(&body[..body.len().min(80)]).into_owned();
    let answer = rig.ask_as(fixture.release, &fixture.verb, body).await;
    assert!(answer.grants_nothing(&fixture.verb), "{} answered {answer:?} to {start:?}", fixture.path());
}

/// Opens a request by hand. `framing` is the header that says where its body ends.
async fn open(rig: &Rig, fixture: &Fixture, framing: &str) -> TcpStream {
    let mut stream = TcpStream::connect(rig.address).await.unwrap();
    let head =
        format!("POST /{} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n{framing}\r\n\r\n", fixture.path(), rig.address);
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

/// Sends the whole body before it reads anything, and fails if the gateway stops listening first.
async fn send_all(rig: &Rig, fixture: &Fixture, body: &[u8], chunk_size: Option<usize>) -> Answer {
    let (framing, wire) = match chunk_size {
        None => (format!("Content-Length: {}", body.len()), body.to_vec()),
        Some(size) => {
            let frame = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
            let frames: Vec<_> = body.chunks(size).chain([&[][..]]).map(frame).collect();
            ("Transfer-Encoding: chunked".into(), frames.concat())
        }
    };
    let (mut stream, mut response) = (open(rig, fixture, &framing).await, String::new());
    stream.write_all(&wire).await.unwrap_or_else(|error| panic!("{} was cut off: {error}", fixture.path()));
    stream.read_to_string(&mut response).await.unwrap();
    let (head, answer) = response.split_once("\r\n\r\n").expect("a response");
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    fixture.release.decode(&fixture.verb, answer.as_bytes()).unwrap_or_else(|why| panic!("{}: {why}", fixture.name))
}

#[tokio::test]
async fn malformed_bodies_are_refused_on_every_verb() {
    let (rig, before) = busy(json!({})).await;
    let mistyped = r#"{"task":7,"evictor":7,"job":7,"Pod":7,"PodName":7}"#;
    let nested = |open: &str| open.repeat(100_000).into_bytes();
    for fixture in one_of_each_verb() {
        let mut bodies =
            ["", " ", "null", "[]", "7", "\"text\"", "{", "{\"task\"}", "{\"a\":1,}", "<xml/>"].map(Vec::from).to_vec();
        bodies.extend([
            vec![0xff, 0xfe, 0, b'{'],
            nested("["),
            nested("{\"task\":"),
            [&fixture.bytes[..], b"}"].concat(),
        ]);
        if fixture.verb != "queueOverused" {
            bodies.extend(["{}", mistyped, r#"{"task":{"Pod":null},"evictor":{},"Pod":null}"#].map(Vec::from));
        }
        for body in bodies {
            assert_refused(&rig, &fixture, body).await;
        }
    }
    assert_eq!(rig.ledger().await, before);
}

#[tokio::test]
async fn a_body_cut_anywhere_is_refused() {
    let (rig, before) = busy(json!({})).await;
    for fixture in one_of_each_verb() {
        let whole = fixture.bytes.trim_ascii_end();
        let spread = (0..whole.len()).step_by(whole.len() / 40 + 1);
        for end in spread.chain(whole.len().saturating_sub(4)..whole.len()) {
            assert_refused(&rig, &fixture, whole[..end].to_vec()).await;
        }
        let mut stream = open(&rig, &fixture, &format!("Content-Length: {}", whole.len() + 1)).await;
        stream.write_all(whole).await.unwrap();
        stream.shutdown().await.unwrap();
        stream.read_to_end(&mut Vec::new()).await.unwrap();
    }
    // Once the task has begun, its release can be told.
    for fixture in fixtures::all().iter().filter(|fixture| fixture.verb == "predicate") {
        let answer = rig.ask_as(fixture.release, "predicate", fixture.bytes.slice(..1000)).await;
        assert_mentions(answer.reason(), &["malformed"]);
    }
    assert_eq!(rig.ledger().await, before);
}

#[tokio::test]
async fn an_oversized_body_is_refused_while_its_sender_is_still_writing() {
    let (rig, before) = busy(json!({"maxBodySize": "64Ki"})).await;
    let predicates = ["volcano-v1.7.0/predicate", "volcano-v1.9.0/predicate"].map(fixtures::named);
    // More than the sockets' buffers take.
    let padding = vec![b' '; 12 << 20];
    for fixture in one_of_each_verb().iter().chain(&predicates) {
        for chunk_size in [None, Some(32 << 10)] {
            let answer = send_all(&rig, fixture, &[&fixture.bytes[..], &padding].concat(), chunk_size).await;
            assert!(answer.grants_nothing(&fixture.verb), "{}: {answer:?}", fixture.name);
            if let Answer::No(_, why) = answer {
                assert_mentions(why, &["maxBodySize"]);
            }
        }
    }
    assert_eq!(rig.ledger().await, before);
}

#[tokio::test]
async fn a_body_at_the_limit_is_served_however_it_is_framed() {
    let (rig, _) = busy(json!({"maxBodySize": "64Ki"})).await;
    let fixture = fixtures::named("volcano-v1.15.1/predicate");
    for chunk_size in [None, Some(7), Some(1 << 20)] {
        let mut body = fixture.bytes.to_vec();
        body.resize(64 << 10, b' ');
        assert_eq!(send_all(&rig, &fixture, &body, chunk_size).await, Answer::Yes);
        body.push(b' ');
        assert_mentions(send_all(&rig, &fixture, &body, chunk_size).await.reason(), &["maxBodySize"]);
    }
}

#[tokio::test]
async fn deep_nesting_inside_a_valid_body_does_no_harm() {
    let (mut rig, _) = busy(json!({})).await;
    let deep = format!("\"deep\":{}{},", "[".repeat(50_000), "]".repeat(50_000));
    for fixture in one_of_each_verb() {
        for parent in ["\"metadata\":{", "\"annotations\":{", "\"requests\":{", "\"minResources\":{"] {
            let body = str::from_utf8(&fixture.bytes).unwrap().replacen(parent, &format!("{parent}{deep}"), 1);
            rig.ask_as(fixture.release, &fixture.verb, body).await;
        }
    }
    rig.process.assert_running();
}

#[tokio::test]
async fn a_bad_quantity_is_refused_with_the_resources_name() {
    let (rig, before) = busy(json!({})).await;
    let amounts = ["lots", "", "-1", "1e400", "1Zi", "99999999999999999999999999", "NaN", "１"];
    let cases = amounts.iter().flat_map(|amount| [(MEMORY, *amount), (GPU, *amount), (RDMA, *amount)]);
    for (index, (resource, amount)) in cases.chain([(GPU, "150"), (RDMA, "150"), (CORE, "50")]).enumerate() {
        let job = created(pod(format!("job-{index}")).asks(resource, amount));
        let filtered = rig.filter(&job, &["node-0"]).await;
        let mut reasons = vec![
            filtered.unresolvable.get("node-0").unwrap_or_else(|| panic!("{resource}={amount}: {filtered:?}")).clone(),
            rig.predicate(&job, "node-0", &[]).await.refused(UNRESOLVABLE),
            rig.bind(&job, "node-0").await.unwrap_err(),
        ];
        for verb in ["allocateFunc", "bindTask"] {
            reasons.push(rig.notify(verb, &job, "node-0", PLACED).await.unwrap_err());
        }
        reasons.iter().for_each(|reason| assert_mentions(reason, &[resource]));
        assert_eq!([rig.volcano_scores(&job, &["node-0"]).await, rig.kube_scores(&job, &["node-0"]).await], [[0.0]; 2]);
    }
    assert_eq!(rig.ledger().await, before);
}

#[tokio::test]
async fn a_prioritize_of_60_mb_is_ordinary() {
    let recorded = fixtures::named("volcano-pr2683/prioritize").json();
    let crowded = items(&recorded["nodes"]).iter().find(|node| node["Name"] == "node-30").unwrap().to_string();
    let names: Vec<_> = (0..60_000_000 / crowded.len() + 1).map(|index| format!("node-{index}")).collect();
    let (before, after) = crowded.split_once(r#""Name":"node-30""#).unwrap();
    let nodes: Vec<_> = names.iter().map(|name| format!(r#"{before}"Name":"{name}"{after}"#)).collect();
    let body = format!(r#"{{"task":{},"nodes":[{}]}}"#, recorded["task"], nodes.join(","));

    let rig =
        Rig::start(placing_by("LeastAllocated"), cluster(names.iter().map(|name| machine(name, 1).nics(1, 0)), &[]))
            .await;
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert!(
        rig.ask_as(Release::Volcano1_7, "prioritize", body).await.scores_of(&names).iter().all(|score| *score > 0.0)
    );
}

#[tokio::test]
async fn a_misspelt_verb_or_a_wrong_method_crashes_no_scheduler() {
    let (rig, _) = busy(json!({})).await;
    let answer = rig.send("volcano/prioritise", "{}").await;
    assert_eq!(Release::Volcano1_7.decode("prioritize", &answer).unwrap(), Answer::Scores([].into()));
    // The typo could as well be in the path of any other verb.
    assert!(Release::Volcano1_10.decode("predicate", &answer).unwrap().grants_nothing("predicate"));
    assert!(Release::Kube.decode("bind", &rig.send("kube/bnid", "{}").await).unwrap().grants_nothing("bind"));
    for fixture in one_of_each_verb() {
        let answer = rig.caller.get(&format!("/{}", fixture.path())).await.unwrap();
        assert!(fixture.release.decode(&fixture.verb, answer.as_bytes()).unwrap().grants_nothing(&fixture.verb));
    }
    assert_eq!(rig.caller.get("/no-such-page").await.unwrap_err().code, 404);
}
