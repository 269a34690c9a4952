//! All that is known of one node.

use std::sync::{Arc, OnceLock};

use super::{
    claim::{Claim, Stage},
    devices::{CardOwner, Devices},
    neighbours::Neighbours,
    unaccounted::Unaccounted,
};
use crate::{
    agents::{AgentId, Agents, NodeAgent},
    allocate::{ClassId, Pool, Stock},
    model::{DeviceKind, Inventory, LostUse, PerKind, Reservation, VENDOR_GPUS},
    objects::{FieldError, LabelSet, Load, Node, PodFacts, Text},
};

/// A position among the books. Positions of removed nodes are reused.
pub(super) type NodeIndex = u32;

/// The devices that an agent lists for the node.
#[derive(Clone)]
pub(super) struct Listing {
    pub agent: AgentId,
    pub inventory: Result<Arc<Inventory>, FieldError>,
}

#[derive(Clone, Default)]
pub(super) struct NodeBook {
    pub name: Text,
    pub node: Option<Arc<Node>>,
    /// Those of `node`, for rules that look one up on every node.
    pub labels: LabelSet,
    pub allocatable: Load,
    pub listed_in_node: Option<Box<Listing>>,
    pub listed_in_device: Option<Listing>,
    /// Those that have devices here, in order of name.
    pub reservations: Vec<Arc<Reservation>>,
    pub claims: Vec<Claim>,
    pub agents: Agents,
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
    neighbours: OnceLock<Neighbours>,
}

impl NodeBook {
    pub fn is_blank(&self) -> bool {
        self.node.is_none() && self.listing().is_none() && self.reservations.is_empty() && self.claims.is_empty()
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
        self.neighbours.take();
    }

    pub fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| Neighbours::of(&self.claims))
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
        let listing = self.listing();
        let pool = listing.map(|listing| match (self.inventory_problem(), &listing.inventory) {
            (None, Ok(inventory)) => {
                self.unaccounted_use().min().map_or_else(|| Ok(self.pool(inventory, counted)), |why| Err(why.clone()))
            }
            (problem, _) => Err(format!("its {}", problem.unwrap_or_default()).into()),
        });
        let lists_cards = self.readable_inventory().is_some_and(|it| !it.devices(DeviceKind::Gpu).is_empty());
        let unlisted = if !lists_cards && self.had_cards() { CardOwner::Nobody } else { CardOwner::Plugin };
        let owner = |resource| match listing.map(|listing| &listing.inventory) {
            Some(Ok(inventory)) if inventory.lists_cards_of(resource) => CardOwner::Gateway,
            Some(Err(_)) => CardOwner::Gateway,
            Some(Ok(_)) | None => unlisted,
        };
        Devices { agent: listing.map(|it| it.agent).unwrap_or_default(), pool, vendor_cards: VENDOR_GPUS.map(owner) }
    }

    pub fn listing(&self) -> Option<&Listing> {
        self.listed_in_device.as_ref().or(self.listed_in_node.as_deref())
    }

    pub fn agent(&self) -> Option<&'static dyn NodeAgent> {
        self.listing().map(|listing| self.agents.get(listing.agent))
    }

    /// Why nothing can be allocated from the listing, as words that may follow "its" or "the".
    pub fn inventory_problem(&self) -> Option<String> {
        let source = if self.listed_in_device.is_some() { "Device object" } else { "list of devices" };
        let error = match &self.listing()?.inventory {
            _ if self.listed_in_device.is_some() && self.listed_in_node.is_some() => {
                return Some("devices are listed by two node agents".into());
            }
            Ok(inventory) => &inventory.unreadable.iter().find(|(kind, _)| self.hosted[*kind])?.1,
            Err(error) => error,
        };
        Some(format!("{source} is unreadable: {error}"))
    }

    pub fn readable_inventory(&self) -> Option<&Arc<Inventory>> {
        self.listing()?.inventory.as_ref().ok()
    }

    /// The use that closes the node: of devices that we allocate here, by pods that do not say which.
    pub fn unaccounted_use(&self) -> impl Iterator<Item = &Arc<str>> {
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

    /// Whether anything shows that an agent has listed cards here. All of it survives a restart.
    fn had_cards(&self) -> bool {
        let reserved = self.reservations.iter().filter_map(|reservation| reservation.grant.as_ref().ok()?.as_ref());
        let mut grants = self.claims.iter().filter_map(|claim| claim.grant.as_ref()).chain(reserved);
        let is_advertised = |node: &Arc<Node>| self.agents.0.iter().any(|agent| agent.advertises_shares(node));
        self.node.as_ref().is_some_and(is_advertised) || grants.any(|grant| grant.has(DeviceKind::Gpu))
    }

    pub fn pool(&self, inventory: &Arc<Inventory>, counted: impl Fn(&Claim) -> bool) -> Pool {
        let node = self.node.clone().unwrap_or_default();
        let partitioning = self.agent().map(|agent| agent.partitioning(inventory, &node)).unwrap_or_default();
        let mut pool = Pool::new(inventory.clone(), node, partitioning, &self.reservations);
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
