//! Who is evicted under the printed settings, compared with the config that Volcano ships.
//! Volcano's own CRDs and controllers run, and its scheduler places every pod.

use harness::cluster::volcano_settings;
use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{A_FEW_SESSIONS, Volcano, after_sessions, shipped_volcano_settings};
use harness::wait::DEADLINE;
use harness::yaml::from_yaml;

use crate::installation::{Installation, open_queue};

const GROUPS: &str = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";

/// Its name, its pods, its `minMember`, and its priority class.
type Job = (&'static str, usize, usize, &'static str);

struct Case {
    what: &'static str,
    /// They fill the node's four places, in the queue `first`. A job named `within-share` is in `third`,
    /// and one named `tiny` takes no place.
    running: &'static [Job],
    /// The priority class and the queue of a job of one pod.
    newcomer: (&'static str, &'static str),
    /// The jobs of which one pod may go. Empty if none does.
    victim: &'static [&'static str],
}

const CASES: [Case; 7] = [
    Case {
        what: "a higher priority is not evicted where the lower ones free too little",
        running: &[("tiny", 1, 1, "low"), ("elastic", 4, 1, "high")],
        newcomer: ("middle", "first"),
        victim: &[],
    },
    Case {
        what: "nor is an equal one",
        running: &[("a", 1, 1, "middle"), ("elastic", 3, 1, "middle")],
        newcomer: ("middle", "first"),
        victim: &[],
    },
    Case {
        what: "a one-pod job of lower priority is preempted",
        running: &[("lower", 1, 1, "low"), ("equal", 1, 1, "middle"), ("elastic", 2, 1, "high")],
        newcomer: ("middle", "first"),
        victim: &["lower"],
    },
    Case {
        what: "a one-pod job is reclaimed",
        running: &[("a", 1, 1, "low"), ("b", 1, 1, "low"), ("c", 1, 1, "low"), ("d", 1, 1, "low")],
        newcomer: ("low", "second"),
        victim: &["a", "b", "c", "d"],
    },
    Case {
        what: "reclaim passes over a low pod of a queue within its share",
        running: &[("within-share", 1, 1, "low"), ("a", 1, 1, "high"), ("b", 1, 1, "high"), ("c", 1, 1, "high")],
        newcomer: ("low", "second"),
        victim: &["a", "b", "c"],
    },
    Case {
        what: "reclaim spares a gang at its minimum while another has pods to spare",
        running: &[("tight", 2, 2, "low"), ("elastic", 2, 1, "high")],
        newcomer: ("low", "second"),
        victim: &["elastic"],
    },
    Case {
        what: "a critical pod is not preempted",
        running: &[("critical", 4, 1, "system-cluster-critical")],
        newcomer: ("system-node-critical", "first"),
        victim: &[],
    },
];

async fn evictions_match_the_shipped_config(volcano: Volcano) {
    let Installation { cluster, controllers: _controllers } =
        Installation::start([machine("node-0", 4).offers("cpu", "8100m")]).await;
    cluster
        .api
        .create_all([priority_class("low", 10), priority_class("middle", 100), priority_class("high", 1000)])
        .await;
    for name in ["first", "second", "third"] {
        open_queue(&cluster, name, json!({})).await;
    }
    let gateway = cluster.gateway(json!({})).await;
    let printed = from_yaml(&volcano_settings(volcano, &gateway.caller.url, &gateway).await);

    let (cpu, card): (Shape, Shape) = (|pod| pod.asks("cpu", 2), |pod| pod.asks(GPU, 100));
    let sides = [
        ("shipped, CPU", shipped_volcano_settings(), cpu),
        ("printed, CPU", printed.clone(), cpu),
        ("printed, GPU", printed, card),
    ];
    let mut wrong = Vec::new();
    // That build looks for victims only on nodes that pass the predicate as they are.
    for (side, mut settings, shape) in sides.into_iter().take(if volcano == Volcano::Pr2683 { 2 } else { 3 }) {
        settings["actions"] = "enqueue, allocate, preempt, reclaim, backfill".into();
        let scheduler = volcano.start(&cluster.plane, &settings.to_string());
        for case in &CASES {
            let evicted = case.play(&cluster, &scheduler, shape).await;
            let is_right =
                evicted.len() == case.victim.len().min(1) && evicted.iter().all(|job| case.victim.contains(&&**job));
            wrong.extend((!is_right).then(|| format!("{side}: {}: evicted {evicted:?}", case.what)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    cluster.checker.assert_clean().await;
}

impl Case {
    /// The job of each evicted pod.
    async fn play(&self, cluster: &Cluster, scheduler: &Process, shape: Shape) -> Vec<String> {
        let api = &cluster.api;
        let submit = async |(name, pods, min_member, class): Job, queue: &str| {
            let mut objects = gang(name, pods, |pod| if name == "tiny" { pod } else { shape(pod) }.priority(class));
            merge(
                &mut objects[0]["spec"],
                json!({"minMember": min_member, "queue": queue, "priorityClassName": class}),
            );
            for object in objects {
                api.create(object).await;
            }
        };
        for job in self.running {
            submit(*job, if job.0 == "within-share" { "third" } else { "first" }).await;
        }
        for pod in api.all_bound().await {
            api.set_phase(name(&pod), "Running").await;
        }
        submit(("newcomer", 1, 1, self.newcomer.0), self.newcomer.1).await;
        api.ungated("newcomer-0").await;

        // With no kubelet, an evicted pod stays, terminating.
        let evicted = async || {
            let pods = api.list(PODS).await.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
            Vec::from_iter(pods.map(|pod| name(&pod).rsplit_once('-').unwrap().0.to_owned()))
        };
        let [has_looked, has_given_up] = [1, 8].map(|times| after_sessions(scheduler, times * A_FEW_SESSIONS));
        within(DEADLINE * 2, "Volcano has had its say", async || {
            has_given_up() || has_looked() && (self.victim.is_empty() || !evicted().await.is_empty())
        })
        .await;
        let evicted = evicted().await;
        api.delete(PODS).await;
        api.delete(GROUPS).await;
        evicted
    }
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, VOLCANO_SOURCE, VOLCANO_CONTROLLERS_BIN and VOLCANO_BIN"]
async fn under_the_newest_release() {
    evictions_match_the_shipped_config(Volcano::Newest).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, VOLCANO_SOURCE, VOLCANO_CONTROLLERS_BIN and VOLCANO_1_13_BIN"]
async fn under_the_first_release_that_calls_no_predicate() {
    evictions_match_the_shipped_config(Volcano::FirstVerifying).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, VOLCANO_SOURCE, VOLCANO_CONTROLLERS_BIN and VOLCANO_OLD_BIN"]
async fn under_an_old_release() {
    evictions_match_the_shipped_config(Volcano::Old).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, VOLCANO_SOURCE, VOLCANO_CONTROLLERS_BIN and VOLCANO_PR2683_BIN"]
async fn under_pr2683() {
    evictions_match_the_shipped_config(Volcano::Pr2683).await;
}
