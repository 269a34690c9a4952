//! Which Reservations a pod may use, and whether it must.

use serde::Deserialize;

use super::{Policy, RESERVATION_AFFINITY, RESERVATION_IGNORED, Reservation};
use crate::{
    field::{self, FieldError},
    objects::{
        LabelSelector, Meta, Node, NodeSelectorTerm, OwnerReference, StringMap, Taint, Text, Toleration, nullable,
    },
};

#[derive(Clone, Debug)]
pub(crate) enum Claim {
    /// Uses a Reservation that it owns where one can serve it. With an affinity it must.
    Owner(Box<Claimant>),
    /// May take what any hold leaves unused, without becoming its consumer.
    Borrower,
    /// A Reservation that is itself being placed.
    Hold(Policy),
}

#[derive(Clone, Debug)]
pub(crate) struct Claimant {
    /// Without its annotations.
    pod: Meta,
    affinity: Option<Affinity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Affinity {
    name: Text,
    reservation_selector: StringMap,
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
    #[serde(deserialize_with = "nullable")]
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    reservation_selector_terms: Vec<NodeSelectorTerm>,
}

/// One entry of `spec.owners`. All of its parts must match.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Owner {
    object: Option<Reference>,
    controller: Option<Reference>,
    #[serde(deserialize_with = "field::selector")]
    label_selector: Option<LabelSelector>,
}

/// An empty field matches anything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_version: Text,
    kind: Text,
    namespace: Text,
    name: Text,
    uid: Text,
    controller: Option<bool>,
}

impl Claim {
    pub fn of(pod: &Meta) -> Result<Self, FieldError> {
        let affinity: Option<Affinity> = field::annotation(pod, RESERVATION_AFFINITY)?;
        let terms =
            affinity.iter().flat_map(|affinity| &affinity.required).flat_map(|it| &it.reservation_selector_terms);
        let mut rules = terms.clone().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        let fault = |problem| FieldError::in_annotation(RESERVATION_AFFINITY, "reservationSelectorTerms", problem);
        let tolerations = affinity.as_ref().map_or(0, |affinity| affinity.tolerations.len());
        field::check_rule_count(terms.count().max(rules.clone().count()) + tolerations).map_err(fault)?;
        rules.try_for_each(field::check_requirement).map_err(fault)?;

        if pod.label(RESERVATION_IGNORED).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            let conflict = || FieldError::new(RESERVATION_AFFINITY, format!("cannot go with {RESERVATION_IGNORED}"));
            return if affinity.is_some() { Err(conflict()) } else { Ok(Self::Borrower) };
        }
        let pod = Meta {
            name: pod.name.clone(),
            namespace: pod.namespace.clone(),
            uid: pod.uid.clone(),
            labels: pod.labels.clone(),
            owner_references: pod.owner_references.clone(),
            ..Meta::default()
        };
        Ok(Self::Owner(Box::new(Claimant { pod, affinity })))
    }

    pub fn needs_reservation(&self) -> bool {
        matches!(self, Self::Owner(claimant) if claimant.affinity.is_some())
    }

    /// Whether unreserved room is enough, whatever holds the node has.
    pub fn is_content_with_the_node(&self) -> bool {
        !self.needs_reservation() && !matches!(self, Self::Hold(_))
    }

    pub fn may_consume(&self, reservation: &Reservation, node: &Node) -> bool {
        let Self::Owner(claimant) = self else { return false };
        reservation.is_consumable()
            && claimant.affinity.as_ref().unwrap_or(&Affinity::default()).admits(reservation, node)
            && reservation.owners.iter().any(|owner| owner.matches(&claimant.pod))
    }
}

impl Affinity {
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

fn allows(wanted: &str, actual: &str) -> bool {
    wanted.is_empty() || wanted == actual
}

impl Owner {
    fn matches(&self, pod: &Meta) -> bool {
        let controls = |wanted: &Reference| {
            allows(&wanted.namespace, &pod.namespace) && pod.owner_references.iter().any(|owner| wanted.is_owner(owner))
        };
        self.object.as_ref().is_none_or(|wanted| wanted.is_pod(pod))
            && self.controller.as_ref().is_none_or(controls)
            && self.label_selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels))
    }
}

impl Reference {
    fn is_pod(&self, pod: &Meta) -> bool {
        allows(&self.uid, &pod.uid)
            && allows(&self.name, &pod.name)
            && allows(&self.namespace, &pod.namespace)
            && allows(&self.api_version, "v1")
    }

    fn is_owner(&self, owner: &OwnerReference) -> bool {
        allows(&self.uid, &owner.uid)
            && allows(&self.name, &owner.name)
            && allows(&self.kind, &owner.kind)
            && allows(&self.api_version, &owner.api_version)
            && self.controller.is_none_or(|wanted| owner.controller == Some(wanted))
    }
}
