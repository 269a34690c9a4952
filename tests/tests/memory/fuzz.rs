//! Seeded mutations of the recorded bodies. `FUZZ_CASES` and `FUZZ_SEED` make a longer or a different run.

use rand::prelude::*;

use crate::support::fixtures::{self, recorded_cluster, roomy};
use crate::support::*;

/// The keys that steer the gateway. Most of a body is never read, so blind edits would mostly miss.
const KEYS: &[&str] = &[
    "task",
    "node",
    "nodes",
    "evictor",
    "evictees",
    "job",
    "Tasks",
    "Pod",
    "Pods",
    "Node",
    "Nodes",
    "NodeNames",
    "items",
    "Name",
    "UID",
    "NodeName",
    "Status",
    "MinAvailable",
    "PodUID",
    "PodName",
    "NumPDBViolations",
    "metadata",
    "name",
    "uid",
    "annotations",
    "spec",
    "containers",
    "resources",
    "requests",
    "priority",
    "cpu",
    CORE,
    MEMORY,
    RDMA,
];

const VALUES: &[&str] = &[
    "null",
    "true",
    "0",
    "-1",
    "2",
    "4",
    "64",
    "1.5",
    "1e999",
    "9223372036854775807",
    "-9223372036854775808",
    "[]",
    "{}",
    "[null]",
    "[[]]",
    "[{}]",
    r#"{"":null}"#,
    r#""""#,
    r#""\u0000""#,
    r#""\ud800""#,
    r#""é\"\\""#,
    r#""node-1""#,
    r#""100""#,
    r#""800""#,
    r#""16Gi""#,
    r#""1m""#,
    r#""-8Gi""#,
    r#""8Ei""#,
    r#""9223372036854775807""#,
    r#""1e-2147483648""#,
    r#"{"scheduling.koordinator.sh/device-allocate-hint":"{\"rdma\":{\"vfSelector\":{}}}"}"#,
    r#"{"scheduling.koordinator.sh/device-joint-allocate":"{\"deviceTypes\":[\"gpu\",\"rdma\"]}"}"#,
    r#"{"scheduling.koordinator.sh/device-allocated":"{\"gpu\":[{\"minor\":-1}]}"}"#,
];

/// Mutated commits fill the cards, so after this many cases a new gateway takes over.
const ROUND: u64 = 1000;

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect("a number"))
}

/// Gives one key another value, in one place or wherever it occurs. The old value stays, under an unknown key.
fn replace_value(body: &str, random: &mut StdRng) -> String {
    let keys = KEYS.iter().map(|key| format!("\"{key}\":")).filter(|key| body.contains(key));
    let Some(key) = keys.choose(random) else { return body.to_owned() };
    let replacement = format!("{key}{},\"was\":", VALUES.choose(random).unwrap());
    if random.random() {
        return body.replace(&key, &replacement);
    }
    let (at, _) = body.match_indices(&key).choose(random).unwrap();
    [&body[..at], &replacement, &body[at + key.len()..]].concat()
}

fn damage(body: &mut Vec<u8>, random: &mut StdRng) {
    let Some(start) = (0..body.len()).choose(random) else { return };
    let span = start..body.len().min(start + random.random_range(1..40));
    match random.random_range(0..4) {
        0 => body[start] = random.random(),
        1 => body.insert(start, *b"{}[]\",:\\\0\xff".choose(random).unwrap()),
        2 => drop(body.drain(span)),
        _ => drop(body.splice(start..start, body[span].to_vec())),
    }
}

#[tokio::test]
async fn no_mutation_gets_an_answer_that_its_sender_cannot_survive() {
    let (cases, seed) = (setting("FUZZ_CASES", 1500), setting("FUZZ_SEED", 1));
    let mut random = StdRng::seed_from_u64(seed);
    let fixtures: Vec<_> =
        fixtures::all().into_iter().filter(|fixture| (3..20_000).contains(&fixture.bytes.len())).collect();
    // With a remote of each dialect, every body is also translated.
    let [volcano, kube] = Remote::several().await;
    let mut served = 0.0;

    for first in (0..cases).step_by(ROUND as usize) {
        let entries = [
            with(volcano.volcano(&[RDMA], "predicate prioritize preemptable bindTask"), json!({"ignorable": true})),
            with(kube.kube(&[RDMA], "filter prioritize preempt"), json!({"ignorable": true})),
        ];
        let rig = Rig::start(patient(entries), recorded_cluster(roomy)).await;
        for case in first..cases.min(first + ROUND) {
            let fixture = fixtures.choose(&mut random).unwrap();
            let mut body = str::from_utf8(&fixture.bytes).unwrap().to_owned();
            for _ in 0..random.random_range(0..3) {
                body = replace_value(&body, &mut random);
            }
            let mut body = body.into_bytes();
            if random.random_ratio(1, 3) || body == fixture.bytes {
                damage(&mut body, &mut random);
            }

            let answer = rig.send(&fixture.path(), body.clone()).await;
            // A damaged body may not show its release, and echoed nodes and victims are only as sound as they came.
            let releases =
                [Release::Volcano1_8, Release::Volcano1_10].into_iter().filter(|_| fixture.verb == "predicate");
            let is_decoded =
                releases.chain([fixture.release]).any(|release| release.decode(&fixture.verb, &answer).is_ok());
            let is_echo = answer.starts_with(br#"{"Nodes":"#) || answer.starts_with(br#"{"status":1,"victims":[{"#);
            let is_excused = || is_echo && serde_json::from_slice::<Value>(&body).is_err();
            assert!(is_decoded || is_excused(), "seed {seed} case {case}, {}: {answer:?}", fixture.name);
        }
        rig.ledger().await;
        let log = rig.process.log();
        assert!(!log.contains("panicked"), "seed {seed}: {}", &log[log.find("panicked").unwrap_or(0)..]);
        assert_eq!(rig.metric(&["request_errors", "internal"]).await, 0.0);
        served += rig.metric(&["request_duration", "_count", "endpoint=\"volcano"]).await;
        served += rig.metric(&["request_duration", "_count", "endpoint=\"kube"]).await;
        served -= rig.metric(&["request_errors", "malformed"]).await;
        [&volcano, &kube].iter().for_each(|remote| remote.forget_calls());
    }
    println!("seed {seed}: {cases} cases, of which {served} got past the parser");
    assert!(served > cases as f64 / 4.0 && served < cases as f64, "{served} of {cases} cases got past the parser");
}
