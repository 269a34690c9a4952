//! One device of a node.

use std::sync::Arc;

use super::{amounts::Amounts, grant::VirtualFunction, sets::VfSet};
use crate::objects::{FieldError, LabelSelector, StringMap, Text};

pub const MAX_VFS_PER_DEVICE: usize = 1024;
pub const MAX_LABEL_SETS: usize = u128::BITS as usize;

#[derive(Debug)]
pub struct Device {
    pub id: Arc<str>,
    /// Its number on the node, by which people know it.
    pub minor: u32,
    pub healthy: bool,
    /// As reported, even when unhealthy.
    pub total: Amounts,
    pub numa: Option<i32>,
    pub pcie: Option<Text>,
    pub(crate) labels: LabelSetId,
    /// In order of bus address.
    pub(crate) vfs: Box<[VirtualFunction]>,
    pub(crate) vf_groups: Box<[(LabelSetId, VfSet)]>,
}

/// Each distinct set of a node's device labels once, so that a selector runs once per set rather than per device.
#[derive(Debug)]
pub struct LabelSets(Vec<StringMap>);

/// The default is the empty set.
#[derive(Clone, Copy, Debug, Default)]
pub struct LabelSetId(u8);

/// Which label sets a selector matches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches(u128);

impl Device {
    /// A healthy device with no labels, place or virtual functions.
    pub fn new(id: &str, minor: u32, total: Amounts) -> Self {
        let (numa, pcie, labels, vfs, vf_groups) = Default::default();
        Self { id: id.into(), minor, healthy: true, total, numa, pcie, labels, vfs, vf_groups }
    }

    pub(crate) fn vf_position(&self, bus_id: &str) -> Option<usize> {
        self.vfs.binary_search_by(|vf| vf.bus_id.as_str().cmp(bus_id)).ok()
    }
}

/// `devices` are in order of minor.
pub(crate) fn position_of_minor(devices: &[Device], minor: u32) -> Option<usize> {
    // Minors usually count from zero without gaps.
    let guess = minor as usize;
    if devices.get(guess).is_some_and(|device| device.minor == minor) {
        return Some(guess);
    }
    devices.binary_search_by_key(&minor, |device| device.minor).ok()
}

impl Default for LabelSets {
    fn default() -> Self {
        Self(vec![StringMap::default()])
    }
}

impl LabelSets {
    pub fn intern(&mut self, labels: StringMap) -> Result<LabelSetId, FieldError> {
        let at = self.0.iter().position(|known| *known == labels).unwrap_or(self.0.len());
        if at >= MAX_LABEL_SETS {
            return Err(FieldError::new(
                "labels",
                format_args!("more than {MAX_LABEL_SETS} different sets on one node"),
            ));
        }
        self.0.extend((at == self.0.len()).then_some(labels));
        Ok(LabelSetId(at as u8))
    }

    pub(crate) fn matches(&self, selector: &LabelSelector) -> Matches {
        let matching = self.0.iter().enumerate().filter(|(_, labels)| selector.matches(labels));
        Matches(matching.fold(0, |bits, (at, _)| bits | 1 << at))
    }
}

impl Matches {
    pub fn contains(self, labels: LabelSetId) -> bool {
        self.0 >> labels.0 & 1 == 1
    }
}
