//! A filter through eight remote extenders, against a direct call to the slowest of them.

use harness::prelude::*;

use crate::baseline::Baseline;
use crate::client::{Side, interleave};
use crate::demand::PLAIN;
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;
use crate::options::Options;
use crate::report::{Table, Target, time};
use crate::requests::{kube_call, passes_exactly};

const DELAYS_MS: [u64; 8] = [6, 8, 10, 12, 14, 16, 18, 20];
const NODES: usize = 200;

pub async fn run(options: &Options) {
    let (remotes, turns) = (Baseline::start().await, options.scaled(10));
    println!(
        "Median of {} filters over {NODES} node names, through both hosted extenders and remotes that wait {DELAYS_MS:?} \
         ms. Each remote refuses a different node that has room, so an answer is right only if all were heard.\n",
        turns * PLAIN.len()
    );
    let table = Table::new(&["Cluster", "Gateway", "Slowest remote alone", "Ratio"]);
    for fill in options.fills() {
        let fleet = Fleet::new(NODES, fill);
        let mut refused = fleet.names();
        refused.retain(|node| PLAIN.iter().all(|&demand| fleet.fitting(demand).contains(node)));
        refused.truncate(DELAYS_MS.len());
        let prefixes: [_; 8] = std::array::from_fn(|n| format!("/after/{}/refuse/{}", DELAYS_MS[n], refused[n]));
        let entries = prefixes.iter().map(|prefix| {
            let url = format!("http://{}{prefix}", remotes.address);
            json!({"urlPrefix": url, "protocol": "kube", "filterVerb": "filter", "nodeCacheCapable": true})
        });
        let gateway = FedGateway::start(fleet, hosted_and(entries)).await;

        let all_but = |names: Vec<String>, refused: &[String]| {
            passes_exactly(names.into_iter().filter(|name| !refused.contains(name)).collect())
        };
        let through = PLAIN.map(|it| kube_call("/kube/filter", it, fleet, all_but(fleet.fitting(it), &refused)));
        let slowest = format!("{}/filter", prefixes[7]);
        let direct = PLAIN.map(|it| kube_call(&slowest, it, fleet, all_but(fleet.names(), &refused[7..])));
        let sides = [(gateway.address, through), (remotes.address, direct)].map(|(address, calls)| Side {
            address,
            calls_per_turn: calls.len(),
            calls: calls.into(),
        });
        let timings = interleave(sides.into(), turns);
        let (ours, alone) = (timings[0].median(), timings[1].median());
        table.line([
            fill.to_string(),
            time(ours),
            time(alone),
            Target::AtMost(1.2).ratio(ours.div_duration_f64(alone)),
        ]);
    }
}
