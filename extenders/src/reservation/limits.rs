//! The quantities that a Reservation lets its consumers have, whichever devices they are on.

use serde::Deserialize;

use super::{NODE_RESERVATION, RESTRICTED_OPTIONS};
use crate::{
    amounts::{Amounts, Dimension, WHOLE},
    field::{self, FieldError},
    kind::{self, DeviceKind, GPU, GPU_SHARED, VENDOR_GPUS},
    objects::{Meta, ResourceList, Text, nullable},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    /// Zero where a quantity is not limited.
    pub allocatable: Amounts,
    pub set_aside: Amounts,
    pub pods: Option<i64>,
    pub shares: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SetAside {
    resources: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RestrictedOptions {
    #[serde(deserialize_with = "nullable")]
    resources: Vec<Text>,
}

impl Limits {
    pub(super) fn of(metadata: &Meta, allocatable: &ResourceList) -> Result<Self, FieldError> {
        let set_aside = field::annotation::<SetAside>(metadata, NODE_RESERVATION)?.unwrap_or_default().resources;
        let options: RestrictedOptions = field::annotation(metadata, RESTRICTED_OPTIONS)?.unwrap_or_default();
        let is_chosen = |name: &str| options.resources.iter().any(|chosen| chosen == name);
        let mut checked = allocatable.clone();
        if allocatable.keys().any(is_chosen) {
            checked.retain(|name, _| name == "pods" || is_chosen(name));
        }

        let in_status = |error| FieldError::new("status.allocatable", error);
        let in_annotation = |error| FieldError::in_annotation(NODE_RESERVATION, "resources", error);
        let shares_aside = amount(&set_aside, GPU_SHARED).map_err(in_annotation)?.unwrap_or(0);
        Ok(Self {
            allocatable: device_amounts(&checked).map_err(in_status)?,
            set_aside: device_amounts(&set_aside).map_err(in_annotation)?,
            pods: amount(&checked, "pods").map_err(in_status)?,
            shares: amount(&checked, GPU_SHARED).map_err(in_status)?.map(|shares| (shares - shares_aside).max(0)),
        })
    }
}

fn amount(list: &ResourceList, name: &str) -> Result<Option<i64>, FieldError> {
    list.get(name).map(|quantity| quantity.value().map_err(|error| FieldError::new(name, error))).transpose()
}

/// Totals in any of the styles that a request may use.
fn device_amounts(list: &ResourceList) -> Result<Amounts, FieldError> {
    let mut total = Amounts::default();
    for name in list.keys().filter(|name| DeviceKind::of_resource(name).is_some()) {
        let value = amount(list, name)?.unwrap_or(0);
        let cards = |percent| Amounts { core: percent, ratio: percent, ..Amounts::default() };
        if let Some(dimension) = Dimension::of_resource(name) {
            total[dimension] = total[dimension].saturating_add(value);
        } else if kind::current_name(name) == GPU {
            total += cards(value);
        } else if VENDOR_GPUS.contains(&name) {
            total += cards(value.saturating_mul(WHOLE));
        }
    }
    Ok(total)
}
