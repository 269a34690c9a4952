//! The cluster under test, as a model from which come both its objects and the right answers.
//!
//! Nodes have four NICs, and most have eight cards. Nodes and pods are as large as those in a recorded Volcano request.

use std::fmt;

use harness::prelude::*;

use crate::cards::{CARD_GIB, CARDS, Holding, gib};
use crate::demand::{Demand, TEAM};
use crate::hami;
use crate::recorded::RECORDED;
use crate::vgpu;

/// A resource for a remote extender to manage.
pub const LICENSE: &str = "example.com/license";

/// Node `n` has the same layout as node `n + LAYOUTS`.
pub const LAYOUTS: usize = 20;
/// The card that a Reservation holds in place of a pod.
const RESERVED_CARD: usize = 6;

/// The percent left free on the last two cards of the first nodes of a full cluster. Other nodes have nothing free.
const GAPS: [[u64; 2]; 11] =
    [[100, 100], [0, 100], [50, 50], [50, 50], [0, 50], [0, 50], [0, 75], [25, 25], [0, 25], [0, 25], [0, 25]];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Fill {
    /// Half of all GPU capacity is in use
    Half,
    /// 95% of it is
    Full,
    /// Nodes have four cards, and half of each is
    #[value(skip)]
    Shared,
}

impl fmt::Display for Fill {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Half => "half-empty",
            Self::Full => "95% full",
            Self::Shared => "every card half used",
        })
    }
}

#[derive(Clone, Copy)]
pub struct Fleet {
    pub nodes: usize,
    pub fill: Fill,
    pub pods_per_node: usize,
    /// Otherwise one pod holds all of a node's first six cards that are in use.
    pub pod_per_card: bool,
    pub has_reservations: bool,
    /// Its objects also describe the cards to Volcano's vGPU plugin, and otherwise to HAMi.
    pub has_vgpu: bool,
}

/// One node of a fleet.
pub struct Host {
    fleet: Fleet,
    /// Five digits, which are all that tells two nodes of one layout apart.
    pub id: String,
    /// The percent of each card that is taken.
    pub used: [u64; CARDS],
    has_reservation: bool,
}

impl Fleet {
    pub fn new(nodes: usize, fill: Fill) -> Self {
        Self { nodes, fill, pods_per_node: 4, pod_per_card: false, has_reservations: false, has_vgpu: false }
    }

    pub fn host(self, index: usize) -> Host {
        let layout = index % LAYOUTS;
        let (whole, shares) = match self.fill {
            Fill::Shared => (0, [0, 0]),
            Fill::Half => ([0, 2, 3, 4, 6][layout % 5], [[25, 75], [50, 50], [75, 25], [100, 0]][layout % 4]),
            Fill::Full => (6, GAPS.get(layout).unwrap_or(&[0, 0]).map(|free| 100 - free)),
        };
        let mut used = [0; CARDS];
        used[..whole].fill(100);
        used[CARDS - 2..].copy_from_slice(&shares);
        if self.fill == Fill::Shared {
            used[..self.cards()].fill(50);
        }
        let has_reservation = self.has_reservations && layout.is_multiple_of(2) && used[RESERVED_CARD] > 0;
        Host { fleet: self, id: format!("{index:05}"), used, has_reservation }
    }

    pub fn cards(self) -> usize {
        if self.fill == Fill::Shared { CARDS / 2 } else { CARDS }
    }

    pub fn hosts(self) -> impl Iterator<Item = Host> {
        (0..self.nodes).map(move |index| self.host(index))
    }

    pub fn names(self) -> Vec<String> {
        self.hosts().map(|host| host.name()).collect()
    }

    /// The names of the nodes with room for `demand`, in order.
    pub fn fitting(self, demand: Demand) -> Vec<String> {
        self.hosts().filter(|host| host.fits(demand)).map(|host| host.name()).collect()
    }

    /// In percent of a card.
    pub fn free(self) -> u64 {
        self.hosts().flat_map(|host| host.used.into_iter().take(self.cards())).map(|used| 100 - used).sum()
    }
}

impl Host {
    pub fn name(&self) -> String {
        format!("node-{}", self.id)
    }

    fn fits(&self, demand: Demand) -> bool {
        if demand.needs_reservation() {
            return self.has_reservation && demand.percent <= self.used[RESERVED_CARD];
        }
        self.used.iter().filter(|&used| used + demand.percent <= 100).count() as u64 >= demand.cards
    }

    pub fn machine(&self) -> Machine {
        let recorded = &RECORDED["node"]["Node"];
        let mut node = json!({"metadata": self.metadata(recorded, self.name(), 0), "status": recorded["status"]});
        node["metadata"]["labels"]["kubernetes.io/hostname"] = self.name().into();
        let machine = machine(self.name(), self.fleet.cards() as u64).card_gib(CARD_GIB).nics(4, 8).with(node);
        if self.fleet.has_vgpu {
            vgpu::registered(machine, &self.id, self.fleet.cards()).offers(LICENSE, 100)
        } else {
            machine.with(hami::node(&self.id))
        }
    }

    pub fn holdings(&self) -> Vec<Holding> {
        let is_a_pods = |&minor: &usize| self.used[minor] > 0 && !(self.has_reservation && minor == RESERVED_CARD);
        let (merged, single): (Vec<_>, Vec<_>) =
            (0..CARDS).rev().filter(is_a_pods).partition(|&minor| !self.fleet.pod_per_card && minor < CARDS - 2);
        let groups = single.into_iter().map(|minor| vec![minor]).chain(Some(merged).filter(|all| !all.is_empty()));
        groups.map(|minors| Holding { percent: self.used[minors[0]], minors }).collect()
    }

    /// Its running pods, of which the first hold its cards.
    pub fn residents(&self) -> Vec<Value> {
        let (recorded, holdings) = (&RECORDED["node"]["Tasks"]["default/web-10-2"]["Pod"], self.holdings());
        assert!(holdings.len() <= self.fleet.pods_per_node, "too few pods to hold the cards");
        let resident = |slot: usize| {
            let name = format!("web-{}-{slot}", self.id);
            let metadata = self.metadata(recorded, name.clone(), slot + 1);
            let copy = json!({"metadata": metadata, "spec": recorded["spec"], "status": recorded["status"]});
            let pod = pod(name).with(copy).on(&self.name());
            match holdings.get(slot) {
                Some(holding) if self.fleet.has_vgpu => {
                    vgpu::placed(self.allocated(pod, holding), &self.id, holding).into()
                }
                Some(holding) => self.allocated(pod, holding).with(hami::pod(&self.name(), &self.id, holding)).into(),
                None => pod.into(),
            }
        };
        (0..self.fleet.pods_per_node).map(resident).collect()
    }

    /// Already placed, and available to the pods labelled [`TEAM`].
    pub fn reservation(&self) -> Option<Value> {
        let holding = Holding { minors: vec![RESERVED_CARD], percent: self.used[RESERVED_CARD] };
        let template = self.has_reservation.then(|| self.allocated(pod("template"), &holding))?;
        let mut reservation = reservation(TEAM.1, template.clone());
        let mut held = Value::from(template);
        held["metadata"] = json!({"labels": {TEAM.0: TEAM.1}, "annotations": held["metadata"]["annotations"]});
        let allocatable = &held["spec"]["containers"][0]["resources"]["requests"];
        let placed = json!({
            "metadata": self.metadata(&held, format!("team-{}", self.id), 999), "spec": {"ttl": "0s"},
            "status": {"phase": "Available", "nodeName": self.name(), "allocatable": allocatable},
        });
        merge(&mut reservation, placed);
        Some(reservation)
    }

    fn allocated(&self, pod: Pod, Holding { minors, percent }: &Holding) -> Pod {
        let memory = format!("{}Gi", gib(*percent));
        let resources = json!({CORE: percent.to_string(), RATIO: percent.to_string(), MEMORY: memory});
        let cards: Vec<_> = minors.iter().map(|minor| json!({"minor": minor, "resources": resources})).collect();
        let total = percent * minors.len() as u64;
        pod.asks(CORE, total).asks(RATIO, total).annotated(ALLOCATED, json!({"gpu": cards}))
    }

    /// The metadata of `object`, with an identity of its own.
    fn metadata(&self, object: &Value, name: String, serial: usize) -> Value {
        let uid = format!("b86a48cf-0571-4248-830e-{serial:07}{}", self.id);
        let mut metadata = object["metadata"].clone();
        merge(&mut metadata, json!({"name": name, "uid": uid, "resourceVersion": "1"}));
        metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fills_are_what_they_are_called() {
        let free_percent = |fill| Fleet::new(LAYOUTS, fill).free() as f64 / (LAYOUTS * CARDS) as f64;
        assert_eq!([Fill::Half, Fill::Full].map(free_percent), [50.0, 5.0]);
    }
}
