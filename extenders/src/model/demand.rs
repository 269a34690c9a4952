//! What a pod wants of one kind of device.

use std::fmt;

use super::{
    amounts::{Amounts, Dimension, WHOLE},
    kind::DeviceKind,
    room::Room,
    topology::Scope,
};
use crate::objects::LabelSelector;

#[derive(Clone, Debug, Hash)]
pub struct Demand {
    pub kind: DeviceKind,
    /// Distinct devices. `takes_all` and joint allocation may grant more than this.
    pub count: u32,
    /// On each device, with only the memory form that the pod named.
    pub each: Amounts,
    pub constraints: Constraints,
    pub(crate) need: Room,
}

/// What narrows the choice among the devices that have room.
#[derive(Clone, Debug, Default, Hash)]
pub struct Constraints {
    pub selector: Option<Box<LabelSelector>>,
    /// If set, each device comes with a virtual function from a group that it matches.
    pub vf_selector: Option<Box<LabelSelector>>,
    /// The part of the node that all the cards must share.
    pub scope: Scope,
    /// It takes its amount of every healthy device that it selects.
    pub takes_all: bool,
    /// No other pod may use a device of this kind on the same PCIe switch.
    pub owns_switch: bool,
    /// Its cards count against a Reservation's limit on shares.
    pub counts_shares: bool,
}

impl Demand {
    pub fn new(kind: DeviceKind, count: u32, each: Amounts, constraints: Constraints) -> Self {
        Self { kind, count, each, constraints, need: Room::needed_for(&each) }
    }

    /// Whether it leaves room on its devices for others. A request in bytes always counts as a share.
    pub fn is_share(&self) -> bool {
        self.each.ratio < WHOLE
    }

    /// The dimension that sizes it: bytes if the pod named them, and otherwise percent.
    pub fn size_dimension(&self) -> Dimension {
        if self.each.memory > 0 { Dimension::Memory } else { Dimension::Ratio }
    }

    /// Whether any `count` devices with room will do.
    pub(crate) fn is_plain(&self) -> bool {
        let Constraints { selector, vf_selector, scope, takes_all, owns_switch, counts_shares: _ } = &self.constraints;
        selector.is_none() && vf_selector.is_none() && *scope == Scope::Unset && !takes_all && !owns_switch
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, Amounts { core, ratio, .. }) = (self.kind.noun(), self.each);
        let size = self.size_dimension().show(self.each[self.size_dimension()]);
        match self.count {
            _ if self.constraints.takes_all => write!(f, "{size} of every {noun}"),
            1 if self.is_share() => write!(f, "{size} of a {noun}"),
            count if self.is_share() => write!(f, "{size} of each of {count} {noun}s"),
            1 => write!(f, "a whole {noun}"),
            count => write!(f, "{count} whole {noun}s"),
        }?;
        if core > 0 && core != ratio {
            write!(f, " with {core}% compute")?;
        }
        if self.constraints.vf_selector.is_some() {
            f.write_str(" with a virtual function")?;
        }
        Ok(())
    }
}
