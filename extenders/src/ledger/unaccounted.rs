//! Use of devices that no allocation accounts for.

use std::{fmt::Display, sync::Arc};

use crate::{
    agents::Agents,
    model::{DeviceKind, Grant, Inventory, PerKind, VENDOR_GPUS},
    objects::{FieldError, Flaw, Pod, PodFacts},
};

#[derive(Clone, PartialEq)]
pub(super) struct Unaccounted {
    of: Use,
    pub why: Arc<str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Unknown,
    Kind(DeviceKind),
    /// Whole cards under this vendor's name.
    Vendor(&'static str),
}

impl Unaccounted {
    pub fn edited(facts: &PodFacts) -> Self {
        Self::new(facts, Use::Unknown, "had its allocation edited after binding")
    }

    /// All that a bound pod may use beyond what is `recorded` on it.
    pub fn of(agents: Agents, pod: &Pod, facts: &PodFacts, recorded: &Result<Option<Grant>, FieldError>) -> Vec<Self> {
        let grant = match (recorded, &pod.flaw) {
            (_, Some(Flaw::Unreadable(why))) => {
                return vec![Self::new(facts, Use::Unknown, format_args!("cannot be read ({why})"))];
            }
            (Err(error), _) => {
                return vec![Self::new(facts, Use::Unknown, format_args!("has an unreadable allocation ({error})"))];
            }
            (Ok(grant), _) => grant.as_ref(),
        };
        let mut found = Vec::new();
        if facts.extended.is_empty() {
            return found;
        }
        for kind in DeviceKind::ALL.into_iter().filter(|kind| grant.is_none_or(|it| !it.has(*kind))) {
            let why = format_args!("runs there with no {kind} allocation");
            let vendors = VENDOR_GPUS.into_iter().filter(|name| kind == DeviceKind::Gpu && facts.amount(name) > 0);
            found.extend(vendors.map(|name| Self::new(facts, Use::Vendor(name), why)));
            let has_own_name = facts.extended.iter().any(|(name, _)| agents.kind_of_own(name) == Some(kind));
            found.extend(has_own_name.then(|| Self::new(facts, Use::Kind(kind), why)));
        }
        if let Some((name, _)) = facts.extended.iter().find(|(name, _)| agents.is_foreign_gpu(name)) {
            let why = format_args!("runs there with {name}, which names no card");
            found.push(Self::new(facts, Use::Kind(DeviceKind::Gpu), why));
        }
        found
    }

    /// Whether it may lie on a device of the inventory that we would give out.
    pub fn concerns(&self, inventory: &Inventory, hosted: PerKind<bool>) -> bool {
        match self.of {
            Use::Unknown => true,
            Use::Kind(kind) => hosted[kind] && !inventory.devices(kind).is_empty(),
            Use::Vendor(resource) => hosted[DeviceKind::Gpu] && inventory.lists_cards_of(resource),
        }
    }

    fn new(pod: &PodFacts, of: Use, why: impl Display) -> Self {
        Self { of, why: format!("pod {}/{} {why}", pod.namespace, pod.name).into() }
    }
}
