//! Who serves a request on one node: our pool, the vendor's device plugin, or nobody.

use std::sync::Arc;

use super::rejection::Rejection;
use crate::{
    agents::{AgentId, Requests},
    allocate::Pool,
    model::{Request, VENDOR_GPUS},
};

#[derive(Clone, Default)]
pub(super) struct Devices {
    pub agent: AgentId,
    /// None while no agent lists devices, and an error while the node is closed.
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
    /// They are ours, but the agent has stopped listing them. The plugin knows nothing of our pods.
    Nobody,
}

impl Devices {
    #[inline]
    pub fn fits(&self, request: &Requests) -> Result<(), Rejection> {
        match self.serving(request)? {
            Some((pool, request)) => pool.fits(request).map_err(|refusal| Rejection::Devices(self.agent, refusal)),
            None => Ok(()),
        }
    }

    /// The pool, and the part of the request that it must serve. None when all is left to the vendor's plugin.
    #[inline]
    pub fn serving<'a>(&'a self, request: &'a Requests) -> Result<Option<(&'a Pool, &'a Request)>, Rejection> {
        let request = match self.pool {
            Some(_) => request.of(self.agent).ok_or(Rejection::OtherAgent)?,
            None => request,
        };
        let request = match (request.vendor.map(|vendor| self.vendor_cards[vendor]), &request.beside_vendor) {
            (Some(CardOwner::Nobody), _) => return Err(Rejection::CardsMissing),
            (Some(CardOwner::Plugin), None) => return Ok(None),
            (Some(CardOwner::Plugin), Some(rest)) => rest,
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

pub(super) fn on_unknown_node(request: &Requests) -> Result<(), Rejection> {
    Devices::default().fits(request)
}
