//! Which Reservations a pod may use, and whether it must.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::Deserialize;

use super::reservation::{Policy, Reservation};
use crate::objects::{Meta, Node, NodeSelectorTerm, StringMap, Taint, Text, Toleration, field, nullable};

#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ReservationAffinity {
    name: Text,
    reservation_selector: StringMap,
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
    #[serde(deserialize_with = "nullable")]
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    reservation_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug)]
pub(crate) enum ReservationUse {
    /// It has only unreserved room.
    None,
    /// It uses a Reservation that it owns where one can serve it. With an affinity it must.
    Owner(Arc<Consumer>),
    /// It may take what any Reservation leaves unused, without becoming its consumer.
    Borrower,
    /// It is itself a Reservation that is being placed.
    Placing(Policy),
}

#[derive(Debug)]
pub(crate) struct Consumer {
    /// Without its annotations. None stands for a pod that owns no Reservation.
    pod: Option<Meta>,
    affinity: Option<ReservationAffinity>,
}

impl ReservationUse {
    pub fn by_owner(pod: &Meta, affinity: Option<ReservationAffinity>) -> Self {
        let pod = Meta {
            name: pod.name.clone(),
            namespace: pod.namespace.clone(),
            uid: pod.uid.clone(),
            labels: pod.labels.clone(),
            owner_references: pod.owner_references.clone(),
            ..Meta::default()
        };
        Self::Owner(Arc::new(Consumer { pod: Some(pod), affinity }))
    }

    /// The same for a pod that owns no Reservation.
    pub fn as_stranger(&self) -> Self {
        match self {
            Self::Owner(consumer) => Self::Owner(Arc::new(Consumer { pod: None, affinity: consumer.affinity.clone() })),
            Self::None | Self::Borrower | Self::Placing(_) => self.clone(),
        }
    }

    pub fn needs_reservation(&self) -> bool {
        matches!(self, Self::Owner(consumer) if consumer.affinity.is_some())
    }

    /// Whether unreserved room is enough, whatever Reservations the node has.
    pub fn takes_unreserved_room(&self) -> bool {
        !self.needs_reservation() && !matches!(self, Self::Placing(_))
    }

    pub fn may_consume(&self, reservation: &Reservation, node: &Node) -> bool {
        let Self::Owner(consumer) = self else { return false };
        consumer.affinity.as_ref().unwrap_or(&ReservationAffinity::default()).admits(reservation, node)
            && consumer.pod.as_ref().is_some_and(|pod| reservation.serves(pod))
    }
}

/// It leaves out who the pod is, so that the replicas of a workload hash alike.
impl Hash for ReservationUse {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Owner(consumer) => consumer.affinity.hash(state),
            Self::Placing(policy) => policy.hash(state),
            Self::None | Self::Borrower => {}
        }
    }
}

impl ReservationAffinity {
    /// Refuses rules that Kubernetes would, and more than we test on every node.
    pub fn check(&self) -> Result<(), String> {
        let terms = self.required.iter().flat_map(|required| &required.reservation_selector_terms);
        let mut rules = terms.clone().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        field::check_rule_count(terms.count().max(rules.clone().count()) + self.tolerations.len())?;
        rules.try_for_each(field::check_requirement)
    }

    fn admits(&self, reservation: &Reservation, node: &Node) -> bool {
        let metadata = &reservation.metadata;
        if !self.name.is_empty() {
            return self.name == metadata.name;
        }
        let tolerated = |taint: &Taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        let label = |key: &str| metadata.label(key).or_else(|| node.metadata.label(key));
        let meets = |terms: &Terms| {
            let named = terms.reservation_selector_terms.iter().flat_map(|term| &term.match_expressions);
            let labels = named.filter_map(|rule| Some((rule.key.clone(), Text::from(label(&rule.key)?)))).collect();
            terms.reservation_selector_terms.iter().any(|term| term.matches(&metadata.name, &labels))
        };
        reservation.taints.iter().all(tolerated)
            && self.reservation_selector.iter().all(|(key, value)| label(key) == Some(value))
            && self.required.as_ref().is_none_or(meets)
    }
}
