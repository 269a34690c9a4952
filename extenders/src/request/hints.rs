//! The pod annotations that steer the choice of devices.

use serde::{Deserialize, Serialize};

use crate::{
    field::{self, FieldError},
    kind::DeviceKind,
    objects::{LabelSelector, Meta, SmallMap, Text, nullable},
    quantity::Quantity,
    strategy::Strategy,
};

pub const ALLOCATE_HINT: &str = "scheduling.koordinator.sh/device-allocate-hint";
pub const JOINT_ALLOCATE: &str = "scheduling.koordinator.sh/device-joint-allocate";
pub const PARTITION_SPEC: &str = "scheduling.koordinator.sh/gpu-partition-spec";
pub const PLACEMENT: &str = "extender-gateway.io/placement";
pub const ISOLATION_PROVIDER: &str = "koordinator.sh/gpu-isolation-provider";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Hint {
    #[serde(deserialize_with = "field::selector")]
    pub selector: Option<LabelSelector>,
    #[serde(deserialize_with = "field::selector")]
    pub vf_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "nullable")]
    pub allocate_strategy: AllocateStrategy,
    #[serde(deserialize_with = "nullable")]
    pub exclusive_policy: ExclusivePolicy,
    #[serde(deserialize_with = "nullable")]
    pub required_topology_scope: Scope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum AllocateStrategy {
    ApplyForAll,
    RequestsAsCount,
    #[default]
    #[serde(rename = "")]
    Unset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ExclusivePolicy {
    DeviceLevel,
    PCIeLevel,
    #[default]
    #[serde(rename = "")]
    Unset,
}

/// A level of a node's topology, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Scope {
    #[default]
    #[serde(rename = "")]
    Unset,
    Node,
    #[serde(rename = "NUMANode")]
    NumaNode,
    PCIe,
    Device,
}

/// How closely a pod's NICs must follow its cards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum Joint {
    SamePCIe,
    #[default]
    #[serde(rename = "")]
    Preferred,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartitionSpec {
    pub best_tier_only: bool,
    pub least_bandwidth: Option<i64>,
}

impl Hint {
    pub fn of(pod: &Meta, kind: DeviceKind) -> Result<Self, FieldError> {
        let hints: SmallMap<Self> = field::annotation(pod, ALLOCATE_HINT)?.unwrap_or_default();
        let hint = hints.iter().find(|(type_name, _)| DeviceKind::of_type(type_name) == Some(kind));
        Ok(hint.map(|(_, hint)| hint.clone()).unwrap_or_default())
    }
}

impl Joint {
    /// None unless the annotation lists both cards and NICs.
    pub fn of(pod: &Meta) -> Result<Option<Self>, FieldError> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        struct Written {
            #[serde(deserialize_with = "nullable")]
            device_types: Vec<Text>,
            #[serde(deserialize_with = "nullable")]
            required_scope: Joint,
        }

        let written: Written = field::annotation(pod, JOINT_ALLOCATE)?.unwrap_or_default();
        let lists = |kind| written.device_types.iter().any(|name| DeviceKind::of_type(name) == Some(kind));
        Ok((lists(DeviceKind::Gpu) && lists(DeviceKind::Rdma)).then_some(written.required_scope))
    }
}

impl PartitionSpec {
    pub fn of(pod: &Meta) -> Result<Option<Self>, FieldError> {
        #[derive(PartialEq, Deserialize)]
        enum Policy {
            Restricted,
            #[serde(alias = "")]
            BestEffort,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct Written {
            allocate_policy: Option<Policy>,
            ring_bus_bandwidth: Option<Quantity>,
        }

        let Some(written) = field::annotation::<Written>(pod, PARTITION_SPEC)? else { return Ok(None) };
        let least_bandwidth = written.ring_bus_bandwidth.as_ref().map(Quantity::value).transpose();
        let fault = |error| FieldError::in_annotation(PARTITION_SPEC, "ringBusBandwidth", error);
        Ok(Some(Self {
            best_tier_only: written.allocate_policy == Some(Policy::Restricted),
            least_bandwidth: least_bandwidth.map_err(fault)?,
        }))
    }
}

pub(super) fn preference(pod: &Meta) -> Result<Option<Strategy>, FieldError> {
    let written = pod.annotation(PLACEMENT).unwrap_or_default().trim();
    match written.to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "pack" | "mostallocated" => Ok(Some(Strategy::MostAllocated)),
        "spread" | "leastallocated" => Ok(Some(Strategy::LeastAllocated)),
        _ => Err(FieldError::new(PLACEMENT, format_args!("must be pack or spread, not {written:?}"))),
    }
}
