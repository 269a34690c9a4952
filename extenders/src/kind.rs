//! The device types that we host, and the resource names that ask for them.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Serialize};

pub const GPU: &str = "koordinator.sh/gpu";
pub const GPU_CORE: &str = "koordinator.sh/gpu-core";
pub const GPU_MEMORY: &str = "koordinator.sh/gpu-memory";
pub const GPU_MEMORY_RATIO: &str = "koordinator.sh/gpu-memory-ratio";
pub const GPU_SHARED: &str = "koordinator.sh/gpu.shared";
pub const RDMA: &str = "koordinator.sh/rdma";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const DCU_GPU: &str = "dcu.com/gpu";

/// Whole cards, as the vendors' device plugins count them.
pub const VENDOR_GPUS: [&str; 3] = [NVIDIA_GPU, AMD_GPU, DCU_GPU];

/// The `koordinator.sh/` name for a legacy `kubernetes.io/` one; any other name as it is.
pub fn current_name(name: &str) -> &str {
    let Some(legacy) = name.strip_prefix("kubernetes.io/") else { return name };
    let renamed = [GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, RDMA];
    renamed.into_iter().find(|current| current.strip_prefix("koordinator.sh/") == Some(legacy)).unwrap_or(name)
}

/// Whether a resource is a GPU under a name that we do not allocate: Volcano's vGPU, MIG, a renamed
/// or time-sliced card, or another sharing system's. No registry lists these, so it goes by their spelling.
pub fn is_foreign_gpu(resource: &str) -> bool {
    let Some((domain, name)) = resource.split_once('/') else { return false };
    if DeviceKind::of_resource(resource).is_some() {
        return false;
    }
    let name = name.to_ascii_lowercase();
    let is_network = ["nic", "net", "rdma", "roce", "sriov", "direct"].iter().any(|word| name.contains(word));
    // Such as a100, ga102gl-a10 or t4, but not ib0 or cx6.
    let digits = name.trim_start_matches(char::is_alphabetic).bytes().take_while(u8::is_ascii_digit).count();
    let is_model = digits > 1 || ["t4", "l4", "a2", "tesla", "rtx"].iter().any(|model| name.starts_with(model));
    !is_network
        && (name.contains("gpu")
            || match domain {
                "nvidia.com" => name.starts_with("mig-") || is_model,
                "amd.com" => name.contains("px_nps"),
                "hygon.com" => name.starts_with("dcu"),
                "tencent.com" => name.starts_with("vcuda"),
                _ => false,
            })
}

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
                NVIDIA_GPU,
                AMD_GPU,
                DCU_GPU,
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

    /// The kind for a device type as Koordinator's objects and annotations spell it.
    pub fn of_type(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.type_name().eq_ignore_ascii_case(name))
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Rdma => "rdma",
        }
    }

    /// What messages call one such device.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Gpu => "card",
            Self::Rdma => "NIC",
        }
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.type_name())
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
