//! From an offer to a grant: which devices could serve each demand, and which of them do.

use super::{reserved::Reserved, source::Source, state::Pool};
use crate::{
    allocate::{
        cards::Cards,
        joint::SameSwitch,
        nics,
        preference::Preference,
        ranking::Ranking,
        refusal::{Cause, Refusal},
    },
    model::{ContainerRequest, Demand, DeviceKind, DeviceSet, Family, Grant, GrantedDevice, Joint, Matches, PerKind},
};

pub(super) const ANY_DEVICE: PerKind<DeviceSet> = PerKind::splat(DeviceSet::ALL);

/// Proof that a request fits in one source, and the devices to choose among.
pub(crate) struct Choices<'a> {
    pool: &'a Pool,
    request: &'a ContainerRequest,
    source: Source,
    eligible: PerKind<DeviceSet>,
}

impl Pool {
    /// Succeeds exactly when some valid choice exists among the `allowed` devices.
    pub(super) fn choices<'a>(
        &'a self,
        source: Source,
        request: &'a ContainerRequest,
        allowed: PerKind<DeviceSet>,
    ) -> Result<Choices<'a>, Refusal> {
        let mut eligible = PerKind::default();
        for demand in request.demands() {
            let found = self.eligible(source, demand, allowed[demand.kind]);
            eligible[demand.kind] = found.map_err(|cause| Refusal::new(demand.kind, cause))?;
        }
        let choices = Choices { pool: self, request, source, eligible };
        choices.cards().map_or(Ok(()), |cards| cards.check())?;
        Ok(choices)
    }

    pub(super) fn selected(&self, demand: &Demand) -> DeviceSet {
        let devices = self.inventory.devices(demand.kind).iter();
        match demand.constraints.selector.as_ref().map(|selector| self.inventory.label_sets.matches(selector)) {
            Some(matches) => DeviceSet::marked(devices.map(|device| matches.contains(device.labels))),
            None => DeviceSet::marked(devices.map(|_| true)),
        }
    }

    /// The devices that could each serve the demand, if there are enough. The first test to leave too few is the cause.
    pub(super) fn eligible(&self, source: Source, demand: &Demand, allowed: DeviceSet) -> Result<DeviceSet, Cause> {
        let (kind, inventory) = (demand.kind, &self.inventory);
        let present = inventory.devices(kind).len() as u32;
        if present < demand.count {
            return Err(Cause::TooFew { present });
        }
        let selected = self.selected(demand);
        if selected.len() < demand.count {
            return Err(Cause::Selector { matching: selected.len(), present });
        }
        let healthy = selected & inventory.healthy[kind];
        let unhealthy = Cause::Unhealthy { unhealthy: (selected - healthy).len(), of: selected.len() };
        if healthy.len() < demand.count {
            return Err(unhealthy);
        }
        let count = if demand.constraints.takes_all { healthy.len() } else { demand.count };
        let enough = |devices: DeviceSet, cause| if devices.len() >= count { Ok(devices) } else { Err(cause) };

        let shelf = &self.offer(source)[kind];
        let mut devices = enough(healthy - shelf.locked, Cause::SwitchOwned)?;
        let roomy = devices & allowed & shelf.with_room_for(demand);
        if roomy.len() < count {
            let shortage = shelf.shortage(demand, devices & allowed, roomy.len());
            let shortage = shortage.on(inventory.devices(kind)[shortage.minor as usize].minor);
            if source != Source::Empty {
                return Err(Cause::Full(shortage));
            }
            let is_large_enough = |position: usize| {
                let total = &inventory.devices(kind)[position].total;
                total.covers(&demand.each.filled(total))
            };
            let would_fit = roomy | (selected - healthy).filter(is_large_enough);
            return Err(if would_fit.len() >= count { unhealthy } else { Cause::TooLarge(shortage) });
        }
        devices = roomy;
        if demand.constraints.owns_switch {
            let topology = &inventory.topology;
            devices = enough(devices & topology.beside(kind, DeviceSet::ALL, kind), Cause::NoTopology)?;
            devices = enough(devices - topology.beside(kind, shelf.busy, kind), Cause::SwitchBusy)?;
        }
        if let Some(groups) = self.vf_groups(demand) {
            devices = devices.filter(|position| self.has_free_vf(source, kind, position, groups));
            devices = enough(devices, Cause::NoFreeVf { fitting: devices.len() })?;
        }
        Ok(devices)
    }

    fn vf_groups(&self, demand: &Demand) -> Option<Matches> {
        demand.constraints.vf_selector.as_ref().map(|selector| self.inventory.label_sets.matches(selector))
    }

    fn has_free_vf(&self, source: Source, kind: DeviceKind, position: usize, groups: Matches) -> bool {
        let taken = self.taken_vfs(source, kind, position);
        nics::free_vfs(&self.inventory.devices(kind)[position], groups, &taken).next().is_some()
    }
}

impl Choices<'_> {
    pub fn grant(&self, ranking: &impl Ranking) -> Option<Grant> {
        let chosen = self.choose(ranking)?;
        let mut devices = Vec::with_capacity(self.request.demands().map(|it| chosen[it.kind].len() as usize).sum());
        for demand in self.request.demands() {
            let groups = self.pool.vf_groups(demand);
            for position in chosen[demand.kind].iter() {
                let vf = groups.and_then(|groups| self.best_vf(demand.kind, position, groups));
                devices.push(self.granted(demand, position, vf));
            }
        }
        let reservation = self.reserved().map(|reserved| reserved.reservation.reference());
        Some(Grant { devices: devices.into(), reservation })
    }

    /// Whether `grant`, whose devices are the only ones allowed, is a valid outcome.
    pub fn include(&self, grant: &Grant, positions: PerKind<DeviceSet>, ranking: &impl Ranking) -> bool {
        let is_valid = |granted: &GrantedDevice| {
            let (kind, demand) = (granted.kind, self.request.demand(granted.kind)?);
            let position = self.pool.inventory.position(granted)?;
            let device = &self.pool.inventory.devices(kind)[position];
            let mut vf = None;
            if let Some(groups) = self.pool.vf_groups(demand) {
                let wanted = device.vf_position(&granted.vfs.first()?.bus_id)?;
                let taken = self.pool.taken_vfs(self.source, kind, position);
                vf = Some(nics::free_vfs(device, groups, &taken).find(|&free| free == wanted)?);
            }
            Some(*granted == self.granted(demand, position, vf))
        };
        self.choose(ranking) == Some(positions) && grant.devices.iter().all(|it| is_valid(it) == Some(true))
    }

    fn reserved(&self) -> Option<&Reserved> {
        if let Source::Reserved(at) = self.source { self.pool.reservations.get(at) } else { None }
    }

    fn cards(&self) -> Option<Cards<'_>> {
        let (pool, request) = (self.pool, self.request);
        let demand = request.demand(DeviceKind::Gpu)?;
        let topology = &pool.inventory.topology;
        let nics = request.demand(DeviceKind::Rdma).filter(|_| request.rules.joint == Some(Joint::SamePCIe));
        Some(Cards {
            demand,
            topology,
            eligible: self.eligible[DeviceKind::Gpu],
            busy: pool.offer(self.source)[DeviceKind::Gpu].busy,
            table: pool.inventory.partition_table(pool.partitioning),
            spec: request.rules.partition,
            node_honors_partitions: pool.partitioning.is_honored,
            same_switch: nics.map(|nics| SameSwitch { topology, nics: self.eligible[nics.kind], wanted: nics.count }),
        })
    }

    fn choose(&self, ranking: &impl Ranking) -> Option<PerKind<DeviceSet>> {
        let mut chosen = PerKind::<DeviceSet>::default();
        for demand in self.request.demands() {
            let (eligible, preference) = (self.eligible[demand.kind], self.preference(demand, ranking));
            chosen[demand.kind] = match (demand.kind.family(), self.request.rules.joint) {
                (Family::Card, _) => self.cards()?.choose(&preference)?,
                (Family::Percent, Some(joint)) if demand.kind == DeviceKind::Rdma => {
                    let topology = &self.pool.inventory.topology;
                    joint.nics_beside(topology, chosen[DeviceKind::Gpu], eligible, demand.count, &preference)
                }
                (Family::Percent, _) => nics::choose(demand, eligible, &preference),
            };
        }
        Some(chosen)
    }

    fn preference(&self, demand: &Demand, ranking: &impl Ranking) -> Preference {
        let kind = demand.kind;
        let mut ranks = [0; DeviceSet::CAPACITY];
        for position in self.eligible[kind].iter() {
            let total = &self.pool.inventory.devices(kind)[position].total;
            let free = self.pool.free(self.source, kind, position);
            ranks[position] = ranking.rank(kind, total, &free, &demand.each.filled(total));
        }
        ranking.shunned(kind).iter().for_each(|position| ranks[position] = i64::MIN);
        Preference { reserved: self.reserved().map_or(DeviceSet::NONE, |reserved| reserved.all.devices[kind]), ranks }
    }

    /// One that the Reservation reserved, else the lowest bus address.
    fn best_vf(&self, kind: DeviceKind, position: usize, groups: Matches) -> Option<usize> {
        let is_reserved = |vf| self.reserved().is_some_and(|reserved| reserved.all.vfs(kind, position).contains(vf));
        let taken = self.pool.taken_vfs(self.source, kind, position);
        let free = nics::free_vfs(&self.pool.inventory.devices(kind)[position], groups, &taken);
        free.min_by_key(|&vf| (!is_reserved(vf), vf))
    }

    fn granted(&self, demand: &Demand, position: usize, vf: Option<usize>) -> GrantedDevice {
        let device = &self.pool.inventory.devices(demand.kind)[position];
        GrantedDevice {
            recipient: self.request.recipient,
            kind: demand.kind,
            minor: self.pool.inventory.goes_by_minor.then_some(device.minor),
            id: device.id.clone(),
            amounts: demand.each.filled(&device.total),
            vfs: vf.map(|vf| device.vfs[vf].clone()).into_iter().collect(),
            owns_switch: demand.constraints.owns_switch,
        }
    }
}
