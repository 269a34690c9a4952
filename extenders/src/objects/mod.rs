//! The fields that we read of each Kubernetes object, and nothing else.

mod facts;
pub mod field;
mod keys;
mod meta;
mod node;
mod object;
mod pod;
mod pod_bounds;
mod quantity;
mod selector;

pub(crate) use self::pod_bounds::AgentAnnotations;
pub use self::{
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
