//! Koordinator's resource names, annotations and labels.

use std::sync::LazyLock;

use crate::{
    model::{Amounts, DeviceKind, Dimension, Family, PerKind, VENDOR_GPUS},
    objects::{FieldError, ResourceList},
};

pub const GPU: &str = "koordinator.sh/gpu";
pub const GPU_CORE: &str = "koordinator.sh/gpu-core";
pub const GPU_MEMORY: &str = "koordinator.sh/gpu-memory";
pub const GPU_MEMORY_RATIO: &str = "koordinator.sh/gpu-memory-ratio";
pub const GPU_SHARED: &str = "koordinator.sh/gpu.shared";
pub(super) const SHARE_NAMES: [&str; 5] = [GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED];

pub(super) const ANNOTATION_DOMAIN: &str = "scheduling.koordinator.sh";
pub const DEVICE_ALLOCATED: &str = "scheduling.koordinator.sh/device-allocated";
pub const RESERVATION_ALLOCATED: &str = "scheduling.koordinator.sh/reservation-allocated";
pub(super) const ALLOCATE_HINT: &str = "scheduling.koordinator.sh/device-allocate-hint";
pub(super) const JOINT_ALLOCATE: &str = "scheduling.koordinator.sh/device-joint-allocate";
pub(super) const PARTITION_SPEC: &str = "scheduling.koordinator.sh/gpu-partition-spec";
pub(super) const GPU_PARTITIONS: &str = "scheduling.koordinator.sh/gpu-partitions";

pub(super) const GPU_VENDOR: &str = "node.koordinator.sh/gpu-vendor";
pub(super) const PARTITION_POLICY: &str = "node.koordinator.sh/gpu-partition-policy";
pub(super) const ISOLATION_PROVIDER: &str = "koordinator.sh/gpu-isolation-provider";

/// The API of Device and Reservation objects.
pub const KOORDINATOR_API: &str = "/apis/scheduling.koordinator.sh/v1alpha1";

const PREFIX: &str = "koordinator.sh/";
const LEGACY_PREFIX: &str = "kubernetes.io/";

/// The name that is made from each kind's own, in the current and the legacy spelling.
static BY_KIND: LazyLock<PerKind<[String; 2]>> =
    LazyLock::new(|| PerKind::from_fn(|kind| [PREFIX, LEGACY_PREFIX].map(|prefix| format!("{prefix}{kind}"))));

static NAMES: LazyLock<PerKind<Vec<&str>>> = LazyLock::new(|| {
    PerKind::from_fn(|kind| match kind.family() {
        Family::Card => {
            let legacy = [
                "kubernetes.io/gpu",
                "kubernetes.io/gpu-core",
                "kubernetes.io/gpu-memory",
                "kubernetes.io/gpu-memory-ratio",
            ];
            [&SHARE_NAMES[..], &VENDOR_GPUS, &legacy].concat()
        }
        Family::Percent => BY_KIND[kind].iter().map(String::as_str).collect(),
    })
});

pub(super) fn resource_names(kind: DeviceKind) -> &'static [&'static str] {
    &NAMES[kind]
}

pub(super) fn kind_of(resource: &str) -> Option<DeviceKind> {
    DeviceKind::ALL.into_iter().find(|kind| resource_names(*kind).contains(&resource))
}

/// The resource in which one dimension of a device is counted.
pub fn resource_of(kind: DeviceKind, dimension: Dimension) -> &'static str {
    match (kind.family(), dimension) {
        (Family::Card, Dimension::Core) => GPU_CORE,
        (Family::Card, Dimension::Memory) => GPU_MEMORY,
        (Family::Card, Dimension::Ratio) => GPU_MEMORY_RATIO,
        (Family::Percent, _) => &BY_KIND[kind][0],
    }
}

pub fn dimension_of(kind: DeviceKind, resource: &str) -> Option<Dimension> {
    let resource = current_name(resource);
    kind.dimensions().find(|dimension| resource_of(kind, *dimension) == resource)
}

/// The `koordinator.sh/` name for a legacy `kubernetes.io/` one; any other name as it is.
pub(super) fn current_name(name: &str) -> &str {
    let Some((legacy, kind)) = name.strip_prefix(LEGACY_PREFIX).and_then(|rest| Some((rest, kind_of(name)?))) else {
        return name;
    };
    resource_names(kind).iter().find(|current| current.strip_prefix(PREFIX) == Some(legacy)).map_or(name, |it| it)
}

/// A resource name without Koordinator's domain, for tables.
pub fn short_name(resource: &str) -> &str {
    resource.trim_start_matches(PREFIX)
}

/// The amounts of `kind` in a resource list. Other names are ignored.
pub(super) fn read_amounts(kind: DeviceKind, resources: &ResourceList) -> Result<Amounts, FieldError> {
    let mut amounts = Amounts::default();
    for (name, quantity) in resources.iter() {
        if let Some(dimension) = dimension_of(kind, name) {
            amounts[dimension] = quantity.value().map_err(|error| FieldError::new(name, error))?;
        }
    }
    Ok(amounts)
}
