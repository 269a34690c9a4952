//! The names that GPU vendors and their tools use, whichever agent a node runs.

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";
pub const DCU_GPU: &str = "dcu.com/gpu";

/// Whole cards, as the vendors' device plugins count them.
pub const VENDOR_GPUS: [&str; 3] = [NVIDIA_GPU, AMD_GPU, DCU_GPU];

/// The node labels by which pods choose a GPU model.
pub const MODEL_LABELS: [&str; 3] = [GPU_MODEL, "nvidia.com/gpu.product", "amd.com/gpu.product-name"];
pub const GPU_MODEL: &str = "node.koordinator.sh/gpu-model";

/// Whether `resource` is the name for whole cards of this vendor.
pub(crate) fn is_name_of_vendor(resource: &str, vendor: &str) -> bool {
    match vendor.to_ascii_lowercase().as_str() {
        "hygon" => resource == DCU_GPU,
        vendor => resource.split('.').next() == Some(vendor),
    }
}

/// Such as Volcano's vGPU, MIG, a renamed or time-sliced card, or another sharing system's name.
/// No registry lists these, so it goes by their spelling.
pub(crate) fn looks_like_gpu(resource: &str) -> bool {
    let Some((domain, name)) = resource.split_once('/') else { return false };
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
