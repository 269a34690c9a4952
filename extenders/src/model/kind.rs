//! The table of the kinds of device that we can host.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Serialize};

use super::amounts::Dimension;

/// Declares `DeviceKind`, so that no kind can lack a row or be missing from `ALL`.
macro_rules! device_kinds {
    ($($kind:ident => $row:expr,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum DeviceKind {
            $($kind),+
        }

        impl DeviceKind {
            pub const ALL: [Self; [$(Self::$kind),+].len()] = [$(Self::$kind),+];

            const fn row(self) -> Row {
                match self {
                    $(Self::$kind => $row),+
                }
            }
        }
    };
}

device_kinds! {
    Gpu => Row { name: "gpu", noun: "card", extender: "hosted://gpu-share", family: Family::Card, is_default: true },
    Rdma => Row { name: "rdma", noun: "NIC", extender: "hosted://rdma", family: Family::Percent, is_default: true },
    Fpga => Row { name: "fpga", noun: "FPGA", extender: "hosted://fpga", family: Family::Percent, is_default: false },
}

struct Row {
    name: &'static str,
    noun: &'static str,
    extender: &'static str,
    family: Family,
    is_default: bool,
}

/// How devices are measured and chosen. Code matches on this, so that a new kind needs none of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// It has compute and memory, and several are chosen by partition and topology.
    Card,
    /// It is shared by percent, may have virtual functions, and the best ranked are chosen.
    Percent,
}

impl DeviceKind {
    /// In objects, annotations and messages.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    /// What messages call one such device.
    pub fn noun(self) -> &'static str {
        self.row().noun
    }

    /// The `urlPrefix` of its hosted extender.
    pub fn extender(self) -> &'static str {
        self.row().extender
    }

    pub fn family(self) -> Family {
        self.row().family
    }

    /// Whether a config that lists no extenders hosts it. Devices of any other kind are neither shown
    /// nor a reason to close a node, until it is hosted.
    pub fn is_default(self) -> bool {
        self.row().is_default
    }

    pub fn dimensions(self) -> impl Iterator<Item = Dimension> {
        let dimensions: &[Dimension] = match self.family() {
            Family::Card => &[Dimension::Core, Dimension::Memory, Dimension::Ratio],
            Family::Percent => &[Dimension::Ratio],
        };
        dimensions.iter().copied()
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One value for each kind of device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PerKind<T>([T; DeviceKind::ALL.len()]);

impl<T> PerKind<T> {
    pub fn from_fn(value: impl FnMut(DeviceKind) -> T) -> Self {
        Self(DeviceKind::ALL.map(value))
    }
}

impl<T: Copy> PerKind<T> {
    pub const fn splat(value: T) -> Self {
        Self([value; DeviceKind::ALL.len()])
    }
}

impl<T> Index<DeviceKind> for PerKind<T> {
    type Output = T;

    fn index(&self, kind: DeviceKind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<DeviceKind> for PerKind<T> {
    fn index_mut(&mut self, kind: DeviceKind) -> &mut T {
        &mut self.0[kind as usize]
    }
}
