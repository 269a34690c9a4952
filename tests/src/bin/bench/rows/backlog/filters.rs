//! kube-scheduler's part: it is refused for its stuck pods, and times filter for others.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use harness::pace::between_rounds_blocking;
use harness::prelude::*;

use super::stuck::KubePod;
use crate::client::{Call, Connection, post};
use crate::demand::{Demand, PLAIN};
use crate::fleet::Fleet;
use crate::requests::{kube_call, survivors};

/// Calls made back to back would nearly all fall between the gateway's busy spells, however long those were.
const LONGEST_GAP: Duration = Duration::from_millis(8);

pub fn be_refused(gateway: SocketAddr, fleet: Fleet, pods: &[KubePod]) {
    let (mut connection, every_node) = (Connection::open(gateway), json!(fleet.names()).to_string());
    for KubePod { json, only_node } in pods {
        let nodes = only_node.as_ref().map_or(every_node.clone(), |node| json!([node]).to_string());
        let answer = connection.exchange(&post("/kube/filter", &format!(r#"{{"Pod":{json},"NodeNames":{nodes}}}"#)));
        // Parsing thousands of answers, each with a reason for every node, would take longer than the row.
        let answer = str::from_utf8(answer).expect("UTF-8");
        let is_refusal = answer.contains(r#""NodeNames":[]"#) && answer.contains("gpu-share");
        assert!(is_refusal, "{json} fits nowhere: {answer:.600}");
    }
}

/// The times of calls made at random moments throughout `period`.
pub fn sample(gateway: SocketAddr, fleet: Fleet, period: Duration) -> Vec<Duration> {
    let (mut connection, mut calls) = (Connection::open(gateway), PLAIN.map(|demand| filter(demand, fleet)));
    let (end, mut times) = (Instant::now() + period, Vec::new());
    while Instant::now() < end {
        between_rounds_blocking(LONGEST_GAP.mul_f64(rand::random()));
        times.push(calls[times.len() % PLAIN.len()].time(&mut connection));
    }
    times
}

/// The one new pod that is bound at the moment may have taken one node's room.
fn filter(demand: Demand, fleet: Fleet) -> Call {
    let fitting = BTreeSet::from_iter(fleet.fitting(demand));
    kube_call("/kube/filter", demand, fleet, move |answer| {
        let passed = survivors(answer);
        let is_right = passed.len() + 1 >= fitting.len() && passed.iter().all(|node| fitting.contains(*node));
        assert!(is_right, "{} nodes passed, of {} with room: {:.600}", passed.len(), fitting.len(), answer.to_string());
    })
}
