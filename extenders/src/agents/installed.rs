//! The list of agents, and the questions that are put to all of them.

use std::fmt;

use foldhash::HashSet;

use super::{
    koordlet::{BORROWING, Koordlet, reservation_use},
    node_agent::{GuardedKey, IsHosted, NodeAgent, NodeSource},
    requests::{AgentId, Requests},
};
use crate::{
    model::{
        DeviceKind, Grant, Inventory, Privilege, Privileged, RequestError, Reservation, ReservationUse, VENDOR_GPUS,
        looks_like_gpu, preferred_strategy,
    },
    objects::{AgentAnnotations, FieldError, Pod},
};

#[derive(Clone, Copy)]
pub struct Agents(pub &'static [&'static dyn NodeAgent]);

impl Agents {
    /// A new agent is a module and an entry here.
    pub const INSTALLED: Self = Self(&[&Koordlet]);

    pub fn get(self, id: AgentId) -> &'static dyn NodeAgent {
        self.0[usize::from(id.0)]
    }

    /// Every name by which pods ask for this kind of device, each once.
    pub fn resource_names(self, kind: DeviceKind) -> Vec<&'static str> {
        let mut seen = HashSet::default();
        self.0.iter().flat_map(|agent| agent.resource_names(kind)).copied().filter(|name| seen.insert(*name)).collect()
    }

    pub fn kind_of(self, resource: &str) -> Option<DeviceKind> {
        let is_named = |kind: &DeviceKind| self.0.iter().any(|agent| agent.resource_names(*kind).contains(&resource));
        DeviceKind::ALL.into_iter().find(is_named)
    }

    /// The kind, for a name of an agent's own. A vendor's name is not one, since its plugin publishes and serves it.
    pub fn kind_of_own(self, resource: &str) -> Option<DeviceKind> {
        self.kind_of(resource).filter(|_| !VENDOR_GPUS.contains(&resource))
    }

    /// Whether a resource is a GPU under a name that no agent of ours serves.
    pub fn is_foreign_gpu(self, resource: &str) -> bool {
        self.kind_of(resource).is_none() && looks_like_gpu(resource)
    }

    pub fn is_ignored_by_scheduler(self, resource: &str) -> bool {
        self.0.iter().any(|agent| agent.ignored_by_scheduler().contains(&resource))
    }

    pub fn guarded_keys(self) -> impl Iterator<Item = GuardedKey> {
        self.0.iter().flat_map(|agent| agent.guarded_keys()).copied()
    }

    pub(super) fn annotations(self) -> AgentAnnotations {
        AgentAnnotations {
            domains: self.0.iter().map(|agent| agent.annotation_domain()).collect(),
            records: self.guarded_keys().map(|key| key.name).collect(),
        }
    }

    /// From the first agent that recognises the object.
    pub fn inventory(self, source: NodeSource) -> Option<(AgentId, Result<Inventory, FieldError>)> {
        self.with_ids().find_map(|(id, agent)| Some((id, agent.inventory(source)?)))
    }

    /// From the first agent that finds a record. A pod may be seen before its node, so the node is not asked.
    pub fn recorded(self, pod: &Pod) -> Result<Option<Grant>, FieldError> {
        self.0.iter().find_map(|agent| agent.recorded(pod).transpose()).transpose()
    }

    /// None when the pod asks for no hosted name. If any agent finds it invalid, it is.
    pub fn requests(self, pod: &Pod, is_hosted: IsHosted) -> Result<Option<Requests>, RequestError> {
        self.read(pod, is_hosted, || reservation_use(&pod.metadata))
    }

    /// For placing the Reservation itself, which neither consumes nor borrows another.
    pub fn requests_of_reservation(
        self,
        reservation: &Reservation,
        is_hosted: IsHosted,
    ) -> Result<Option<Requests>, RequestError> {
        let placing = || reservation.problem.clone().map_or(Ok(ReservationUse::Placing(reservation.policy)), Err);
        self.read(&reservation.template, is_hosted, placing)
    }

    pub fn mutate(self, pod: &mut Pod, is_hosted: IsHosted) {
        self.0.iter().for_each(|agent| agent.mutate(pod, is_hosted));
    }

    /// The warnings of every agent.
    pub fn validate(self, pod: &Pod, is_hosted: IsHosted) -> Result<Vec<String>, RequestError> {
        let warnings = self.0.iter().map(|agent| agent.validate(pod, is_hosted)).collect::<Result<Vec<_>, _>>()?;
        self.requests(pod, is_hosted).map(|_| warnings.concat())
    }

    fn read(
        self,
        pod: &Pod,
        is_hosted: IsHosted,
        reservation_use: impl FnOnce() -> Result<ReservationUse, FieldError>,
    ) -> Result<Option<Requests>, RequestError> {
        if let Some(flaw) = &pod.flaw {
            let asks = |kind: &DeviceKind| pod.asks_for(|name| self.kind_of(name) == Some(*kind) && is_hosted(name));
            let kind = DeviceKind::ALL.into_iter().find(asks);
            return kind.map_or(Ok(None), |kind| Err(RequestError::Invalid(kind, flaw.to_string())));
        }
        let mut requests = None;
        for (id, agent) in self.with_ids() {
            agent.request(pod, is_hosted)?.into_iter().for_each(|request| Requests::add(&mut requests, id, request));
        }
        let Some(mut requests) = requests else { return Ok(None) };

        let kind = requests.first_kind();
        let reservation_use = reservation_use().map_err(|error| RequestError::Field(kind, error))?;
        let preference = preferred_strategy(&pod.metadata).map_err(|error| RequestError::Field(kind, error))?;
        for request in requests.all_mut() {
            request.set_reservation_use(&reservation_use);
            request.preference = preference;
            if matches!(reservation_use, ReservationUse::Borrower) {
                request.privileged.push(Privileged { privilege: Privilege::BorrowReserved, kind, what: BORROWING });
            }
        }
        Ok(Some(requests))
    }

    fn with_ids(self) -> impl Iterator<Item = (AgentId, &'static dyn NodeAgent)> {
        (0..).map(AgentId).zip(self.0.iter().copied())
    }

    fn names(self) -> Vec<&'static str> {
        self.0.iter().map(|agent| agent.name()).collect()
    }
}

impl Default for Agents {
    fn default() -> Self {
        Self::INSTALLED
    }
}

impl PartialEq for Agents {
    fn eq(&self, other: &Self) -> bool {
        self.names() == other.names()
    }
}

impl fmt::Debug for Agents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().fmt(f)
    }
}
