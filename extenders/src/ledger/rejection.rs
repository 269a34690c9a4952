//! Why the hosted extenders turn a pod away from a node.

use std::sync::Arc;

use crate::{
    agents::{AgentId, Requests},
    allocate::{Closeness, Refusal},
    model::{DeviceKind, Request},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rejection {
    NoDeviceObject,
    CardsMissing,
    /// The node's agent serves none of the names that the pod uses.
    OtherAgent,
    Closed(Arc<str>),
    Devices(AgentId, Refusal),
}

impl Rejection {
    /// The hosted extender that refuses.
    pub fn kind(&self, request: &Request) -> DeviceKind {
        match self {
            Self::Devices(_, refusal) => refusal.kind(),
            Self::NoDeviceObject | Self::CardsMissing | Self::OtherAgent | Self::Closed(_) => request.first_kind(),
        }
    }

    pub fn describe(&self, requests: &Requests) -> String {
        match self {
            Self::NoDeviceObject => "the node has no Device object".into(),
            Self::CardsMissing => "the node's Device object is missing or lists no card, yet its cards are allocated \
                                   to pods or advertised as shares"
                .into(),
            Self::OtherAgent => "the node's agent serves none of the resource names that the pod uses".into(),
            Self::Closed(why) => format!("the node is closed to new device pods: {why}"),
            Self::Devices(agent, refusal) => refusal.describe(requests.of(*agent).unwrap_or(requests), None),
        }
    }

    /// The same, with the node named beside the device that came closest. None if no one device did.
    pub fn describe_on(&self, requests: &Requests, node: &str) -> Option<String> {
        let Self::Devices(agent, refusal) = self else { return None };
        let request = requests.of(*agent).filter(|request| refusal.names_a_device(request))?;
        Some(refusal.describe(request, Some(node)))
    }

    pub fn is_unresolvable(&self) -> bool {
        match self {
            Self::NoDeviceObject | Self::OtherAgent => true,
            Self::CardsMissing | Self::Closed(_) => false,
            Self::Devices(_, refusal) => refusal.is_unresolvable(),
        }
    }

    /// One of a few fixed words, for metrics and for grouping nodes.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::NoDeviceObject | Self::CardsMissing | Self::OtherAgent => "no_device_object",
            Self::Closed(_) => "node_closed",
            Self::Devices(_, refusal) => refusal.cause(),
        }
    }

    pub fn closeness(&self) -> Closeness {
        match self {
            Self::Devices(_, refusal) => refusal.closeness(),
            Self::NoDeviceObject | Self::CardsMissing | Self::OtherAgent | Self::Closed(_) => Closeness::default(),
        }
    }
}
