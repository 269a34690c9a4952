//! What the measured pods ask for, the calls made about them, and the checks on the answers.

use std::collections::BTreeSet;

use harness::prelude::*;

use crate::client::Call;
use crate::fleet::{Fleet, RECORDED, TEAM, gib};

/// The same share of each of some cards.
#[derive(Clone, Copy, PartialEq)]
pub struct Demand {
    pub name: &'static str,
    pub cards: u64,
    pub percent: u64,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Ratio,
    Bytes,
    CoreAndRatio,
    Shared,
    Whole,
    SamePcie,
    Reserved,
}

pub const BY_RATIO: Demand = Demand { name: "ratio", cards: 1, percent: 25, form: Form::Ratio };
pub const BY_BYTES: Demand = Demand { name: "bytes", cards: 1, percent: 10, form: Form::Bytes };
const WITH_CORE: Demand = Demand { name: "core and ratio", cards: 1, percent: 30, form: Form::CoreAndRatio };
const MULTI_CARD: Demand = Demand { name: "shares of two cards", cards: 2, percent: 25, form: Form::Shared };
const WHOLE: Demand = Demand { name: "whole card", cards: 1, percent: 100, form: Form::Whole };
pub const JOINT: Demand = Demand { name: "joint", cards: 2, percent: 100, form: Form::SamePcie };
pub const RESERVED: Demand = Demand { name: "reserved", cards: 1, percent: 25, form: Form::Reserved };

pub const PLAIN: [Demand; 5] = [BY_RATIO, BY_BYTES, WITH_CORE, MULTI_CARD, WHOLE];
/// The proportions of a burst.
pub const MIX: [Demand; 10] =
    [BY_RATIO, BY_BYTES, WITH_CORE, MULTI_CARD, WHOLE, BY_RATIO, BY_BYTES, WITH_CORE, BY_RATIO, BY_BYTES];

impl Demand {
    /// In percent of a card.
    pub fn total(self) -> u64 {
        self.cards * self.percent
    }

    pub fn has_core(self) -> bool {
        !matches!(self.form, Form::Ratio | Form::Bytes)
    }

    pub fn needs_reservation(self) -> bool {
        self.form == Form::Reserved
    }

    pub fn ask(self, pod: Pod) -> Pod {
        let core_and_ratio = |pod: Pod| pod.asks(CORE, self.total()).asks(RATIO, self.total());
        match self.form {
            Form::Ratio => pod.asks(RATIO, self.total()),
            Form::Bytes => pod.gib(gib(self.total())),
            Form::CoreAndRatio => core_and_ratio(pod),
            Form::Shared => core_and_ratio(pod).asks(SHARED, self.cards),
            Form::Whole => pod.asks(NVIDIA, self.cards),
            Form::SamePcie => {
                let joint = json!({"deviceTypes": ["gpu", "rdma"], "requiredScope": "SamePCIe"});
                pod.asks(NVIDIA, self.cards).vf().annotated("scheduling.koordinator.sh/device-joint-allocate", joint)
            }
            Form::Reserved => {
                let affinity = json!({"reservationSelector": {TEAM.0: TEAM.1}});
                let owner = core_and_ratio(pod).labelled(TEAM.0, TEAM.1);
                owner.annotated("scheduling.koordinator.sh/reservation-affinity", affinity)
            }
        }
    }

    /// A pending pod as a scheduler sends it, with all that the API server adds.
    pub fn pending_pod(self) -> Value {
        let mut recorded = RECORDED["task"]["Pod"].clone();
        recorded["metadata"]["annotations"] = json!({});
        recorded["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1", "memory": "1Gi"}});
        self.ask(pod("").with(recorded)).into()
    }
}

pub fn kube_body(pod: &Value, fleet: Fleet) -> String {
    json!({"Pod": pod, "Nodes": null, "NodeNames": fleet.names()}).to_string()
}

/// A kube-scheduler call about every node, each time for a pod that the server has not seen.
pub fn kube_call(path: &str, demand: Demand, fleet: Fleet, check: impl Fn(&Value) + 'static) -> Call {
    let pod = demand.pending_pod();
    Call::new(path, &kube_body(&pod, fleet), check).renewing(text(&pod["metadata"]["uid"]))
}

pub fn filter(demand: Demand, fleet: Fleet) -> Call {
    kube_call("/kube/filter", demand, fleet, passes_exactly(fleet.fitting(demand)))
}

/// Always for the same UID. The gateway expects each pod on its best node, so new pods would fill the cluster.
pub fn prioritize(demand: Demand, fleet: Fleet) -> Call {
    let fitting = BTreeSet::from_iter(fleet.fitting(demand));
    Call::new("/kube/prioritize", &kube_body(&demand.pending_pod(), fleet), move |answer| {
        assert_eq!(items(answer).len(), fleet.nodes, "every node has a score");
        let best: Vec<_> = items(answer).iter().filter(|entry| entry["Score"] == 10).collect();
        let have_room = best.iter().all(|entry| fitting.contains(text(&entry["Host"])));
        assert!(!best.is_empty() && have_room, "the best nodes for {} must have room", demand.name);
    })
}

pub fn survivors(answer: &Value) -> Vec<&str> {
    items(&answer["NodeNames"]).iter().map(text).collect()
}

/// A check on a filter's answer.
pub fn passes_exactly(expected: Vec<String>) -> impl Fn(&Value) {
    assert!(!expected.is_empty(), "a refusal of every node is no test of speed");
    move |answer| {
        let passed = survivors(answer);
        assert!(
            passed == expected,
            "{} nodes passed, not {}: {:.600}",
            passed.len(),
            expected.len(),
            answer.to_string()
        );
    }
}

/// The recorded NodeInfo, with its ten pods, under another name.
pub fn node_info(node: &str) -> String {
    RECORDED["node"].to_string().replace("node-10", node)
}

/// The recorded TaskInfo, for a pod of this demand.
pub fn task_info(demand: Demand) -> Value {
    let mut task = RECORDED["task"].clone();
    task["Pod"] = demand.pending_pod();
    task
}
