//! The device types that we host, and the resource names that ask for them.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const GPU: &str = "koordinator.sh/gpu";
pub const GPU_CORE: &str = "koordinator.sh/gpu-core";
pub const GPU_MEMORY: &str = "koordinator.sh/gpu-memory";
pub const GPU_MEMORY_RATIO: &str = "koordinator.sh/gpu-memory-ratio";
pub const GPU_SHARED: &str = "koordinator.sh/gpu.shared";
pub const RDMA: &str = "koordinator.sh/rdma";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    Gpu,
    Rdma,
}

impl DeviceKind {
    pub const ALL: [Self; 2] = [Self::Gpu, Self::Rdma];

    /// The `urlPrefix` of the hosted extender for this type.
    pub fn extender(self) -> &'static str {
        match self {
            Self::Gpu => "hosted://gpu-share",
            Self::Rdma => "hosted://rdma",
        }
    }

    /// Every resource name that the extender understands.
    pub fn resource_names(self) -> &'static [&'static str] {
        match self {
            Self::Gpu => &[
                GPU,
                GPU_CORE,
                GPU_MEMORY,
                GPU_MEMORY_RATIO,
                GPU_SHARED,
                "nvidia.com/gpu",
                "amd.com/gpu",
                "dcu.com/gpu",
                "kubernetes.io/gpu",
                "kubernetes.io/gpu-core",
                "kubernetes.io/gpu-memory",
                "kubernetes.io/gpu-memory-ratio",
            ],
            Self::Rdma => &[RDMA, "kubernetes.io/rdma"],
        }
    }

    pub fn of_resource(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.resource_names().contains(&name))
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gpu => "gpu",
            Self::Rdma => "rdma",
        })
    }
}
