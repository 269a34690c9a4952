//! Amounts in the API, where the percent of a device that is not a card goes under the name of its kind.

use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    model::{Amounts, DeviceKind, Family},
    objects::SmallMap,
};

#[derive(Clone, Copy, Debug)]
pub struct ReportedAmounts {
    percent_key: &'static str,
    amounts: Amounts,
}

fn percent_key(kind: DeviceKind) -> &'static str {
    match kind.family() {
        Family::Card => "ratio",
        Family::Percent => kind.name(),
    }
}

impl ReportedAmounts {
    pub(super) fn new(kind: DeviceKind, amounts: Amounts) -> Self {
        Self { percent_key: percent_key(kind), amounts }
    }
}

impl Deref for ReportedAmounts {
    type Target = Amounts;

    fn deref(&self) -> &Amounts {
        &self.amounts
    }
}

impl PartialEq for ReportedAmounts {
    fn eq(&self, other: &Self) -> bool {
        self.amounts == other.amounts
    }
}

impl Serialize for ReportedAmounts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let kinds =
            DeviceKind::ALL.into_iter().filter(|kind| kind.is_default() || percent_key(*kind) == self.percent_key);
        let percents = kinds.map(percent_key).map(|key| (key, if key == self.percent_key { self.ratio } else { 0 }));
        to.collect_map([("core", self.core), ("memory", self.memory)].into_iter().chain(percents))
    }
}

impl<'de> Deserialize<'de> for ReportedAmounts {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = SmallMap::<i64>::deserialize(from)?;
        let amount = |key| written.get(key).copied().unwrap_or(0);
        let keys = DeviceKind::ALL.into_iter().map(percent_key).filter(|key| written.get(key).is_some());
        let percent_key = keys.max_by_key(|key| amount(key)).unwrap_or(percent_key(DeviceKind::Gpu));
        let amounts = Amounts { core: amount("core"), memory: amount("memory"), ratio: amount(percent_key) };
        Ok(Self { percent_key, amounts })
    }
}
