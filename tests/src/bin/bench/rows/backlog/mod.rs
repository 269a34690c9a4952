//! What a backlog that fits nowhere costs new pods, filter, and a gateway at rest.

mod arrivals;
mod filters;
mod job;
mod side;
mod stuck;

use harness::prelude::*;
use harness::wait::DEADLINE;

use self::side::Side;
use self::stuck::{AWAITING_A_NODE, Backlog};
use crate::client::Timings;
use crate::fake_api::{FakeApi, Kind, Store};
use crate::fed_gateway::FedGateway;
use crate::fleet::{Fill, Fleet};
use crate::options::Options;
use crate::report::{Table, Target, time};
use crate::usage::peak_megabytes;

/// Two of the gateway's watches long.
const IDLE_WINDOW: Duration = Duration::from_secs(6);
/// Start-up is over once a second costs less than this.
const SETTLED_CORES: f64 = 0.05;
/// For each multiple of the backlog. A gateway that is still busy by then is measured as it is.
const SECONDS_TO_SETTLE: usize = 10;

pub async fn run(options: &Options) {
    let (fleet, times) = (Fleet::new(options.nodes(1000), Fill::Full), usize::from(options.backlog));
    let (pods, reservations) = (options.scaled(20_000) * times, options.scaled(2000) * times);
    let backlog = Backlog { fleet, pods, reservations, gangs: times };
    let [free, loaded] = [(); 2].map(|()| FakeApi::new(fleet).after_a_clean_handover());
    let of_kube = backlog.seed(&loaded.store);
    println!(
        "Two gateways on {} nodes, {}, take turns. On one wait {pods} pods ({} refused to kube-scheduler, the rest \
         Volcano's), {reservations} Reservations and {times} x {} gang members, of which {} fit. A new pod comes \
         every {}, or when the last is gone, and is nominated, released, bound and deleted. Its CPU time is all that \
         the gateway uses meanwhile.\n",
        fleet.nodes,
        fleet.fill,
        of_kube.len(),
        fleet.nodes,
        backlog.fitting_members(),
        time(arrivals::PERIOD),
    );
    let patience = DEADLINE * times as u32;
    let mut free = Side::new(FedGateway::on(free, json!({}), patience).await, fleet);
    let mut loaded = Side::new(FedGateway::on(loaded, json!({}), patience).await, fleet);
    within(patience, "every Reservation is refused", async || backlog.is_refused(&loaded.gateway.store)).await;
    filters::be_refused(loaded.gateway.address, fleet, &of_kube);
    settle(&mut loaded, SECONDS_TO_SETTLE * times).await;

    let idle_before = tokio::join!(free.cores(IDLE_WINDOW), loaded.cores(IDLE_WINDOW));
    let turns = options.scaled(5);
    for _ in 0..turns {
        free.turn_of_filters_among_pods().await;
        loaded.turn_of_filters_among_pods().await;
    }
    for _ in 0..turns {
        free.turn_of_pods().await;
        loaded.turn_of_pods().await;
    }
    // Work that the pods caused and the gateway put off shows here.
    let idle_after = tokio::join!(free.cores(IDLE_WINDOW), loaded.cores(IDLE_WINDOW));
    Backlog::assert_never_placed(&loaded.gateway.store);

    let table = Table::new(&["Measure", "Nothing waiting", "With the backlog", "Verdict"]);
    show_costs(&table, [&free, &loaded]);
    for (when, (free, loaded)) in [("before", idle_before), ("after", idle_after)] {
        let verdict = Target::AtMost(20.0).judge(loaded * 1000.0, " millicores");
        table.line([
            format!("Idle {when} the new pods"),
            format!("{free:.4} cores"),
            format!("{loaded:.4} cores"),
            verdict,
        ]);
    }
    let [small, large] = [&free, &loaded].map(|side| format!("{:.1} MB", peak_megabytes(side.gateway.process.id())));
    table.line(["Peak memory".into(), small, large, "-".into()]);
    let noticed = time(time_to_use_a_new_node(&loaded.gateway.store).await);
    table.line(["From a new node to its waiting pod's nomination".into(), "-".into(), noticed, "-".into()]);
}

async fn settle(side: &mut Side, seconds: usize) {
    for _ in 0..seconds {
        if side.cores(Duration::from_secs(1)).await < SETTLED_CORES {
            return;
        }
    }
    println!("With the backlog, the gateway was still busy after {seconds} s.\n");
}

fn show_costs(table: &Table, sides: [&Side; 2]) {
    let compare = |what: &str, [free, loaded]: [Duration; 2], target: Option<Target>| {
        let ratio = loaded.div_duration_f64(free);
        let verdict = target.map_or(format!("{ratio:.2}x"), |target| target.ratio(ratio));
        table.line([what.into(), time(free), time(loaded), verdict]);
    };
    let twice = Some(Target::AtMost(2.0));
    let [free, loaded] = sides.map(|side| format!("{}, {}", side.holds.len(), side.filters.len()));
    table.line(["Pods and filter calls timed".into(), free, loaded, "-".into()]);
    compare("CPU for a new pod", sides.map(|side| side.cpu / side.holds.len() as u32), twice);
    compare("From its event to its release, median", sides.map(|side| Timings::of(side.holds.clone()).median()), None);
    compare("Filter among new pods, p95", sides.map(|side| Timings::of(side.filters.clone()).percentile(95)), twice);
}

/// A gateway that had forgotten its backlog would meet every target, and fail here.
async fn time_to_use_a_new_node(store: &Store) -> Duration {
    let (node, added_at) = Backlog::add_node_for_one_pod(store);
    let nominated = store.until(Kind::Pod, AWAITING_A_NODE, |json| json.contains("nominatedNodeName"));
    let (pod, at) = tokio::time::timeout(DEADLINE, nominated).await.expect("a nomination once there is room");
    assert_eq!(pod["status"]["nominatedNodeName"], node);
    at - added_at
}
