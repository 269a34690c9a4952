//! A pod that wants a node, with its request read once.

use std::{
    hash::BuildHasher,
    sync::{Arc, LazyLock},
};

use foldhash::quality::RandomState;

use super::{
    claim::{Claim, Stage},
    hosting::Hosting,
};
use crate::{
    agents::Requests,
    model::{Request, RequestError, Reservation},
    objects::{Pod, PodFacts},
};

#[derive(Clone, Debug)]
pub struct Applicant {
    pub pod: Arc<Pod>,
    pub facts: Arc<PodFacts>,
    /// None when it asks for nothing that we host.
    pub request: Option<Requests>,
}

impl Applicant {
    pub fn new(pod: Arc<Pod>, hosting: &Hosting) -> Result<Self, RequestError> {
        let request = hosting.requests(&pod)?;
        let check = |request: &Request| hosting.privileges.check(&request.privileged, &pod.metadata.namespace);
        request.iter().flat_map(Requests::all).try_for_each(check)?;
        Ok(Self::with_request(pod, request))
    }

    /// A Reservation that is being placed. It goes by its own name and UID.
    pub fn for_reservation(reservation: &Reservation, hosting: &Hosting) -> Result<Self, RequestError> {
        let request = hosting.agents.requests_of_reservation(reservation, &|name| hosting.hosts(name))?;
        let mut pod = reservation.template.clone();
        (pod.metadata.uid, pod.metadata.name) = (reservation.metadata.uid.clone(), reservation.metadata.name.clone());
        Ok(Self::with_request(Arc::new(pod), request))
    }

    pub fn with_request(pod: Arc<Pod>, request: Option<Requests>) -> Self {
        Self { facts: Arc::new(PodFacts::of(&pod)), pod, request }
    }

    /// Selects the claims of other pods at `stage` or beyond.
    pub(super) fn others_from(&self, stage: Stage) -> impl Fn(&Claim) -> bool + Copy {
        move |claim| claim.stage >= stage && claim.pod.uid != self.facts.uid
    }

    /// Equal for pods that fit the same nodes, apart from the Reservations that each owns.
    pub(super) fn shape(&self) -> u64 {
        // Seeded at random, so that nobody can write a pod that is taken for another's like.
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let (spec, facts) = (&self.pod.spec, &self.facts);
        let rules = (&spec.node_name, &spec.node_selector, spec.required_node_affinity(), &spec.tolerations);
        HASHER.hash_one((facts.load, &facts.extended, &self.request, rules, spec.has_unread_rules))
    }

    /// The same for a pod that owns no Reservation.
    pub(super) fn as_stranger(&self) -> Self {
        let mut stranger = self.clone();
        for request in stranger.request.iter_mut().flat_map(Requests::all_mut) {
            request.set_reservation_use(&request.reservation_use().as_stranger());
        }
        stranger
    }
}
