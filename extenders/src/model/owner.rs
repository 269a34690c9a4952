//! The pods that a Reservation is for.

use serde::Deserialize;

use crate::objects::{LabelSelector, Meta, OwnerReference, Text, field};

/// One entry of `spec.owners`. All of its parts must match.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Owner {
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

fn allows(wanted: &str, actual: &str) -> bool {
    wanted.is_empty() || wanted == actual
}

impl Owner {
    pub fn matches(&self, pod: &Meta) -> bool {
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
