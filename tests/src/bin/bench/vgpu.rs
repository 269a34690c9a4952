//! What Volcano's built-in vGPU plugin reads of nodes and pods.

use harness::prelude::*;

use crate::cards::Holding;
use crate::demand::Demand;
use crate::hami::{card_id, mib};

const NUMBER: &str = "volcano.sh/vgpu-number";
const MEMORY: &str = "volcano.sh/vgpu-memory";
const CORES: &str = "volcano.sh/vgpu-cores";
const SLOTS: usize = 10;

/// With what its device plugin adds to a Node.
pub fn registered(machine: Machine, node_id: &str, count: usize) -> Machine {
    let card = |minor| format!("{},{SLOTS},{},NVIDIA-H100,true,hami-core:", card_id(node_id, minor), mib(100));
    let cards: String = (0..count).map(card).collect();
    let machine =
        machine.offers(NUMBER, count * SLOTS).offers(CORES, count * 100).offers(MEMORY, count as u64 * mib(100));
    machine.with(json!({"metadata": {"annotations": {"volcano.sh/node-vgpu-register": cards}}}))
}

/// With what the plugin adds to a pod that it has placed.
pub fn placed(pod: Pod, node_id: &str, Holding { minors, percent }: &Holding) -> Pod {
    let card = |&minor: &usize| format!("{},NVIDIA,{},{percent}:", card_id(node_id, minor), mib(*percent));
    pod.annotated("volcano.sh/vgpu-ids-new", minors.iter().map(card).collect::<String>())
}

pub fn ask(demand: Demand, pod: Pod) -> Pod {
    pod.asks(NUMBER, demand.cards).asks(MEMORY, mib(demand.percent)).asks(CORES, demand.percent)
}

pub fn plugin() -> Value {
    json!({"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": true, "deviceshare.SchedulePolicy": "binpack"}})
}
