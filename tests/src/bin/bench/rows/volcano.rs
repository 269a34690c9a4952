//! Bursts under stock Volcano: with no extender, with its built-in vGPU plugin, and with the gateway as it ships.

use std::collections::{BTreeMap, BTreeSet};

use harness::cluster::volcano_settings;
use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{Volcano, after_sessions};
use harness::yaml::from_yaml;

use crate::baseline::Baseline;
use crate::burst::{Outcome, PATIENT, Workload};
use crate::demand::{A_FIFTH, Demand, OVER_HALF};
use crate::fleet::{Fill, Fleet, LICENSE};
use crate::options::Options;
use crate::report::Table;
use crate::stage::{self, Stage};
use crate::vgpu;

/// Against the built-in plugin, the larger target holds from this many nodes.
const LARGE: usize = 1500;
const SESSION_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Alone,
    BuiltIn,
    Gateway,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Case {
    Plain,
    Volumes,
    AntiAffinity,
    /// So many pods wait for more than any card has free, though each node's totals have room.
    Backlog(usize),
    Gangs,
    Remote,
}

const CASES: [Case; 7] =
    [Case::Plain, Case::Volumes, Case::AntiAffinity, Case::Backlog(50), Case::Backlog(500), Case::Gangs, Case::Remote];

pub async fn run(options: &Options) {
    println!(
        "Nodes have four cards, each half used by a running pod, and each new pod asks for a fifth of one. A side that \
         has no such case is compared by its plain figure.\n"
    );
    let is_chosen = |case: &Case| options.cases.is_empty() || options.cases.iter().any(|it| case.name().contains(it));
    let cases: Vec<Case> = CASES.into_iter().filter(is_chosen).collect();
    for &nodes in &options.nodes {
        let fleet = Fleet {
            pods_per_node: 4,
            pod_per_card: true,
            has_vgpu: true,
            ..Fleet::new(options.nodes(nodes), Fill::Shared)
        };
        let pods = options.scaled(options.pods.unwrap_or(if nodes < LARGE { 300 } else { 600 }));
        println!("### {pods} pods on {} nodes\n", fleet.nodes);
        let medians = measure(options, &Stage::start(fleet).await, &cases, pods).await;
        let table = Table::new(&["Case", "No extender", "Built-in", "Gateway", "Against the built-in", "Against none"]);
        for &case in &cases {
            let [alone, built_in, ours] =
                [Side::Alone, Side::BuiltIn, Side::Gateway].map(|it| &medians[&(it, it.nearest(case))]);
            let rates = [alone, built_in, ours].map(|outcome| format!("{:.1}", outcome.rate()));
            let ratios = [ours.against(built_in, if nodes < LARGE { 1.3 } else { 3.5 }), ours.against(alone, 0.9)];
            table.line([case.name()].into_iter().chain(rates).chain(ratios));
        }
    }
}

/// Each side in turn runs all of its cases, once in each round.
async fn measure(options: &Options, stage: &Stage, cases: &[Case], pods: usize) -> BTreeMap<(Side, Case), Outcome> {
    let claims = (0..pods).map(|index| format!("job-{index}-0")).chain(["warm-up-0".into()]);
    stage::create(&stage.plane.api, claims.flat_map(|claim| bound_volume(&claim, None))).await;
    let (remote, table, mut rounds) = (Baseline::start().await, Outcome::table(), BTreeMap::<_, Vec<_>>::new());
    for (round, side) in
        (0..options.rounds).flat_map(|round| [Side::Alone, Side::BuiltIn, Side::Gateway].map(|it| (round, it)))
    {
        // Otherwise every burst would begin just after a session, and be timed by whether it fits into one pause.
        let delay = SESSION_PAUSE * u32::from(round) / u32::from(options.rounds);
        let (mut volcano, gateway) = side.start(stage, &remote).await;
        for case in BTreeSet::from_iter(cases.iter().map(|case| side.nearest(*case))) {
            let workload = case.workload(side, pods, delay);
            if let Case::Backlog(pods) = case {
                Workload { pods: options.scaled(pods), mix: &[OVER_HALF], ..workload }
                    .submit(&stage.plane.api, stage.fleet)
                    .await;
                // It has reported on each of them once.
                let has_settled = after_sessions(&volcano, 1);
                within(PATIENT * 2, "Volcano has settled", async move || has_settled()).await;
            }
            let outcome = workload.run(stage, &mut volcano, gateway.as_ref()).await;
            rounds.entry((side, case)).or_default().push(outcome.shown(&table, case.name(), side.name()));
        }
        drop(volcano);
        if let Some(gateway) = gateway {
            stage.dismiss(gateway).await;
        }
    }
    rounds.into_iter().map(|(key, rounds)| (key, Outcome::median(rounds))).collect()
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Alone => "none",
            Self::BuiltIn => "built-in",
            Self::Gateway => "gateway",
        }
    }

    /// Without a knowledge of cards there is no backlog, and the built-in plugin knows no NICs.
    fn nearest(self, case: Case) -> Case {
        match (self, case) {
            (Self::Alone, Case::Backlog(_) | Case::Remote) | (Self::BuiltIn, Case::Gangs | Case::Remote) => Case::Plain,
            _ => case,
        }
    }

    /// The other sides have the settings that the gateway prints, with only the extender plugin changed.
    async fn start(self, stage: &Stage, remote: &Baseline) -> (Process, Option<Gateway>) {
        if self == Self::Gateway {
            let remote = json!({
                "urlPrefix": format!("http://{}/judge", remote.address), "protocol": "kube", "nodeCacheCapable": true,
                "filterVerb": "filter", "prioritizeVerb": "prioritize", "managedResources": [LICENSE],
            });
            let gateway = stage.gateway(hosted_and([remote])).await;
            let printed = volcano_settings(Volcano::Newest, &gateway.caller.url, &gateway).await;
            return (Volcano::Newest.start(&stage.plane, &printed), Some(gateway));
        }
        let config = stage.plane.write_new("gateway.yaml", r#"{"admission": {"url": "https://127.0.0.1:9443"}}"#);
        let (config, version) = (config.to_string_lossy(), Volcano::Newest.version());
        let print =
            ["print", "volcano", "--url=http://127.0.0.1:8888", "--volcano-version", version, "--config", &config];
        let mut settings = from_yaml(&harness::gateway::run(&print).await);
        let tiers = settings["tiers"].as_array_mut().expect("tiers").iter_mut();
        let mut tiers: Vec<_> = tiers.map(|tier| tier["plugins"].as_array_mut().expect("a tier of plugins")).collect();
        tiers.iter_mut().for_each(|plugins| plugins.retain(|plugin| plugin["name"] != "extender"));
        tiers.pop().expect("a last tier").extend((self == Self::BuiltIn).then(vgpu::plugin));
        (Volcano::Newest.start(&stage.plane, &settings.to_string()), None)
    }
}

impl Case {
    fn name(self) -> String {
        match self {
            Self::Plain => "plain".into(),
            Self::Volumes => "volumes".into(),
            Self::AntiAffinity => "preferred anti-affinity".into(),
            Self::Backlog(pods) => format!("backlog of {pods} pods"),
            Self::Gangs => "RDMA gangs of 8".into(),
            Self::Remote => "remote".into(),
        }
    }

    fn workload(self, side: Side, pods: usize, delay: Duration) -> Workload {
        let shape: Shape = match self {
            Self::Plain | Self::Backlog(_) => |pod| pod,
            Self::Volumes => |pod| pod.clone().mounts(pod.name()),
            Self::AntiAffinity => |pod| pod.relates_to_its_app("web", "podAntiAffinity", HOSTNAME, false),
            Self::Gangs => Pod::vf,
            Self::Remote => |pod| pod.asks(LICENSE, 1),
        };
        Workload {
            pods,
            group: Some(if self == Self::Gangs { 8 } else { 1 }),
            mix: &[A_FIFTH],
            ask: if side == Side::BuiltIn { vgpu::ask } else { Demand::ask },
            shape,
            delay,
            window: PATIENT,
        }
    }
}
