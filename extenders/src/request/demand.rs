//! What a pod wants of one kind of device.

use std::fmt;

use super::{
    RequestError,
    hints::{ALLOCATE_HINT, AllocateStrategy, ExclusivePolicy, Hint, Scope},
    table::Asked,
};
use crate::{
    amounts::{Amounts, Dimension, WHOLE},
    field::FieldError,
    kind::{DeviceKind, GPU_SHARED},
    objects::Meta,
    pool::Room,
};

#[derive(Clone, Debug)]
pub struct Demand {
    pub kind: DeviceKind,
    /// Distinct devices. `ApplyForAll` and joint allocation may grant more NICs than this.
    pub count: u32,
    /// On each device, with only the memory form that the pod named.
    pub each: Amounts,
    pub(crate) need: Room,
    pub(crate) names_shares: bool,
    pub(crate) hint: Hint,
}

impl Demand {
    pub(super) fn new(kind: DeviceKind, asked: &Asked, pod: &Meta) -> Result<Self, RequestError> {
        let (mut count, mut each) = asked.split(kind)?;
        let mut hint = Hint::of(pod, kind).map_err(|error| RequestError::Field(kind, error))?;
        if kind == DeviceKind::Gpu || count > 1 {
            hint.allocate_strategy = AllocateStrategy::Unset;
        }
        if kind != DeviceKind::Gpu {
            hint.required_topology_scope = Scope::Unset;
        }
        if hint.allocate_strategy == AllocateStrategy::RequestsAsCount {
            count = each.rdma;
            each.rdma = if hint.exclusive_policy == ExclusivePolicy::DeviceLevel { WHOLE } else { 1 };
        }
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        let names_shares = asked.get(GPU_SHARED) > 0;
        let demand = Self { kind, count, each, need: Room::needed_for(&each), names_shares, hint };

        let problem = match demand.hint.required_topology_scope {
            Scope::Unset => return Ok(demand),
            Scope::Device => "Device can never be met; use PCIe, NUMANode or Node",
            _ if demand.is_share() && count > 1 => "does not apply to shares of several cards",
            _ => return Ok(demand),
        };
        Err(RequestError::Field(kind, FieldError::in_annotation(ALLOCATE_HINT, "gpu.requiredTopologyScope", problem)))
    }

    /// Whether it leaves room on its devices for others. A request in bytes always counts as a share.
    pub fn is_share(&self) -> bool {
        self.each.ratio.max(self.each.rdma) < WHOLE
    }

    /// The dimension that sizes it: the memory form that the pod named, or the share of a NIC.
    pub fn size_dimension(&self) -> Dimension {
        match self.kind {
            DeviceKind::Gpu if self.each.memory > 0 => Dimension::Memory,
            DeviceKind::Gpu => Dimension::Ratio,
            DeviceKind::Rdma => Dimension::Rdma,
        }
    }

    pub(crate) fn takes_all(&self) -> bool {
        self.hint.allocate_strategy == AllocateStrategy::ApplyForAll
    }

    pub(crate) fn owns_switch(&self) -> bool {
        self.hint.exclusive_policy == ExclusivePolicy::PCIeLevel
    }

    /// Whether any `count` devices with room will do.
    pub(crate) fn is_plain(&self) -> bool {
        let Hint { selector, vf_selector, required_topology_scope, .. } = &self.hint;
        selector.is_none()
            && vf_selector.is_none()
            && *required_topology_scope == Scope::Unset
            && !self.takes_all()
            && !self.owns_switch()
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, Amounts { core, ratio, .. }) = (self.kind.noun(), self.each);
        let size = self.size_dimension().show(self.each[self.size_dimension()]);
        match self.count {
            _ if self.takes_all() => write!(f, "{size} of every {noun}"),
            1 if self.is_share() => write!(f, "{size} of a {noun}"),
            count if self.is_share() => write!(f, "{size} of each of {count} {noun}s"),
            1 => write!(f, "a whole {noun}"),
            count => write!(f, "{count} whole {noun}s"),
        }?;
        if core > 0 && core != ratio {
            write!(f, " with {core}% compute")?;
        }
        if self.hint.vf_selector.is_some() {
            f.write_str(" with a virtual function")?;
        }
        Ok(())
    }
}
