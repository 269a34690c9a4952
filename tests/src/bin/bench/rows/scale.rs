//! How filter and prioritize grow with the number of nodes, and how long their slowest calls take.

use serde_json::json;

use crate::client::{Call, Side, interleave};
use crate::demand::{Demand, JOINT, PLAIN, RESERVED};
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;
use crate::options::Options;
use crate::report::{Table, Target, time};
use crate::requests;
use crate::usage::until_quiet;

type Verb = fn(Demand, Fleet) -> Call;

const CALLS_PER_TURN: usize = 25;
const VERBS: [(&str, Verb); 2] = [("filter", requests::filter), ("prioritize", requests::prioritize)];
const REQUESTS: [(&str, &[Demand]); 3] = [("plain", &PLAIN), ("joint", &[JOINT]), ("reserved", &[RESERVED])];

pub async fn run(options: &Options) {
    let (sizes, turns) = ([500, 1000, 5000].map(|nodes| options.nodes(nodes)), options.scaled(20));
    let [small, medium, large] = sizes.map(|nodes| format!("{nodes} nodes"));
    println!(
        "Median of {} calls, and per node. Plain calls rotate through five shapes; a joint one asks for two cards and \
         a virtual function with SamePCIe; a reserved one must use a Reservation, which about half of the nodes have. \
         Growth is the time per node at {large} over that at {small}.\n",
        turns * CALLS_PER_TURN
    );
    let tail = format!("p99 at {large}");
    let table = Table::new(&["Cluster", "Request", "Verb", &small, &medium, &large, "Growth", &tail, "p99 / median"]);
    for fill in options.fills() {
        let mut gateways = Vec::new();
        for nodes in sizes {
            let fleet = Fleet { has_reservations: true, ..Fleet::new(nodes, fill) };
            gateways.push((fleet, FedGateway::start(fleet, json!({})).await));
        }
        until_quiet().await;
        for ((request, demands), (verb, call)) in REQUESTS.into_iter().flat_map(|it| VERBS.map(|verb| (it, verb))) {
            let sides = gateways.iter().map(|(fleet, gateway)| Side {
                address: gateway.address,
                calls: demands.iter().map(|&demand| call(demand, *fleet)).collect(),
                calls_per_turn: CALLS_PER_TURN,
            });
            let timings = interleave(sides.collect(), turns);
            let per_node = |size: usize| timings[size].median().as_secs_f64() * 1e9 / sizes[size] as f64;
            let medians = [0, 1, 2].map(|size| format!("{}, {:.0} ns", time(timings[size].median()), per_node(size)));
            let p99 = timings[2].percentile(99);
            let verdicts = [
                Target::AtMost(1.0).ratio(per_node(2) / per_node(0)),
                time(p99),
                Target::AtMost(3.0).ratio(p99.div_duration_f64(timings[2].median())),
            ];
            table.line([[fill.to_string(), request.into(), verb.into()], medians, verdicts].concat());
        }
    }
}
