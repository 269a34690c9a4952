use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Load, PodFacts};
use crate::{
    allocation::Grant,
    inventory::{Inventory, InventoryError},
    kind::DeviceKind,
    objects::{Node, Text},
    pool::Pool,
    refusal::Refusal,
    request::Request,
    reservation::Reservation,
    strategy::least_fragmentation::{ClassId, Stock},
};

/// How sure it is that a pod will run on a node, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Our own guess. It shapes scores and other plans, and refuses nobody.
    Planned,
    /// Placed by the scheduler, which may still discard it. Filter counts it; commit may override it.
    Tentative,
    /// Granted, with the Binding not yet seen.
    Committing,
    Bound,
}

pub(super) struct Claim {
    pub pod: Arc<PodFacts>,
    pub stage: Stage,
    pub grant: Option<Grant>,
    /// Why we cannot tell which devices this pod uses.
    pub unaccounted: Option<Arc<str>>,
    pub terminating: bool,
    /// Volcano says that it is evicting the pod, perhaps only as a trial.
    pub evicting: bool,
}

#[derive(Default)]
pub(super) struct NodeBook {
    pub name: Text,
    pub node: Option<Arc<Node>>,
    pub allocatable: Load,
    pub inventory: Option<Result<Arc<Inventory>, InventoryError>>,
    pub holds: Vec<Arc<Reservation>>,
    pub claims: Vec<Claim>,
    /// Devices with everything but plans charged.
    pub expected: Devices,
    /// Devices with plans charged too; None while the node has no plan.
    with_plans: Option<Box<Devices>>,
    /// CPU, memory and pod slots left after every claim.
    pub spare: Load,
    pub class: ClassId,
    stock: OnceLock<Option<Stock>>,
}

#[derive(Clone, Default)]
#[expect(clippy::large_enum_variant, reason = "filter reads the pool of every node, so it stays inline")]
pub(super) enum Devices {
    #[default]
    Unlisted,
    Closed(Arc<str>),
    Open(Pool),
}

/// Why the hosted extenders turn a pod away from a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rejection {
    NoDeviceObject,
    Closed(Arc<str>),
    Devices(Refusal),
}

impl Claim {
    pub fn new(pod: Arc<PodFacts>, stage: Stage, grant: Option<Grant>) -> Self {
        Self { pod, stage, grant, unaccounted: None, terminating: false, evicting: false }
    }

    pub fn is_leaving(&self) -> bool {
        self.terminating || self.evicting
    }
}

impl NodeBook {
    pub fn is_blank(&self) -> bool {
        self.node.is_none() && self.inventory.is_none() && self.holds.is_empty() && self.claims.is_empty()
    }

    pub fn claim(&self, uid: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| &*claim.pod.uid == uid)
    }

    pub fn drop_claim(&mut self, uid: &str) {
        self.claims.retain(|claim| &*claim.pod.uid != uid);
    }

    pub fn put_claim(&mut self, claim: Claim) {
        self.drop_claim(&claim.pod.uid);
        self.claims.push(claim);
    }

    pub fn planned(&self) -> &Devices {
        self.with_plans.as_deref().unwrap_or(&self.expected)
    }

    pub fn refresh(&mut self) {
        self.expected = self.devices(|claim| claim.stage > Stage::Planned);
        let has_plans = self.claims.iter().any(|claim| claim.stage == Stage::Planned);
        self.with_plans = has_plans.then(|| Box::new(self.devices(|_| true)));
        self.spare = self.spare_after(|_| true);
        self.stock.take();
    }

    /// What is left for the packer to value, with every claim and plan counted.
    pub fn stock(&self) -> Option<&Stock> {
        self.stock.get_or_init(|| self.stock_of(self.planned(), self.spare)).as_ref()
    }

    pub fn stock_of(&self, devices: &Devices, spare: Load) -> Option<Stock> {
        if let Devices::Open(pool) = devices { Some(Stock::of(pool, self.class, spare)) } else { None }
    }

    /// The node's devices with only the selected claims charged.
    pub fn devices(&self, counted: impl Fn(&Claim) -> bool) -> Devices {
        let inventory = match &self.inventory {
            None => return Devices::Unlisted,
            Some(Err(error)) => return Devices::Closed(format!("its Device object is unreadable: {error}").into()),
            Some(Ok(inventory)) => inventory,
        };
        if let Some(why) = self.claims.iter().filter_map(|claim| claim.unaccounted.as_ref()).min() {
            return Devices::Closed(why.clone());
        }
        Devices::Open(self.pool(inventory, counted))
    }

    pub fn pool(&self, inventory: &Arc<Inventory>, counted: impl Fn(&Claim) -> bool) -> Pool {
        let mut pool = Pool::new(inventory.clone(), self.node.clone().unwrap_or_default(), &self.holds);
        for grant in self.claims.iter().filter(|claim| counted(claim)).filter_map(|claim| claim.grant.as_ref()) {
            pool.charge(grant);
        }
        pool
    }

    pub fn spare_after(&self, counted: impl Fn(&Claim) -> bool) -> Load {
        self.claims
            .iter()
            .filter(|claim| counted(claim))
            .fold(self.allocatable, |left, claim| left.minus(claim.pod.load))
    }

    /// The test that a scheduler applies: do the node's totals leave room, whatever the cards look like?
    pub fn totals_fit(&self, pod: &PodFacts, counted: impl Fn(&Claim) -> bool) -> bool {
        let Some(node) = &self.node else { return true };
        let fits = |(resource, amount): &(Text, i64)| {
            let Some(Ok(total)) = node.status.allocatable.get(resource).map(|total| total.value()) else { return true };
            let used = self.claims.iter().filter(|claim| counted(claim)).map(|claim| claim.pod.amount(resource));
            used.fold(total, i64::saturating_sub) >= *amount
        };
        self.spare_after(&counted).covers(pod.load) && pod.extended.iter().all(fits)
    }
}

impl Devices {
    #[inline]
    pub fn fits(&self, request: &Request) -> Result<(), Rejection> {
        match self.pool_for(request)? {
            Some(pool) => pool.fits(request).map_err(Rejection::Devices),
            None => Ok(()),
        }
    }

    /// None when the choice of cards belongs to the vendor's device plugin.
    #[inline]
    pub fn pool_for(&self, request: &Request) -> Result<Option<&Pool>, Rejection> {
        match self {
            Self::Open(pool) => Ok(Some(pool)),
            Self::Closed(why) => Err(Rejection::Closed(why.clone())),
            Self::Unlisted => without_device(request).map(|()| None),
        }
    }
}

pub(super) fn without_device(request: &Request) -> Result<(), Rejection> {
    if request.is_vendor_only() { Ok(()) } else { Err(Rejection::NoDeviceObject) }
}

impl Rejection {
    /// The hosted extender that refuses.
    pub fn kind(&self, request: &Request) -> DeviceKind {
        match self {
            Self::Devices(refusal) => refusal.kind(),
            _ => DeviceKind::ALL.into_iter().find(|kind| request.demand(*kind).is_some()).unwrap_or(DeviceKind::Gpu),
        }
    }

    pub fn describe(&self, request: &Request) -> String {
        match self {
            Self::NoDeviceObject => "the node has no Device object".into(),
            Self::Closed(why) => format!("the node is closed to new device pods: {why}"),
            Self::Devices(refusal) => refusal.describe(request),
        }
    }

    pub fn is_unresolvable(&self) -> bool {
        match self {
            Self::NoDeviceObject => true,
            Self::Closed(_) => false,
            Self::Devices(refusal) => refusal.is_unresolvable(),
        }
    }

    pub fn cause(&self) -> &'static str {
        match self {
            Self::NoDeviceObject => "no_device_object",
            Self::Closed(_) => "node_closed",
            Self::Devices(refusal) => refusal.cause(),
        }
    }

    pub fn closeness(&self) -> u32 {
        match self {
            Self::Devices(refusal) => refusal.closeness(),
            _ => 0,
        }
    }
}
