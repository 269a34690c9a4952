//! Who serves a request on one node: our pool, the vendor's device plugin, or nobody.

use std::sync::Arc;

use crate::{
    kind::{DeviceKind, VENDOR_GPUS},
    pool::Pool,
    refusal::Refusal,
    request::Request,
};

#[derive(Clone, Default)]
pub(super) struct Devices {
    /// None without a Device object, and an error while the node is closed.
    pub pool: Option<Result<Pool, Arc<str>>>,
    /// For each of `VENDOR_GPUS`.
    pub vendor_cards: [CardOwner; VENDOR_GPUS.len()],
}

/// Who hands out a node's cards of one vendor.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum CardOwner {
    #[default]
    Plugin,
    Gateway,
    /// They are ours, but the Device has stopped listing them. The plugin knows nothing of our pods.
    Nobody,
}

/// Why the hosted extenders turn a pod away from a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rejection {
    NoDeviceObject,
    CardsMissing,
    Closed(Arc<str>),
    Devices(Refusal),
}

impl Devices {
    #[inline]
    pub fn fits(&self, request: &Request) -> Result<(), Rejection> {
        match self.serving(request)? {
            Some((pool, request)) => pool.fits(request).map_err(Rejection::Devices),
            None => Ok(()),
        }
    }

    /// The pool, and the part of the request that it must serve. None when all is left to the vendor's plugin.
    #[inline]
    pub fn serving<'a>(&'a self, request: &'a Request) -> Result<Option<(&'a Pool, &'a Request)>, Rejection> {
        let request = match (request.vendor.map(|vendor| self.vendor_cards[vendor]), &request.beside_vendor) {
            (Some(CardOwner::Nobody), _) => return Err(Rejection::CardsMissing),
            (Some(CardOwner::Plugin), None) => return Ok(None),
            (Some(CardOwner::Plugin), Some(nics)) => nics,
            (Some(CardOwner::Gateway) | None, _) => request,
        };
        match &self.pool {
            Some(Ok(pool)) => Ok(Some((pool, request))),
            Some(Err(why)) => Err(Rejection::Closed(why.clone())),
            None => Err(Rejection::NoDeviceObject),
        }
    }

    pub fn open_pool(&self) -> Option<&Pool> {
        self.pool.as_ref()?.as_ref().ok()
    }
}

pub(super) fn on_unknown_node(request: &Request) -> Result<(), Rejection> {
    Devices::default().fits(request)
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
            Self::CardsMissing => "the node's Device object is missing or lists no card, yet its cards are allocated \
                                   to pods or advertised under koordinator.sh names"
                .into(),
            Self::Closed(why) => format!("the node is closed to new device pods: {why}"),
            Self::Devices(refusal) => refusal.describe(request),
        }
    }

    pub fn is_unresolvable(&self) -> bool {
        match self {
            Self::NoDeviceObject => true,
            Self::CardsMissing | Self::Closed(_) => false,
            Self::Devices(refusal) => refusal.is_unresolvable(),
        }
    }

    pub fn cause(&self) -> &'static str {
        match self {
            Self::NoDeviceObject | Self::CardsMissing => "no_device_object",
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
