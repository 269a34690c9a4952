//! Choosing cards and NICs as one decision, so that traffic between them stays on a PCIe switch.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::preference::Preference;
use crate::model::{
    DeviceKind::{Gpu, Rdma},
    DeviceSet, Joint, Topology,
};

/// What `SamePCIe` asks of a set of cards: each of their switches has an eligible NIC,
/// and together those switches have as many as the pod wants.
#[derive(Clone, Copy)]
pub struct SameSwitch<'a> {
    pub topology: &'a Topology,
    pub nics: DeviceSet,
    pub wanted: u32,
}

impl SameSwitch<'_> {
    /// The cards that have an eligible NIC on their switch.
    pub fn served_cards(&self) -> DeviceSet {
        self.topology.beside(Rdma, self.nics, Gpu)
    }

    /// Whether `more` of the `spare` cards can join `chosen` so that their switches have enough NICs.
    /// All must be served cards.
    ///
    /// Each further card opens at most one more switch, and any card may follow once those are open. So the best
    /// that can be done is to open the switches with most NICs, and no search over subsets is needed.
    pub fn can_complete(&self, chosen: DeviceSet, spare: DeviceSet, more: u32) -> bool {
        if self.wanted <= 1 {
            return true;
        }
        let mut reached = 0;
        let mut unopened = SmallVec::<[u32; DeviceSet::CAPACITY]>::new();
        for switch in self.topology.switches_with(Gpu, chosen | spare) {
            let nics = (switch[Rdma] & self.nics).len();
            if switch[Gpu].overlaps(chosen) { reached += nics } else { unopened.push(nics) }
        }
        if unopened.len() > more as usize {
            unopened.sort_unstable_by_key(|&nics| Reverse(nics));
        }
        reached + unopened.iter().take(more as usize).sum::<u32>() >= self.wanted
    }
}

/// The most NICs that a joint request can be granted on a node.
pub fn most_nics(topology: &Topology, cards: u32, wanted: u32) -> u32 {
    wanted.max(cards.min(topology.switches_with(Gpu, DeviceSet::ALL).count() as u32))
}

impl Joint {
    /// One NIC from each of the cards' switches in turn, until there is one per switch and at least `wanted`.
    pub(crate) fn nics_beside(
        self,
        topology: &Topology,
        cards: DeviceSet,
        eligible: DeviceSet,
        wanted: u32,
        preference: &Preference,
    ) -> DeviceSet {
        const ELSEWHERE: usize = usize::MAX;
        let mut turns = [ELSEWHERE; DeviceSet::CAPACITY];
        let mut switches = 0;
        for switch in topology.switches_with(Gpu, cards) {
            switches += 1;
            for (turn, nic) in preference.order(switch[Rdma] & eligible).into_iter().enumerate() {
                turns[nic] = turn;
            }
        }
        let mut order = preference.order(eligible);
        match self {
            Self::SamePCIe => order.sort_by_key(|&nic| turns[nic]),
            Self::Preferred => order.sort_by_key(|&nic| (!preference.reserved.contains(nic), turns[nic])),
        }
        order.into_iter().take(switches.max(wanted as usize)).collect()
    }
}
