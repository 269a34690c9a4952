//! kube-scheduler's filter over 1,000 node names: against an echo, HAMi and Aliyun gpushare.

use harness::caller::Caller;
use harness::control_plane::ControlPlane;
use harness::prelude::*;

use crate::baseline::Baseline;
use crate::client::{Call, Side, interleave};
use crate::demand::{BY_RATIO, Demand, PLAIN};
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;
use crate::options::{CONTROL_PLANE, Options};
use crate::peers::{self, ALIYUN, HAMI, Peer};
use crate::report::{self, Table, Target, time};
use crate::requests::{self, kube_body, kube_call, passes_exactly, survivors};
use crate::stage::{create, replace_residents};
use crate::{launch, usage};

const CALLS_PER_TURN: usize = 50;
const PEER_CALLS_PER_TURN: usize = 2;
const ALIYUN_FILTER: &str = "/gpushare-scheduler/filter";

pub async fn run(options: &Options) {
    if [CONTROL_PLANE, ALIYUN].iter().all(|name| std::env::var_os(name).is_some()) && !launch::is_isolated() {
        return launch::filter_in_isolation();
    }
    let (nodes, turns) = (options.nodes(1000), options.scaled(8).max(2));
    println!(
        "Median time over {nodes} node names, from {} calls, or {} for a peer. Every card is as full for the peers as \
         for the gateway. HAMi's filter also chooses a node and writes that to the pod.\n",
        turns * CALLS_PER_TURN,
        turns * PEER_CALLS_PER_TURN,
    );
    let has_hami = report::has("HAMi", &[CONTROL_PLANE, HAMI]);
    let has_aliyun = report::has("Aliyun gpushare", &[CONTROL_PLANE, ALIYUN]);
    let mut fleet = Fleet::new(nodes, options.fills()[0]);
    let plane = if has_hami || has_aliyun { Some(peer_cluster(fleet).await) } else { None };
    let echo = Baseline::start().await;
    let table = Table::new(&[
        "Cluster",
        "Request",
        "Gateway",
        "Echo",
        "Gateway / echo",
        "HAMi",
        "HAMi / gateway",
        "Aliyun",
        "Aliyun / gateway",
    ]);
    for fill in options.fills() {
        let before = std::mem::replace(&mut fleet, Fleet::new(nodes, fill));
        let (mut hami, mut aliyun) = (None, None);
        if let Some(plane) = &plane {
            replace_residents(&plane.api, before, fleet, peers::residents).await;
            hami = if has_hami { Some((Peer::hami(plane, "binpack").await, plane)) } else { None };
            aliyun = if has_aliyun { Some(synced_aliyun(plane, fleet).await) } else { None };
        }
        let gateway = FedGateway::start(fleet, json!({})).await;
        for demand in PLAIN {
            let hami_side = match &hami {
                Some((hami, plane)) => Some(peer_side(hami, hami_call(hami, plane, demand, fleet).await)),
                None => None,
            };
            let aliyun_side = aliyun.as_ref().and_then(|aliyun| Some(peer_side(aliyun, aliyun_call(demand, fleet)?)));
            let present = [hami_side.is_some(), aliyun_side.is_some()];
            let own = [
                (gateway.address, requests::filter(demand, fleet)),
                (echo.address, kube_call("/echo", demand, fleet, passes_exactly(fleet.names()))),
            ];
            let own = own.map(|(address, call)| Side { address, calls: vec![call], calls_per_turn: CALLS_PER_TURN });
            usage::until_quiet().await;
            let timings = interleave(own.into_iter().chain(hami_side).chain(aliyun_side).collect(), turns);

            let (ours, echoed, mut theirs) = (timings[0].median(), timings[1].median(), timings[2..].iter());
            let against_echo = Target::AtMost(2.0).ratio(ours.div_duration_f64(echoed));
            let against_peers = present.map(|is_present| match is_present.then(|| theirs.next()).flatten() {
                Some(peer) => [time(peer.median()), Target::AtLeast(10.0).ratio(peer.median().div_duration_f64(ours))],
                None => ["-".into(), "-".into()],
            });
            let cells = [fill.to_string(), demand.name.into(), time(ours), time(echoed), against_echo];
            table.line(cells.into_iter().chain(against_peers.concat()));
            if let Some((_, plane)) = &hami {
                plane.api.delete(&pod_path("asker")).await;
            }
        }
    }
}

async fn peer_cluster(fleet: Fleet) -> ControlPlane {
    let plane = ControlPlane::start().await;
    create(&plane.api, fleet.hosts().map(|host| peers::node(&host))).await;
    create(&plane.api, fleet.hosts().flat_map(|host| peers::residents(&host))).await;
    plane
}

fn peer_side(peer: &Peer, call: Call) -> Side {
    Side { address: peer.address, calls: vec![call], calls_per_turn: PEER_CALLS_PER_TURN }
}

/// A peer listens before it has read the cluster, so this waits for an answer that `is_right`.
async fn synced(peer: &Peer, path: &str, body: &str, is_right: impl Fn(&[&str]) -> bool) {
    let caller = Caller::new(format!("http://{}", peer.address), None);
    let body = serde_json::from_str(body).expect("a JSON request");
    eventually("the peer has read the cluster", async || {
        let answer = caller.post(path, &body).await;
        if is_right(&survivors(&answer)) { Ok(()) } else { Err(format!("{:.600}", answer.to_string())) }
    })
    .await;
}

/// HAMi patches the pod, so it must exist. Each call replaces the reservation that the last one made.
async fn hami_call(hami: &Peer, plane: &ControlPlane, demand: Demand, fleet: Fleet) -> Call {
    let body = kube_body(&plane.api.create(peers::ask_hami(demand, pod("asker"))).await, fleet);
    let fitting = fleet.fitting(demand);
    let is_right = move |passed: &[&str]| matches!(passed, [node] if fitting.iter().any(|name| name == node));
    synced(hami, "/filter", &body, &is_right).await;
    Call::new("/filter", &body, move |answer| assert!(is_right(&survivors(answer)), "{:.600}", answer.to_string()))
}

fn aliyun_body(demand: Demand, fleet: Fleet) -> Option<String> {
    Some(kube_body(&peers::ask_aliyun(demand, pod("asker"))?.into(), fleet))
}

fn aliyun_call(demand: Demand, fleet: Fleet) -> Option<Call> {
    Some(Call::new(ALIYUN_FILTER, &aliyun_body(demand, fleet)?, passes_exactly(fleet.fitting(demand))))
}

async fn synced_aliyun(plane: &ControlPlane, fleet: Fleet) -> Peer {
    let (aliyun, body) = (Peer::aliyun(plane).await, aliyun_body(BY_RATIO, fleet).expect("a share of one card"));
    synced(&aliyun, ALIYUN_FILTER, &body, |passed| passed == fleet.fitting(BY_RATIO)).await;
    aliyun
}
