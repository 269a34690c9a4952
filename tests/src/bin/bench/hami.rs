//! HAMi's record of cards and of their use, as annotations.

use serde_json::{Value, json};

use crate::cards::{CARDS, Holding, gib};

pub fn mib(percent: u64) -> u64 {
    gib(percent) << 10
}

pub fn card_id(node_id: &str, minor: usize) -> String {
    format!("GPU-{node_id}-{minor}")
}

/// What HAMi's device plugin adds to a Node.
pub fn node(node_id: &str) -> Value {
    let card = |minor| {
        json!({
            "id": card_id(node_id, minor), "index": minor, "count": 10, "devmem": mib(100), "devcore": 100,
            "type": "NVIDIA-H100", "mode": "hami-core", "health": true,
        })
    };
    let cards: Value = (0..CARDS).map(card).collect();
    json!({"metadata": {"annotations": {"hami.io/node-nvidia-register": cards.to_string()}}})
}

/// What HAMi adds to a pod that it has placed.
pub fn pod(node: &str, node_id: &str, Holding { minors, percent }: &Holding) -> Value {
    let card = |&minor: &usize| format!("{},NVIDIA,{},{percent}:", card_id(node_id, minor), mib(*percent));
    let cards = minors.iter().map(card).collect::<String>() + ";";
    json!({"metadata": {"annotations": {"hami.io/vgpu-node": node, "hami.io/vgpu-devices-allocated": cards}}})
}
