//! Groups of cards that are wired to work together.

use std::cmp::Reverse;

use super::{
    device::{Device, position_of_minor},
    sets::DeviceSet,
};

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

/// What a Node's labels say about partitions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Partitioning {
    /// It counts only when the inventory has no table.
    pub has_nvlink: bool,
    /// Whole cards come only in partitions.
    pub is_honored: bool,
}

/// What a pod requires of its partition.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct PartitionSpec {
    pub best_tier_only: bool,
    pub least_bandwidth: Option<i64>,
}

impl PartitionTable {
    pub fn new(mut partitions: Vec<Partition>) -> Self {
        partitions.sort_by_key(|partition| (partition.size, Reverse(partition.score)));
        Self(partitions.into())
    }

    /// Aligned groups of 1, 2, 4 and 8.
    pub(super) fn nvlink(cards: &[Device]) -> Self {
        let group = |size, first| Partition {
            size,
            cards: (first..first + size).filter_map(|minor| position_of_minor(cards, minor)).collect(),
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
