//! A pod's place on a node, and how sure it is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::unaccounted::Unaccounted;
use crate::{
    model::Grant,
    objects::{PodFacts, Text},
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

#[derive(Clone, PartialEq)]
pub(super) struct Claim {
    pub pod: Arc<PodFacts>,
    pub stage: Stage,
    pub grant: Option<Grant>,
    pub unaccounted: Box<[Unaccounted]>,
    pub terminating: bool,
    /// Volcano says that it is evicting the pod, perhaps only as a trial.
    pub evicting: bool,
}

impl Claim {
    pub fn new(pod: Arc<PodFacts>, stage: Stage, grant: Option<Grant>) -> Self {
        Self { pod, stage, grant, unaccounted: Box::default(), terminating: false, evicting: false }
    }

    /// The name of the Reservation that a bound pod runs in.
    pub fn consumed_reservation(&self) -> Option<Text> {
        let reservation = self.grant.as_ref()?.reservation.as_ref().filter(|_| self.stage == Stage::Bound);
        reservation.map(|reservation| reservation.name.clone())
    }

    pub fn is_leaving(&self) -> bool {
        self.terminating || self.evicting
    }
}
