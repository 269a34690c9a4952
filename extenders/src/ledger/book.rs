use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{
    Load, PodFacts,
    devices::{CardOwner, Devices},
    unaccounted::Unaccounted,
};
use crate::{
    allocation::Grant,
    inventory::{Inventory, InventoryError, LostUse},
    kind::{DeviceKind, GPU_MEMORY_RATIO, PerKind, VENDOR_GPUS},
    objects::{Node, Text},
    pool::Pool,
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
    pub unaccounted: Box<[Unaccounted]>,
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
    /// The kinds of device that the config has us allocate.
    pub hosted: PerKind<bool>,
    pub lost_use: LostUse,
    /// Devices with everything but plans charged.
    pub expected: Devices,
    /// Devices with plans charged too; None while the node has no plan.
    with_plans: Option<Box<Devices>>,
    /// CPU, memory and pod slots left after every claim.
    pub spare: Load,
    pub class: ClassId,
    stock: OnceLock<Option<Stock>>,
}

impl Claim {
    pub fn new(pod: Arc<PodFacts>, stage: Stage, grant: Option<Grant>) -> Self {
        Self { pod, stage, grant, unaccounted: Box::default(), terminating: false, evicting: false }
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
        let firm = self.claims.iter().filter(|claim| claim.stage >= Stage::Committing);
        let grants = firm.filter_map(|claim| claim.grant.as_ref());
        self.lost_use = self.readable_inventory().map(|inventory| inventory.lost_use(grants)).unwrap_or_default();
        self.stock.take();
    }

    /// What is left for the packer to value, with every claim and plan counted.
    pub fn stock(&self) -> Option<&Stock> {
        self.stock.get_or_init(|| self.stock_of(self.planned(), self.spare)).as_ref()
    }

    pub fn stock_of(&self, devices: &Devices, spare: Load) -> Option<Stock> {
        devices.open_pool().map(|pool| Stock::of(pool, self.class, spare))
    }

    /// The node's devices with only the selected claims charged.
    pub fn devices(&self, counted: impl Fn(&Claim) -> bool) -> Devices {
        let pool = self.inventory.as_ref().map(|inventory| match (inventory, self.problems().min()) {
            (Err(error), _) => Err(format!("its Device object is unreadable: {error}").into()),
            (Ok(_), Some(why)) => Err(why.clone()),
            (Ok(inventory), None) => Ok(self.pool(inventory, counted)),
        });
        let lists_cards = self.readable_inventory().is_some_and(|it| !it.devices(DeviceKind::Gpu).is_empty());
        let unlisted = if !lists_cards && self.had_cards() { CardOwner::Nobody } else { CardOwner::Plugin };
        let owner = |resource| match &self.inventory {
            Some(Ok(inventory)) if inventory.lists_cards_of(resource) => CardOwner::Gateway,
            Some(Err(_)) => CardOwner::Gateway,
            Some(Ok(_)) | None => unlisted,
        };
        Devices { pool, vendor_cards: VENDOR_GPUS.map(owner) }
    }

    pub fn readable_inventory(&self) -> Option<&Arc<Inventory>> {
        self.inventory.as_ref()?.as_ref().ok()
    }

    /// The use that closes the node: of devices that we allocate here, by pods that do not say which.
    pub fn problems(&self) -> impl Iterator<Item = &Arc<str>> {
        let unaccounted = self.claims.iter().flat_map(|claim| &claim.unaccounted);
        let concerns_us = |unaccounted: &&Unaccounted| {
            self.readable_inventory().is_some_and(|inventory| unaccounted.concerns(inventory, self.hosted))
        };
        unaccounted.filter(concerns_us).map(|unaccounted| &unaccounted.why)
    }

    /// What the Node advertises of a resource. None if it does not list it.
    pub fn advertised(&self, resource: &str) -> Option<i64> {
        self.node.as_ref()?.status.allocatable.get(resource)?.value().ok()
    }

    /// Whether anything shows that a Device has listed cards here. All of it survives a restart.
    fn had_cards(&self) -> bool {
        let held = self.holds.iter().filter_map(|hold| hold.grant.as_ref().ok()?.as_ref());
        let mut grants = self.claims.iter().filter_map(|claim| claim.grant.as_ref()).chain(held);
        self.advertised(GPU_MEMORY_RATIO) > Some(0) || grants.any(|it| it.minors(DeviceKind::Gpu).next().is_some())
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
