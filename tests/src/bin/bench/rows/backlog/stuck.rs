//! Pods, Reservations and gangs for which a 95% full fleet has no room. No node of it has three cards with any.

use harness::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::job::pending_pod;
use crate::cards::gib;
use crate::fake_api::{Kind, Store};
use crate::fleet::Fleet;

/// Starts the name of everything here.
const PREFIX: &str = "stuck-";
/// Stands for a pod's number in the text of its objects.
const ANY_NUMBER: &str = "@@@@@@@";
/// Pods are copies of each other but for their names and labels, in runs of this many.
const RUN: usize = 10;
/// One run in so many is kube-scheduler's.
const KUBE_EVERY: usize = 7;
/// A gang has a member for each node, and at this share of a card 85% of them fit.
const MEMBER_PERCENT: u64 = 30;
/// The one pod that can use [`Backlog::add_node_for_one_pod`]'s node.
pub const AWAITING_A_NODE: &str = "stuck-until-its-node-comes";
const LATE: &str = "late";

#[derive(Clone, Copy)]
pub struct Backlog {
    pub fleet: Fleet,
    pub pods: usize,
    pub reservations: usize,
    pub gangs: usize,
}

/// A pod of kube-scheduler's, and the one node that its selector allows, if it has one.
pub struct KubePod {
    pub json: String,
    pub only_node: Option<String>,
}

struct Sizes {
    random: StdRng,
    full_nodes: Vec<String>,
}

impl Backlog {
    /// Stores it all as it would be long after its creation: marked, released and not nominated.
    pub fn seed(self, store: &Store) -> Vec<KubePod> {
        let full_nodes = self.fleet.hosts().filter(|host| host.used.iter().all(|used| *used == 100));
        let mut sizes =
            Sizes { random: StdRng::seed_from_u64(1), full_nodes: full_nodes.map(|host| host.name()).collect() };
        self.seed_reservations(store, &mut sizes);
        self.seed_gangs(store);
        let toleration = json!({"spec": {"tolerations": [{"key": LATE, "operator": "Exists"}]}});
        let patient = pending_pod(AWAITING_A_NODE).asks(NVIDIA, 8).with(toleration).in_group(AWAITING_A_NODE);
        store.seed(Kind::PodGroup, AWAITING_A_NODE.into(), stored(pod_group(AWAITING_A_NODE, 1)));
        store.seed(Kind::Pod, AWAITING_A_NODE.into(), stored(patient));
        self.seed_pods(store, &mut sizes)
    }

    fn seed_pods(self, store: &Store, sizes: &mut Sizes) -> Vec<KubePod> {
        let name = format!("{PREFIX}pod-{ANY_NUMBER}");
        let (bare, group, mut of_kube) = (pending_pod(&name), stored(pod_group(&name, 1)), Vec::new());
        for run in 0..self.pods.div_ceil(RUN) {
            let is_kubes = run % KUBE_EVERY == 0;
            let (pod, only_node) = sizes.oversize(bare.clone(), is_kubes);
            let for_kube = json!({"spec": {"schedulerName": "default-scheduler"}});
            let text = stored(if is_kubes { pod.with(for_kube) } else { pod.in_group(&name) });
            for number in (run * RUN..self.pods).take(RUN) {
                let own = |text: &str| numbered(text, number);
                store.seed(Kind::Pod, own(&name), own(&text));
                match is_kubes {
                    true => of_kube.push(KubePod { json: own(&text), only_node: only_node.clone() }),
                    false => store.seed(Kind::PodGroup, own(&name), own(&group)),
                }
            }
        }
        of_kube
    }

    fn seed_reservations(self, store: &Store, sizes: &mut Sizes) {
        for number in 0..self.reservations {
            let name = format!("{PREFIX}reservation-{number}");
            let mut reservation = reservation(&name, sizes.oversize(pod("template"), false).0);
            reservation["spec"]["expires"] = "2999-01-01T00:00:00Z".into();
            store.seed(Kind::Reservation, name, stored(reservation));
        }
    }

    fn seed_gangs(self, store: &Store) {
        let (size, fitting) = (self.fleet.nodes, self.fitting_members());
        assert!(size / 2 < fitting && fitting < size, "{fitting} of a gang of {size} fit");
        for gang in (0..self.gangs).map(|number| format!("{PREFIX}gang-{number}")) {
            let name = format!("{gang}-{ANY_NUMBER}");
            let member = pending_pod(&name).asks(CORE, MEMBER_PERCENT).asks(RATIO, MEMBER_PERCENT);
            let member = stored(member.in_group(&gang));
            (0..size).for_each(|number| store.seed(Kind::Pod, numbered(&name, number), numbered(&member, number)));
            store.seed(Kind::PodGroup, gang.clone(), stored(pod_group(&gang, size)));
        }
    }

    pub fn fitting_members(self) -> usize {
        self.fleet.hosts().flat_map(|host| host.used).map(|used| ((100 - used) / MEMBER_PERCENT) as usize).sum()
    }

    /// Whether the gateway has told every Reservation that it has no room.
    pub fn is_refused(self, store: &Store) -> bool {
        let reservations = store.after(Kind::Reservation, "", usize::MAX);
        reservations.iter().filter(|(_, json)| json.contains("Unschedulable")).count() == self.reservations
    }

    /// Adds an empty node with a taint that only [`AWAITING_A_NODE`] tolerates. Returns its name, and when it came.
    pub fn add_node_for_one_pod(store: &Store) -> (&'static str, Instant) {
        let machine = machine(LATE, 8).with(json!({"spec": {"taints": [{"key": LATE, "effect": "NoSchedule"}]}}));
        store.create(Kind::Node, machine.node());
        (LATE, store.create(Kind::Device, machine.device()))
    }

    /// Not even for a moment. Nor may a pod be woken, as none has come to fit.
    pub fn assert_never_placed(store: &Store) {
        for object in [Kind::Pod, Kind::Reservation].into_iter().flat_map(|kind| store.history(kind)) {
            let nodes =
                [&object["spec"]["nodeName"], &object["status"]["nominatedNodeName"], &object["status"]["nodeName"]];
            let is_placed = nodes.iter().any(|node| !text(node).is_empty()) || annotation(&object, ALLOCATED).is_some();
            let is_woken = object["kind"] == "Pod" && annotation(&object, "extender-gateway.io/touched").is_some();
            assert!(!(name(&object).starts_with(PREFIX) && (is_placed || is_woken)), "it fits nowhere: {object}");
        }
    }
}

impl Sizes {
    /// Returns the node that the pod is pinned to, if it is. With `is_filtered`, the gateway's filter must be what
    /// refuses it, since kube-scheduler does not call about a pod that its own rules leave no node.
    fn oversize(&mut self, pod: Pod, is_filtered: bool) -> (Pod, Option<String>) {
        let random = &mut self.random;
        let (cards, percent) = (random.random_range(3..=8), 5 * random.random_range(2..20));
        let pod =
            pod.asks("cpu", random.random_range(1..=32)).asks("memory", format!("{}Gi", random.random_range(4..=256)));
        let selecting =
            |pod: Pod, label: &str, value: &str| pod.with(json!({"spec": {"nodeSelector": {label: value}}}));
        let pod = match random.random_range(0..if is_filtered { 8 } else { 10 }) {
            0..3 => pod.asks(NVIDIA, cards),
            3..5 => pod.asks(SHARED, cards).asks(CORE, cards * percent).asks(RATIO, cards * percent),
            5 => pod.asks(SHARED, cards).gib(cards * gib(percent)),
            6 => selecting(pod.asks(NVIDIA, cards).vf(), "topology.kubernetes.io/zone", "zone-a"),
            7 => {
                let node = &self.full_nodes[random.random_range(0..self.full_nodes.len())];
                return (selecting(pod.asks(RATIO, percent), "kubernetes.io/hostname", node), Some(node.clone()));
            }
            // These two have room on many cards.
            8 => selecting(pod.asks(RATIO, percent), "node.koordinator.sh/gpu-model", "B200"),
            _ => pod.gib(gib(percent)).asks("cpu", 128),
        };
        (pod, None)
    }
}

fn stored(object: impl Into<Value>) -> String {
    let mut object = object.into();
    let uid = format!("uid-{}-{}", text(&object["kind"]), name(&object));
    let metadata = json!({"uid": uid, "resourceVersion": "1", "creationTimestamp": "2025-01-01T00:00:00Z"});
    merge(&mut object["metadata"], metadata);
    object.to_string()
}

fn numbered(text: &str, number: usize) -> String {
    text.replace(ANY_NUMBER, &format!("{number:07}"))
}
