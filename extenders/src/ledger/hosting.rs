//! The hosted extenders that the config turns on.

use crate::{
    agents::{Agents, Requests},
    model::{DeviceKind, ManagedResources, PerKind, Privileges, Request, RequestError, Strategy},
    objects::Pod,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosting {
    pub extenders: Vec<Hosted>,
    pub privileges: Privileges,
    pub agents: Agents,
    /// Keep the replicas of a Deployment or StatefulSet apart where that strands little.
    pub spreads_replicas: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hosted {
    pub kind: DeviceKind,
    pub resources: ManagedResources,
    pub strategy: Strategy,
    pub weight: u32,
}

impl Hosting {
    /// Every kind of device, under every name that the agents understand.
    pub fn all(agents: Agents, strategy: Strategy) -> Self {
        let hosted =
            |kind| Hosted { kind, resources: agents.resource_names(kind).into_iter().collect(), strategy, weight: 1 };
        Self {
            extenders: DeviceKind::ALL.map(hosted).into(),
            privileges: Privileges::default(),
            agents,
            spreads_replicas: true,
        }
    }

    pub fn hosts(&self, resource: &str) -> bool {
        self.extenders.iter().any(|hosted| hosted.resources.manages(resource))
    }

    /// None when the pod asks for nothing that is hosted. Privileges are not checked.
    pub fn requests(&self, pod: &Pod) -> Result<Option<Requests>, RequestError> {
        self.agents.requests(pod, &|name| self.hosts(name))
    }

    /// The combined weight of the extenders that the request needs.
    pub fn weight_for(&self, request: &Request) -> u32 {
        request.demands().filter_map(|demand| self.of_kind(demand.kind)).map(|hosted| hosted.weight).sum()
    }

    pub fn of_kind(&self, kind: DeviceKind) -> Option<&Hosted> {
        self.extenders.iter().find(|hosted| hosted.kind == kind)
    }

    pub(super) fn kinds(&self) -> PerKind<bool> {
        PerKind::from_fn(|kind| self.of_kind(kind).is_some())
    }
}
