//! What a pod asks for.

use serde_json::Value;

use crate::api::items;
use crate::objects::{CORE, GPU, MEMORY, NVIDIA, RATIO, SHARED};

/// A whole quantity in the canonical form of the API server. Anything else counts as zero.
pub fn amount(quantity: &Value) -> u64 {
    let Some(text) = quantity.as_str() else { return quantity.as_u64().unwrap_or(0) };
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = |units: [&str; 5]| units.iter().position(|unit| *unit == suffix).map(|power| power as u32);
    let binary = power(["", "Ki", "Mi", "Gi", "Ti"]).map(|power| 1024_u64.pow(power));
    let decimal = power(["", "k", "M", "G", "T"]).map(|power| 1000_u64.pow(power));
    digits.parse().unwrap_or(0) * binary.or(decimal).unwrap_or(0)
}

/// The most of `resource` that the pod's containers need at one time.
pub fn asked(pod: &Value, resource: &str) -> u64 {
    let of = |container: &Value| amount(&container["resources"]["requests"][resource]);
    let (mut sidecars, mut peak) = (0, 0);
    for init in items(&pod["spec"]["initContainers"]) {
        peak = peak.max(sidecars + of(init));
        if init["restartPolicy"] == "Always" {
            sidecars += of(init);
        }
    }
    peak.max(sidecars + items(&pod["spec"]["containers"]).iter().map(of).sum::<u64>())
}

pub struct GpuRequest {
    pub cards: u64,
    pub per_card: [(&'static str, u64); 3],
}

/// The pod's GPU request. On a node with no Device, whole cards are the vendor plugin's business.
pub fn gpu_request(pod: &Value, node_has_device: bool) -> Option<GpuRequest> {
    let whole = asked(pod, GPU) + if node_has_device { 100 * asked(pod, NVIDIA) } else { 0 };
    let (core, ratio, memory) = (asked(pod, CORE) + whole, asked(pod, RATIO) + whole, asked(pod, MEMORY));
    let cards = match asked(pod, SHARED) {
        0 => (ratio / 100).max(1),
        shared => shared,
    };
    let per_card = [(CORE, core / cards), (RATIO, ratio / cards), (MEMORY, memory / cards)];
    (core + ratio + memory > 0).then_some(GpuRequest { cards, per_card })
}
