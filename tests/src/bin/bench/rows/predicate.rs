//! The server's CPU for one Volcano predicate, against a server that only drains the body.

use serde_json::json;

use crate::baseline::Baseline;
use crate::client::{Call, Connection};
use crate::demand::PLAIN;
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;
use crate::options::Options;
use crate::report::{Table, Target, time};
use crate::requests::{node_info, task_info};
use crate::usage;

const CALLS_PER_TURN: usize = 500;

pub async fn run(options: &Options) {
    // CPU time is read in steps of 10 ms, so even a trial needs thousands of calls.
    let (drain, turns) = (Baseline::start().await, options.scaled(40).max(8));
    // The first node has room for every shape, however full the cluster is.
    let bodies = |fleet: Fleet| {
        PLAIN.map(|demand| format!(r#"{{"task":{},"node":{}}}"#, task_info(demand), node_info(&fleet.host(0).name())))
    };
    let fleets: Vec<_> = options.fills().into_iter().map(|fill| Fleet::new(options.nodes(500), fill)).collect();
    println!(
        "The server's user and system time for each of {} calls of {} KB, which rotate through five shapes and all pass.\n",
        turns * CALLS_PER_TURN,
        bodies(fleets[0])[0].len() / 1000,
    );
    let table = Table::new(&["Cluster", "New connections", "Gateway", "Drain", "Gateway / drain"]);
    for fleet in fleets {
        let gateway = FedGateway::start(fleet, json!({})).await;
        let servers = [(gateway.address, "/volcano/predicate"), (drain.address, "/drain/predicate")];
        let cpu = || [gateway.process.id(), drain.process.id()].map(usage::cpu);
        for new_in_ten in [0, 4] {
            let mut sides = servers.map(|(address, path)| {
                (address, bodies(fleet).map(|body| Call::new(path, &body, |answer| assert_eq!(*answer, json!({})))))
            });
            let before = cpu();
            for _ in 0..turns {
                for (address, calls) in &mut sides {
                    let mut connection = Connection::open(*address);
                    for index in 0..CALLS_PER_TURN {
                        if index % 10 < new_in_ten {
                            connection = Connection::open(*address);
                        }
                        calls[index % PLAIN.len()].time(&mut connection);
                    }
                }
            }
            let after = cpu();
            let [ours, drained] = [0, 1].map(|side| (after[side] - before[side]) / (turns * CALLS_PER_TURN) as u32);
            let ratio = Target::AtMost(2.0).ratio(ours.div_duration_f64(drained));
            table.line([fleet.fill.to_string(), format!("{new_in_ten} in 10"), time(ours), time(drained), ratio]);
        }
    }
}
