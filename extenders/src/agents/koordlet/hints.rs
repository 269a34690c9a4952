//! The pod annotations that steer the choice of devices.

use serde::{Deserialize, Serialize};

use super::names::{ALLOCATE_HINT, JOINT_ALLOCATE, PARTITION_SPEC};
use crate::{
    model::{DeviceKind, Family, Joint, PartitionSpec},
    objects::{FieldError, LabelSelector, Meta, Quantity, SmallMap, Text, field, nullable},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Hint {
    #[serde(deserialize_with = "field::selector")]
    pub selector: Option<LabelSelector>,
    #[serde(deserialize_with = "field::selector")]
    pub vf_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "nullable")]
    pub allocate_strategy: AllocateStrategy,
    #[serde(deserialize_with = "nullable")]
    pub exclusive_policy: ExclusivePolicy,
    #[serde(deserialize_with = "nullable")]
    pub required_topology_scope: HintScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum AllocateStrategy {
    ApplyForAll,
    RequestsAsCount,
    #[default]
    #[serde(rename = "")]
    Unset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum ExclusivePolicy {
    DeviceLevel,
    PCIeLevel,
    #[default]
    #[serde(rename = "")]
    Unset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum HintScope {
    #[default]
    #[serde(rename = "")]
    Unset,
    Node,
    #[serde(rename = "NUMANode")]
    NumaNode,
    PCIe,
    Device,
}

impl Hint {
    pub fn of(pod: &Meta, kind: DeviceKind) -> Result<Self, FieldError> {
        let hints: SmallMap<Self> = field::annotation(pod, ALLOCATE_HINT)?.unwrap_or_default();
        let hint = hints.iter().find(|(type_name, _)| DeviceKind::named(type_name) == Some(kind));
        Ok(hint.map(|(_, hint)| hint.clone()).unwrap_or_default())
    }

    /// Without the fields that mean nothing for this kind and number of devices.
    pub fn applied_to(mut self, kind: DeviceKind, count: i64) -> Self {
        match kind.family() {
            Family::Card => self.allocate_strategy = AllocateStrategy::Unset,
            Family::Percent => self.required_topology_scope = HintScope::Unset,
        }
        if count > 1 {
            self.allocate_strategy = AllocateStrategy::Unset;
        }
        self
    }
}

/// None unless the annotation lists both cards and NICs.
pub(super) fn read_joint(pod: &Meta) -> Result<Option<Joint>, FieldError> {
    #[derive(Default, Deserialize)]
    enum RequiredScope {
        SamePCIe,
        #[default]
        #[serde(rename = "")]
        Unset,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
    struct Written {
        #[serde(deserialize_with = "nullable")]
        device_types: Vec<Text>,
        #[serde(deserialize_with = "nullable")]
        required_scope: RequiredScope,
    }

    let written: Written = field::annotation(pod, JOINT_ALLOCATE)?.unwrap_or_default();
    let lists = |kind| written.device_types.iter().any(|name| DeviceKind::named(name) == Some(kind));
    Ok((lists(DeviceKind::Gpu) && lists(DeviceKind::Rdma)).then_some(match written.required_scope {
        RequiredScope::SamePCIe => Joint::SamePCIe,
        RequiredScope::Unset => Joint::Preferred,
    }))
}

pub(super) fn read_partition_spec(pod: &Meta) -> Result<Option<PartitionSpec>, FieldError> {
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
    Ok(Some(PartitionSpec {
        best_tier_only: written.allocate_policy == Some(Policy::Restricted),
        least_bandwidth: least_bandwidth.map_err(fault)?,
    }))
}
