//! Groups of cards that are wired to work together.

use serde::Deserialize;

use super::{Device, GPU_MODEL, Inventory, is_nvidia, position};
use crate::{
    field::{self, FieldError},
    kind::DeviceKind,
    objects::{Meta, Node, SmallMap},
    quantity::Quantity,
    sets::DeviceSet,
};

pub const GPU_PARTITIONS: &str = "scheduling.koordinator.sh/gpu-partitions";
pub const PARTITION_POLICY: &str = "node.koordinator.sh/gpu-partition-policy";

const MAX_PARTITIONS: usize = 1024;
const NVLINK_MODELS: [&str; 3] = ["H100", "H800", "H20"];
const NVLINK_CARDS: u32 = 8;

#[derive(Debug)]
pub(crate) struct Partition {
    pub size: u32,
    /// Fewer than `size` when the table names a card that the node lacks.
    pub cards: DeviceSet,
    pub score: i32,
    pub bandwidth: Option<i64>,
}

/// By size, then best score first, then as listed.
#[derive(Debug)]
pub(crate) struct PartitionTable(Box<[Partition]>);

/// What a Node's labels say about partitions. They count only when its Device has no table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partitioning {
    has_nvlink: bool,
    /// Whole cards come only in partitions.
    pub is_honored: bool,
}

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

impl PartitionTable {
    pub(super) fn declared(device: &Meta, cards: &[Device]) -> Result<Option<(Self, bool)>, FieldError> {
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
                    cards: listed.minors.iter().filter_map(|&minor| position(cards, minor)).collect(),
                    score: listed.allocation_score,
                    bandwidth: bandwidth.map_err(|error| fault("ringBusBandwidth", error.to_string()))?,
                });
            }
        }
        partitions.sort_by_key(|partition| (partition.size, std::cmp::Reverse(partition.score)));
        Ok(Some((Self(partitions.into()), honors(device))))
    }

    /// Aligned groups of 1, 2, 4 and 8.
    fn nvlink(cards: &[Device]) -> Self {
        let group = |size, first| Partition {
            size,
            cards: (first..first + size).filter_map(|minor| position(cards, minor)).collect(),
            score: 1,
            bandwidth: None,
        };
        let groups = |size: u32| (0..NVLINK_CARDS / size).map(move |nth| group(size, nth * size));
        Self([1, 2, 4, 8].into_iter().flat_map(groups).collect())
    }

    pub fn of_size(&self, size: u32) -> &[Partition] {
        let rest = &self.0[self.0.partition_point(|partition| partition.size < size)..];
        &rest[..rest.partition_point(|partition| partition.size == size)]
    }

    pub fn best_of_size(&self, size: u32) -> &[Partition] {
        self.of_size(size).chunk_by(|a, b| a.score == b.score).next().unwrap_or_default()
    }
}

impl Inventory {
    pub(crate) fn partitioning(&self, node: &Node) -> Partitioning {
        let node = &node.metadata;
        let labels = if node.label(GPU_MODEL).is_some() { &node.labels } else { &self.labels };
        let is_nvlink_model = labels.text(GPU_MODEL).is_some_and(|model| NVLINK_MODELS.contains(&model));
        Partitioning {
            has_nvlink: is_nvlink_model && is_nvidia(labels),
            is_honored: self.partitions.as_ref().map_or_else(|| honors(node), |(_, is_honored)| *is_honored),
        }
    }

    pub(crate) fn partition_table(&self, partitioning: Partitioning) -> Option<&PartitionTable> {
        let built_in = || self.nvlink_groups.get_or_init(|| PartitionTable::nvlink(self.devices(DeviceKind::Gpu)));
        self.partitions.as_ref().map(|(table, _)| table).or_else(|| partitioning.has_nvlink.then(built_in))
    }
}
