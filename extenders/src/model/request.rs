//! Everything about a pod that the choice of devices needs, read once.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{
    demand::Demand,
    grant::Recipient,
    kind::{DeviceKind, PerKind},
    partitions::PartitionSpec,
    privileges::Privileged,
    reservation_use::ReservationUse,
    strategy::Strategy,
    vendors::VENDOR_GPUS,
};
use crate::objects::Text;

#[derive(Clone, Debug, Hash)]
pub struct Request {
    /// One or more, in the order in which they are served.
    containers: SmallVec<[ContainerRequest; 1]>,
    /// Set when the vendor's device plugin could choose its cards: their name, by position in `VENDOR_GPUS`.
    pub(crate) vendor: Option<usize>,
    /// What is left to allocate if the plugin does.
    pub(crate) beside_vendor: Option<Box<Request>>,
    /// The strategy that the pod asks for in place of the configured one.
    pub preference: Option<Strategy>,
    pub privileged: Vec<Privileged>,
}

/// Devices that are chosen together, for one container or for all of a pod's.
#[derive(Clone, Debug, Hash)]
pub struct ContainerRequest {
    pub(crate) recipient: Recipient,
    demands: PerKind<Option<Demand>>,
    pub(crate) rules: Rules,
    pub(crate) reservation_use: ReservationUse,
    /// Room on enough devices is all that it needs.
    pub(crate) is_plain: bool,
}

/// What ties devices to each other, or to their node.
#[derive(Clone, Debug, Default, Hash)]
pub struct Rules {
    pub joint: Option<Joint>,
    pub partition: Option<PartitionSpec>,
    /// The node label, with its value, that names the runtime which must isolate the share.
    pub isolation: Option<(&'static str, Text)>,
}

/// How closely a pod's NICs must follow its cards.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Joint {
    SamePCIe,
    Preferred,
}

impl ContainerRequest {
    /// None if there is no demand.
    pub fn new(recipient: Recipient, demands: PerKind<Option<Demand>>, rules: Rules) -> Option<Self> {
        let mut request = Self { recipient, demands, rules, reservation_use: ReservationUse::None, is_plain: false };
        request.is_plain = request.takes_any_cards() && request.demands().all(Demand::is_plain);
        Some(request).filter(|request| request.demands().next().is_some())
    }

    pub fn demand(&self, kind: DeviceKind) -> Option<&Demand> {
        self.demands[kind].as_ref()
    }

    /// One or more, cards first.
    pub fn demands(&self) -> impl Iterator<Item = &Demand> + Clone {
        DeviceKind::ALL.into_iter().filter_map(|kind| self.demand(kind))
    }

    /// The kind to blame for a refusal that concerns the whole request.
    pub fn first_kind(&self) -> DeviceKind {
        self.demands().next().map_or(DeviceKind::Gpu, |demand| demand.kind)
    }

    fn takes_any_cards(&self) -> bool {
        let Rules { joint, partition, isolation } = &self.rules;
        self.demand(DeviceKind::Gpu).is_none_or(Demand::is_plain)
            && *joint != Some(Joint::SamePCIe)
            && partition.is_none()
            && isolation.is_none()
    }

    fn without_cards(&self) -> Option<Self> {
        let mut demands = self.demands.clone();
        demands[DeviceKind::Gpu] = None;
        Self::new(self.recipient, demands, Rules::default())
    }

    /// Orders containers roughly. Percent and bytes cannot be compared before the card is known.
    fn size(&self) -> Option<(i64, i64)> {
        self.demands().next().map(|it| it.each.times(it.count)).map(|total| (total.ratio, total.memory))
    }
}

impl Request {
    /// None if no container asks for anything.
    pub fn new(containers: impl IntoIterator<Item = ContainerRequest>) -> Option<Self> {
        let mut containers: SmallVec<[ContainerRequest; 1]> = containers.into_iter().collect();
        // The largest first, since small ones fit in what is left more easily than the other way round.
        containers.sort_by_key(|container| match container.recipient {
            Recipient::EveryContainer | Recipient::Sidecar(_) => (0, Reverse(container.size())),
            Recipient::Init(_) => (1, Reverse(container.size())),
            Recipient::App(_) => (2, Reverse(container.size())),
        });
        let (vendor, beside_vendor, preference, privileged) = Default::default();
        (!containers.is_empty()).then_some(Self { containers, vendor, beside_vendor, preference, privileged })
    }

    /// Its cards were asked for under this name of `VENDOR_GPUS`, so that vendor's plugin may serve them,
    /// unless they must meet a rule that only we apply.
    pub fn allow_vendor(&mut self, name: &str) {
        if self.containers.iter().all(ContainerRequest::takes_any_cards) {
            self.vendor = VENDOR_GPUS.iter().position(|vendor| *vendor == name);
            let rest = self.containers.iter().filter_map(ContainerRequest::without_cards);
            self.beside_vendor = self.vendor.and_then(|_| Self::new(rest)).map(Box::new);
        }
    }

    pub(crate) fn set_reservation_use(&mut self, reservation_use: &ReservationUse) {
        let is_free = reservation_use.takes_unreserved_room();
        if !is_free {
            (self.vendor, self.beside_vendor) = (None, None);
        }
        self.beside_vendor.iter_mut().for_each(|rest| rest.set_reservation_use(reservation_use));
        for container in &mut self.containers {
            container.reservation_use = reservation_use.clone();
            container.is_plain &= is_free;
        }
    }

    pub(crate) fn reservation_use(&self) -> &ReservationUse {
        &self.containers[0].reservation_use
    }

    #[inline]
    pub fn containers(&self) -> &[ContainerRequest] {
        &self.containers
    }

    /// The container that asks for most. Scores and searches go by it.
    pub(crate) fn largest(&self) -> &ContainerRequest {
        let larger = |a: &&ContainerRequest, b: &&ContainerRequest| a.size().cmp(&b.size());
        self.containers.iter().rev().max_by(larger).unwrap_or(&self.containers[0])
    }

    /// That of the largest container which asks for this kind.
    #[inline]
    pub fn demand(&self, kind: DeviceKind) -> Option<&Demand> {
        match self.containers() {
            [only] => only.demand(kind),
            all => self.largest().demand(kind).or_else(|| all.iter().find_map(|container| container.demand(kind))),
        }
    }

    /// One for each kind that it asks for, cards first.
    pub fn demands(&self) -> impl Iterator<Item = &Demand> + Clone {
        DeviceKind::ALL.into_iter().filter_map(|kind| self.demand(kind))
    }

    /// The kind to blame for a refusal that concerns the whole request.
    pub fn first_kind(&self) -> DeviceKind {
        self.demands().next().map_or(DeviceKind::Gpu, |demand| demand.kind)
    }

    /// Only whole cards under a vendor's name, with no rule about them: the vendor's plugin can serve it alone.
    pub fn is_vendor_only(&self) -> bool {
        self.vendor.is_some() && self.beside_vendor.is_none()
    }
}
