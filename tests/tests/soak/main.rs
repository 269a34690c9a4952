//! Pods come and go under both schedulers while the gateway, its Lease, its connections, the API server and a
//! remote fail in turn, and a tenant keeps hostile pods pending.
//!
//! `SOAK_PODS` sets the number of pod lifetimes. With `VOLCANO_BIN` the real Volcano runs; otherwise it is played.

mod hostile_tenant;
mod played_volcano;
mod workload;

use crate::played_volcano::NODE_COUNT;
use harness::cluster::volcano_settings;
use harness::control_plane::ControlPlane;
use harness::link::Link;
use harness::mock::Mock;
use harness::prelude::*;
use harness::replicas::Replicas;
use harness::schedulers::Volcano;
use workload::Workload;

const CARDS: u64 = 4;
const NICS: u64 = 2;
const VFS: u64 = 4;

const SHORT_RUN: usize = 540;
/// Longer runs repeat the faults, once for each so many pods.
const PODS_PER_ROUND: usize = 2500;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    PauseLeader,
    RestartApiServer,
    HangRemote,
    StopLeader,
    DeleteLease,
    DeleteLeaseAndRestartStandby,
    FreezeOpenConnections,
    FreezeLeader,
}

const FAULTS: [Fault; 9] = [
    Fault::KillLeader,
    Fault::PauseLeader,
    Fault::RestartApiServer,
    Fault::HangRemote,
    Fault::StopLeader,
    Fault::DeleteLease,
    Fault::DeleteLeaseAndRestartStandby,
    Fault::FreezeOpenConnections,
    Fault::FreezeLeader,
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn faults_never_overcommit_a_device_or_leak_one() {
    let total = std::env::var("SOAK_PODS").map_or(SHORT_RUN, |count| count.parse().expect("SOAK_PODS is a number"));
    let fleet = machines(NODE_COUNT, CARDS).map(|machine| machine.nics(NICS, VFS).offers(FPGA, 100));
    let mut cluster = Cluster::start(fleet).await;
    let (api, remote) = (cluster.api.clone(), cluster.mock().await);
    let settings = hosted_and([remote.kube_entry(FPGA, json!({"httpTimeout": "2s"}))]);
    let hostile = hostile_tenant::Tenant::move_in(cluster.plane.api_as(User::Tenant)).await;
    let mut replicas = Replicas::start(&cluster, settings, false).await;

    let (url, first) = (replicas.service.http.url(), &replicas.gateways[0]);
    let _kube_scheduler = cluster.kube_scheduler_calling(&url, first).await;
    let workload = Workload::new(&api);
    let mut played = tokio::task::JoinSet::new();
    let _volcano = if std::env::var_os(Volcano::Newest.variable()).is_some() {
        Some(Volcano::Newest.start(&cluster.plane, &volcano_settings(Volcano::Newest, &url, first).await))
    } else {
        played.spawn(played_volcano::run(cluster.plane.api_as(User::Scheduler), replicas.caller()));
        None
    };

    let (start, faults) = (Instant::now(), FAULTS.repeat(total.div_ceil(PODS_PER_ROUND)));
    let batch = total.div_ceil(faults.len());
    for fault in faults {
        let under_way = workload.lifetimes() + batch / 5;
        let strike = async {
            within(workload::PATIENCE, "the batch is under way", async || workload.lifetimes() >= under_way).await;
            inject(fault, &mut cluster.plane, &mut replicas, &remote).await;
        };
        hostile.submit_more().await;
        tokio::join!(workload.run(batch), strike);
        cluster.checker.assert_clean().await;
        println!("{:>5.0?} {:>6} pods bound and ended, through {fault:?}", start.elapsed(), workload.lifetimes());
    }

    for gateway in &replicas.gateways {
        println!("a replica's peak memory since its last start: {} MiB", gateway.process.peak_mib());
    }
    hostile.move_out().await;

    // Anything leaked would leave one of these without its card or its VF.
    let cards = (0..NODE_COUNT as u64 * CARDS).map(|index| pod(format!("card-{index}")).asks(NVIDIA, 1));
    let vfs = (0..NODE_COUNT as u64 * NICS * VFS).map(|index| pod(format!("vf-{index}")).vf());
    api.create_all(cards.chain(vfs)).await;
    api.all_bound().await;
    cluster.checker.assert_clean().await;
}

async fn inject(fault: Fault, plane: &mut ControlPlane, replicas: &mut Replicas, remote: &Mock) {
    let leader = replicas.leader().await;
    match fault {
        Fault::KillLeader => replicas.gateways[leader].restart().await,
        Fault::StopLeader => {
            replicas.gateways[leader].stop().await;
            replicas.gateways[leader].restart().await;
        }
        Fault::PauseLeader => {
            replicas.gateways[leader].process.pause();
            eventually("the standby leads", async || replicas.leader().await != leader).await;
            pace::fault_lasts(A_WHILE).await;
            replicas.gateways[leader].process.resume();
        }
        Fault::DeleteLease => plane.api.delete(LEASE).await,
        Fault::DeleteLeaseAndRestartStandby => {
            // The leader is deaf for the moment, so the newcomer is the first to notice.
            replicas.gateways[1 - leader].process.kill();
            replicas.links[leader].freeze();
            plane.api.delete(LEASE).await;
            replicas.links[leader].thaw();
            replicas.gateways[1 - leader].restart().await;
        }
        Fault::FreezeOpenConnections => {
            replicas.links.iter().for_each(Link::freeze);
            replicas.links.iter().for_each(Link::thaw);
            pace::fault_lasts(A_WHILE * 2).await;
        }
        Fault::FreezeLeader => {
            replicas.links[leader].freeze();
            eventually("the standby leads", async || replicas.leader().await != leader).await;
            replicas.gateways[leader].caller.get("/readyz").await.unwrap_err();
            replicas.links[leader].thaw();
        }
        Fault::RestartApiServer => plane.restart_apiserver().await,
        Fault::HangRemote => {
            for (verb, behaviour) in
                [("bind", Behaviour::ActThenHang), ("bind", Behaviour::Hang), ("filter", Behaviour::Hang)]
            {
                remote.set(verb, behaviour);
                // The batch may have no pod left for the remote, and a hang that nobody meets proves nothing.
                let calls = remote.calls(verb).len();
                let create = async || plane.api.try_create(pod("caught").gib(1).asks(FPGA, 1)).await;
                eventually("a pod for the remote is created", create).await;
                eventually("a call hangs", async || remote.calls(verb).len() > calls).await;
                pace::fault_lasts(A_WHILE).await;
                remote.set(verb, Behaviour::Accept);
                plane.api.delete(&pod_path("caught")).await;
            }
        }
    }
    replicas.both_serving().await;
    replicas.gateways.iter_mut().for_each(|gateway| gateway.process.assert_running());
}
