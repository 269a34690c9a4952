//! The fields that we read of each Kubernetes object, and nothing else.

mod advisory;
mod facts;
pub mod field;
mod keys;
mod labels;
mod meta;
mod node;
mod object;
mod placement;
mod pod;
mod pod_bounds;
mod presence;
mod quantity;
mod selector;

pub use self::{
    advisory::{Advisory, AdvisoryKind},
    facts::{Load, PodFacts},
    field::FieldError,
    keys::{MANAGED, MIRROR, NOMINATED},
    meta::{Meta, OwnerReference, SmallMap, StringMap, Text, nullable},
    node::{Node, Taint},
    object::{Custom, Object, ObjectKind},
    pod::{Container, Flaw, Pod, PodSpec, PodStatus, Resources, Toleration},
    quantity::{Quantity, QuantityError, ResourceList},
    selector::{LabelSelector, NodeSelectorTerm, Requirement},
};
pub(crate) use self::{
    advisory::{Member, QueueAffinity},
    labels::{Label, LabelDigest, LabelKey, LabelSet, PodSelector},
    placement::SpreadConstraint,
    pod_bounds::AgentAnnotations,
    presence::{Force, PodTerm},
    selector::{NodeSelector, Operator},
};
