//! koordlet as a `NodeAgent`.

use jiff::Timestamp;

use super::{
    admission::validate,
    inventory::{node_totals, read_inventory},
    names::{
        ANNOTATION_DOMAIN, DEVICE_ALLOCATED, GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED, RESERVATION_ALLOCATED,
        resource_names,
    },
    partitions::partitioning,
    record::{grant_annotations, read_grant},
    request::read_request,
    spelling::expand_pod,
};
use crate::{
    agents::node_agent::{BindPlan, GuardedKey, IsHosted, NodeAgent, NodeSource},
    model::{DeviceKind, Grant, Inventory, LostUse, Partitioning, Request, RequestError},
    objects::{FieldError, Node, Pod, Quantity},
};

pub struct Koordlet;

impl NodeAgent for Koordlet {
    fn name(&self) -> &'static str {
        "koordlet"
    }

    fn resource_names(&self, kind: DeviceKind) -> &[&'static str] {
        resource_names(kind)
    }

    fn annotation_domain(&self) -> &'static str {
        ANNOTATION_DOMAIN
    }

    fn guarded_keys(&self) -> &[GuardedKey] {
        &[GuardedKey { name: DEVICE_ALLOCATED, blank: "{}" }, GuardedKey { name: RESERVATION_ALLOCATED, blank: "" }]
    }

    fn inventory(&self, source: NodeSource) -> Option<Result<Inventory, FieldError>> {
        let NodeSource::Device(device) = source else { return None };
        Some(match &device.unreadable {
            Some(why) => Err(FieldError::new("Device", why)),
            None => read_inventory(&device.metadata, &device.spec),
        })
    }

    fn request(&self, pod: &Pod, is_hosted: IsHosted) -> Result<Option<Request>, RequestError> {
        read_request(pod, is_hosted)
    }

    fn recorded(&self, pod: &Pod) -> Result<Option<Grant>, FieldError> {
        read_grant(&pod.metadata)
    }

    fn bind_plan(&self, _: &Pod, grant: &Grant, _: Timestamp) -> BindPlan {
        BindPlan { annotations: grant_annotations(grant), ..BindPlan::default() }
    }

    fn node_totals(&self, inventory: &Inventory, lost: &LostUse) -> Vec<(&'static str, Quantity)> {
        node_totals(inventory, lost)
    }

    fn advertises_shares(&self, node: &Node) -> bool {
        node.status.allocatable.get(GPU_MEMORY_RATIO).is_some_and(|amount| amount.value().is_ok_and(|it| it > 0))
    }

    fn ignored_by_scheduler(&self) -> &[&'static str] {
        &[GPU_SHARED]
    }

    fn partitioning(&self, inventory: &Inventory, node: &Node) -> Partitioning {
        partitioning(inventory, node)
    }

    fn mutate(&self, pod: &mut Pod, is_hosted: IsHosted) {
        if [GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED].into_iter().all(is_hosted) {
            expand_pod(pod, is_hosted);
        }
    }

    fn validate(&self, pod: &Pod, is_hosted: IsHosted) -> Result<Vec<String>, RequestError> {
        validate(pod, is_hosted)
    }
}
