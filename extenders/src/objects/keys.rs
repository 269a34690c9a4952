//! The pod annotations that must be read whatever else is wrong with the pod.

/// The pod's PodGroup.
pub const GROUP_NAME: &str = "scheduling.k8s.io/group-name";
/// The pod stands for a static one, which a kubelet runs from a file.
pub const MIRROR: &str = "kubernetes.io/config.mirror";
/// The pod's Binding must pass the Binding gate.
pub const MANAGED: &str = "extender-gateway.io/managed";
/// The node that we nominated, which tells our nominations from the scheduler's.
pub const NOMINATED: &str = "extender-gateway.io/nominated";
