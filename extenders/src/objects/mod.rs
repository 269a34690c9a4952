//! The fields that we read of each Kubernetes object, and nothing else.

pub mod keys;
mod meta;
mod node;
mod object;
mod pod;
mod selector;

pub use meta::{Meta, OwnerReference, SmallMap, StringMap, Text, nullable};
pub use node::{Node, NodeSpec, NodeStatus, Taint};
pub use object::{Custom, Object, ObjectKind};
pub use pod::{Affinity, Container, Flaw, Pod, PodSpec, PodStatus, ResourceList, Resources, Toleration};
pub use selector::{LabelSelector, NodeSelector, NodeSelectorTerm, Operator, Requirement};
