//! The one table of resource combinations: which names may go together, and what they mean per device.

use smallvec::SmallVec;

use super::names::{GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED, resource_of};
use crate::model::{AMD_GPU, Amounts, DCU_GPU, DeviceKind, Dimension, Family, NVIDIA_GPU, RequestError, WHOLE};

/// A pod's non-zero totals for one kind of device.
#[derive(Default)]
pub(super) struct Asked(pub SmallVec<[(&'static str, i64); 4]>);

/// A number of devices and the amounts on each.
type Split = (i64, Amounts);

#[derive(Debug, thiserror::Error)]
enum BadAmounts {
    #[error(
        "{} is not a valid request: use one vendor name, koordinator.sh/gpu alone, or one of gpu-memory and \
         gpu-memory-ratio with optional gpu-core and gpu.shared",
        names.join(" with ")
    )]
    Combination { names: Vec<&'static str> },
    #[error("{name}: {value} must be at most 100 or a multiple of 100")]
    NotPercent { name: &'static str, value: i64 },
    #[error("{name}: {value} does not divide evenly over {GPU_SHARED}: {shares}")]
    Uneven { name: &'static str, value: i64, shares: i64 },
    #[error("{name}: {value} over {GPU_SHARED}: {shares} is more than 100 a card")]
    AboveOneCard { name: &'static str, value: i64, shares: i64 },
}

struct Row {
    required: &'static [&'static str],
    optional: &'static [&'static str],
    split: fn(&Asked) -> Result<Split, BadAmounts>,
}

const CARD_ROWS: &[Row] = &[
    Row { required: &[NVIDIA_GPU], optional: &[], split: whole_cards },
    Row { required: &[AMD_GPU], optional: &[], split: whole_cards },
    Row { required: &[DCU_GPU], optional: &[], split: whole_cards },
    Row { required: &[GPU], optional: &[], split: shorthand },
    Row { required: &[GPU_MEMORY_RATIO], optional: &[GPU_CORE], split: by_ratio },
    Row { required: &[GPU_MEMORY], optional: &[GPU_CORE], split: by_bytes },
    Row { required: &[GPU_SHARED, GPU_MEMORY_RATIO], optional: &[GPU_CORE], split: over_cards },
    Row { required: &[GPU_SHARED, GPU_MEMORY], optional: &[GPU_CORE], split: over_cards },
];

/// How many devices a valid percentage spans.
pub(super) fn devices_in(percent: i64) -> Option<i64> {
    (percent <= WHOLE || percent % WHOLE == 0).then_some((percent / WHOLE).max(1))
}

impl Asked {
    pub fn split(&self, kind: DeviceKind) -> Result<Split, RequestError> {
        let split = match kind.family() {
            Family::Card => self.split_cards(),
            Family::Percent => self
                .percent(resource_of(kind, Dimension::Ratio))
                .map(|(percent, devices)| (devices, Amounts { ratio: percent / devices, ..Amounts::default() })),
        };
        split.map_err(|error| RequestError::Invalid(kind, error.to_string()))
    }

    fn split_cards(&self) -> Result<Split, BadAmounts> {
        let matches = |row: &&Row| {
            row.required.iter().all(|name| self.get(name) > 0)
                && self.names().all(|name| row.required.contains(&name) || row.optional.contains(&name))
        };
        let unlisted = || BadAmounts::Combination { names: self.names().collect() };
        (CARD_ROWS.iter().find(matches).ok_or_else(unlisted)?.split)(self)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(name, _)| *name)
    }

    pub fn get(&self, wanted: &str) -> i64 {
        self.0.iter().find(|(name, _)| *name == wanted).map_or(0, |(_, amount)| *amount)
    }

    /// The amount, and how many devices it spans.
    fn percent(&self, name: &'static str) -> Result<(i64, i64), BadAmounts> {
        let value = self.get(name);
        Ok((value, devices_in(value).ok_or(BadAmounts::NotPercent { name, value })?))
    }

    fn per_share(&self, name: &'static str) -> Result<i64, BadAmounts> {
        let (value, shares) = (self.get(name), self.get(GPU_SHARED));
        if value % shares != 0 {
            return Err(BadAmounts::Uneven { name, value, shares });
        }
        if value / shares > WHOLE {
            return Err(BadAmounts::AboveOneCard { name, value, shares });
        }
        Ok(value / shares)
    }
}

fn whole_cards(asked: &Asked) -> Result<Split, BadAmounts> {
    let cards = asked.0.iter().map(|(_, cards)| cards).sum();
    Ok((cards, Amounts { core: WHOLE, ratio: WHOLE, ..Amounts::default() }))
}

fn shorthand(asked: &Asked) -> Result<Split, BadAmounts> {
    let (percent, cards) = asked.percent(GPU)?;
    Ok((cards, Amounts { core: percent / cards, ratio: percent / cards, ..Amounts::default() }))
}

fn by_ratio(asked: &Asked) -> Result<Split, BadAmounts> {
    let ((core, _), (ratio, cards)) = (asked.percent(GPU_CORE)?, asked.percent(GPU_MEMORY_RATIO)?);
    Ok((cards, Amounts { core: core / cards, ratio: ratio / cards, ..Amounts::default() }))
}

fn by_bytes(asked: &Asked) -> Result<Split, BadAmounts> {
    Ok((1, Amounts { core: asked.percent(GPU_CORE)?.0, memory: asked.get(GPU_MEMORY), ..Amounts::default() }))
}

fn over_cards(asked: &Asked) -> Result<Split, BadAmounts> {
    let (shares, bytes) = (asked.get(GPU_SHARED), asked.get(GPU_MEMORY));
    if (1..shares).contains(&bytes) {
        return Err(BadAmounts::Uneven { name: GPU_MEMORY, value: bytes, shares });
    }
    let (core, ratio) = (asked.per_share(GPU_CORE)?, asked.per_share(GPU_MEMORY_RATIO)?);
    Ok((shares, Amounts { core, ratio, memory: bytes / shares }))
}
