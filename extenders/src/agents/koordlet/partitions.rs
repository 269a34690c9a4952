//! The partition table in a Device, and the Node labels that stand in for one.

use serde::Deserialize;

use super::names::{GPU_PARTITIONS, GPU_VENDOR, PARTITION_POLICY};
use crate::{
    model::{Device, GPU_MODEL, Inventory, Partition, PartitionTable, Partitioning, position_of_minor},
    objects::{FieldError, Meta, Node, Quantity, SmallMap, field},
};

const MAX_PARTITIONS: usize = 1024;
const NVLINK_MODELS: [&str; 3] = ["H100", "H800", "H20"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    minors: Vec<u32>,
    #[serde(default)]
    allocation_score: i32,
    ring_bus_bandwidth: Option<Quantity>,
}

fn honors(metadata: &Meta) -> bool {
    metadata.label(PARTITION_POLICY).is_some_and(|policy| policy.eq_ignore_ascii_case("Honor"))
}

pub(super) fn declared_partitions(
    device: &Meta,
    cards: &[Device],
) -> Result<Option<(PartitionTable, bool)>, FieldError> {
    let Some(table) = field::annotation::<SmallMap<Vec<Listed>>>(device, GPU_PARTITIONS)? else { return Ok(None) };
    if table.iter().map(|(_, listed)| listed.len()).sum::<usize>() > MAX_PARTITIONS {
        return Err(FieldError::new(GPU_PARTITIONS, format_args!("more than {MAX_PARTITIONS} partitions")));
    }
    let mut partitions = Vec::new();
    for (key, listed) in table.iter() {
        for (at, listed) in listed.iter().enumerate() {
            let fault =
                |field, problem| FieldError::in_annotation(GPU_PARTITIONS, format!("{key}[{at}].{field}"), problem);
            let size = key.parse().ok().filter(|&size: &u32| size as usize == listed.minors.len());
            let size = size.ok_or_else(|| fault("minors", format!("must list {key} cards")))?;
            let bandwidth = listed.ring_bus_bandwidth.as_ref().map(Quantity::value).transpose();
            partitions.push(Partition {
                size,
                cards: listed.minors.iter().filter_map(|&minor| position_of_minor(cards, minor)).collect(),
                score: listed.allocation_score,
                bandwidth: bandwidth.map_err(|error| fault("ringBusBandwidth", error.to_string()))?,
            });
        }
    }
    Ok(Some((PartitionTable::new(partitions), honors(device))))
}

/// koord-manager, where it runs, copies the vendor and the model from the Device to the Node.
pub(super) fn partitioning(inventory: &Inventory, node: &Node) -> Partitioning {
    let node = &node.metadata;
    let (model, vendor) = match node.label(GPU_MODEL) {
        Some(model) => (Some(model), node.label(GPU_VENDOR)),
        None => (inventory.gpu_model.as_deref(), inventory.gpu_vendor.as_deref()),
    };
    Partitioning {
        has_nvlink: model.is_some_and(|model| NVLINK_MODELS.contains(&model)) && is_nvidia(vendor),
        is_honored: inventory.partitions.as_ref().map_or_else(|| honors(node), |(_, is_honored)| *is_honored),
    }
}

/// An absent vendor label means NVIDIA.
pub(super) fn is_nvidia(vendor: Option<&str>) -> bool {
    vendor.is_none_or(|vendor| vendor.is_empty() || vendor.eq_ignore_ascii_case("nvidia"))
}
