//! Reads a Reservation's limits from its status and annotations.

use serde::Deserialize;

use crate::{
    agents::koordlet::names::{GPU, GPU_SHARED, current_name, dimension_of, kind_of, resource_of},
    model::{Amounts, DeviceKind, Limit, Limits, VENDOR_GPUS, WHOLE},
    objects::{FieldError, Meta, ResourceList, Text, field, nullable},
};

const RESTRICTED_OPTIONS: &str = "scheduling.koordinator.sh/reservation-restricted-options";
const NODE_RESERVATION: &str = "node.koordinator.sh/reservation";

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

pub(super) fn read_limits(metadata: &Meta, allocatable: &ResourceList) -> Result<Limits, FieldError> {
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
    let mut amounts = Vec::new();
    for kind in DeviceKind::ALL {
        let allocatable = device_amounts(kind, &checked).map_err(in_status)?;
        let set_aside = device_amounts(kind, &set_aside).map_err(in_annotation)?;
        let limits = kind.dimensions().map(|dimension| Limit {
            kind,
            dimension,
            resource: resource_of(kind, dimension),
            allocatable: allocatable[dimension],
            set_aside: set_aside[dimension],
        });
        amounts.extend(limits.filter(|limit| limit.allocatable > 0 || limit.set_aside > 0));
    }
    let shares = amount(&checked, GPU_SHARED).map_err(in_status)?;
    Ok(Limits {
        amounts,
        pods: amount(&checked, "pods").map_err(in_status)?,
        shares: shares.map(|shares| (GPU_SHARED, (shares - shares_aside).max(0))),
    })
}

fn amount(list: &ResourceList, name: &str) -> Result<Option<i64>, FieldError> {
    list.get(name).map(|quantity| quantity.value().map_err(|error| FieldError::new(name, error))).transpose()
}

/// Totals in any of the styles that a request may use.
fn device_amounts(kind: DeviceKind, list: &ResourceList) -> Result<Amounts, FieldError> {
    let mut total = Amounts::default();
    for name in list.keys().filter(|name| kind_of(name) == Some(kind)) {
        let value = amount(list, name)?.unwrap_or(0);
        let cards = |percent| Amounts { core: percent, ratio: percent, ..Amounts::default() };
        if let Some(dimension) = dimension_of(kind, name) {
            total[dimension] = total[dimension].saturating_add(value);
        } else if current_name(name) == GPU {
            total += cards(value);
        } else if VENDOR_GPUS.contains(&name) {
            total += cards(value.saturating_mul(WHOLE));
        }
    }
    Ok(total)
}
