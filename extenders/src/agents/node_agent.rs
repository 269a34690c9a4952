//! What the gateway needs to know of a node agent.

use jiff::Timestamp;

use crate::{
    model::{DeviceKind, Grant, Inventory, LostUse, Partitioning, Request, RequestError},
    objects::{Custom, FieldError, Node, Pod, Quantity},
};

/// The object of a node that has just been read. An agent lists its devices in one of the two.
#[derive(Clone, Copy)]
pub enum NodeSource<'a> {
    Node(&'a Node),
    Device(&'a Custom),
}

/// Whether the config has a hosted extender manage this resource name.
pub type IsHosted<'a> = &'a dyn Fn(&str) -> bool;

/// What a bind must write so that the agent gives the containers their grant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BindPlan {
    pub annotations: Vec<(&'static str, String)>,
    pub labels: Vec<(&'static str, String)>,
    pub node_lock: Option<NodeLock>,
}

/// A Node annotation that is set before the Binding, and only while it is absent. The agent removes it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeLock {
    pub key: &'static str,
    pub value: String,
}

/// A pod annotation that the agent obeys, and that only the gateway may therefore write.
#[derive(Clone, Copy)]
pub struct GuardedKey {
    pub name: &'static str,
    /// A value that grants nothing. A Binding can overwrite an annotation but not remove it.
    pub blank: &'static str,
}

pub trait NodeAgent: Sync {
    fn name(&self) -> &'static str;

    /// Every resource name by which pods ask it for this kind of device.
    fn resource_names(&self, kind: DeviceKind) -> &[&'static str];

    /// The domain of the pod annotations that it reads.
    fn annotation_domain(&self) -> &'static str;

    /// For the webhooks, the admission policy and the fence.
    fn guarded_keys(&self) -> &[GuardedKey];

    /// None if the object does not show that the node runs this agent.
    fn inventory(&self, source: NodeSource) -> Option<Result<Inventory, FieldError>>;

    /// None if the pod asks for none of its hosted names.
    fn request(&self, pod: &Pod, is_hosted: IsHosted) -> Result<Option<Request>, RequestError>;

    /// The grant that `bind_plan` wrote on the pod, or that another scheduler did.
    fn recorded(&self, pod: &Pod) -> Result<Option<Grant>, FieldError>;

    fn bind_plan(&self, pod: &Pod, grant: &Grant, now: Timestamp) -> BindPlan;

    /// The totals that the Node must advertise and that the agent does not publish itself.
    fn node_totals(&self, _inventory: &Inventory, _lost: &LostUse) -> Vec<(&'static str, Quantity)> {
        Vec::new()
    }

    /// Whether the Node still advertises shares of cards, which shows that this agent has listed some there.
    fn advertises_shares(&self, _node: &Node) -> bool {
        false
    }

    /// The names that a scheduler must not look for in a Node's totals.
    fn ignored_by_scheduler(&self) -> &[&'static str] {
        &[]
    }

    fn partitioning(&self, _inventory: &Inventory, _node: &Node) -> Partitioning {
        Partitioning::default()
    }

    /// Rewrites a new pod's resources as the agent's own webhook would.
    fn mutate(&self, _pod: &mut Pod, _is_hosted: IsHosted) {}

    /// Refuses a new pod that could never run. Returns warnings about what is valid but probably not meant.
    fn validate(&self, pod: &Pod, is_hosted: IsHosted) -> Result<Vec<String>, RequestError> {
        self.request(pod, is_hosted).map(|_| Vec::new())
    }
}

impl BindPlan {
    /// The pod as it is once bound.
    pub fn applied_to(&self, mut pod: Pod, node: &str) -> Pod {
        pod.spec.node_name = node.into();
        self.annotations.iter().for_each(|(key, value)| pod.metadata.annotations.insert(key, value.into()));
        self.labels.iter().for_each(|(key, value)| pod.metadata.labels.insert(key, value.into()));
        pod
    }
}
