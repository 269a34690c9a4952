//! The CSV format of Alibaba's openb traces, as Kubernetes objects.

use extenders::{
    agents::koordlet::{GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED},
    model::{GPU_MODEL, MAX_DEVICES_PER_KIND, WHOLE},
    objects::{Node, Pod},
};
use foldhash::HashSet;
use serde_json::json;

use super::{
    sheet::{self, Row, SheetError},
    trace::{ASSUMED_CARD_BYTES, Host, TimedPod},
};

/// For CPU and memory. That many MiB still fit 64 bits as bytes.
const MAX_AMOUNT: i64 = 1 << 40;
const MAX_CARDS: i64 = MAX_DEVICES_PER_KIND as i64;

/// The resources that a node has or a pod asks for.
#[derive(Clone, Copy)]
pub struct Shape {
    pub cpu_milli: i64,
    pub memory_mib: i64,
    pub cards: i64,
}

pub fn hosts(text: &str) -> Result<Vec<Host>, SheetError> {
    let mut seen = HashSet::default();
    sheet::read(text, &["sn", "cpu_milli", "memory_mib", "gpu"], |row| {
        let name = row.name("sn")?;
        if !seen.insert(name.to_owned()) {
            return Err(row.bad_cell("sn", "is listed twice"));
        }
        Ok(Shape::read(row, "gpu")?.host(name, &row.text("model").to_uppercase()))
    })
}

pub fn pods(text: &str) -> Result<Vec<TimedPod>, SheetError> {
    sheet::read(text, &["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"], |row| {
        let (name, shape) = (row.name("name")?, Shape::read(row, "num_gpu")?);
        let needs_no_share = shape.cards == 0 && row.text("gpu_milli").is_empty();
        let gpu_milli = if needs_no_share { 0 } else { row.count("gpu_milli", 1000)? };
        if (shape.cards == 0) != (gpu_milli == 0) {
            return Err(row.bad_cell("gpu_milli", "must be 0 when num_gpu is 0, and only then"));
        }
        let (arrives, leaves) = (row.optional_number("creation_time")?, row.optional_number("deletion_time")?);
        if arrives.zip(leaves).is_some_and(|(arrives, leaves)| leaves < arrives) {
            return Err(row.bad_cell("deletion_time", "is before creation_time"));
        }
        let pod = shape.pod(name, (gpu_milli + 9) / 10, &row.text("gpu_spec").to_uppercase());
        Ok(TimedPod { pod, arrives, leaves })
    })
}

impl Shape {
    fn read(row: &Row, cards_column: &'static str) -> Result<Self, SheetError> {
        Ok(Self {
            cpu_milli: row.count("cpu_milli", MAX_AMOUNT)?,
            memory_mib: row.count("memory_mib", MAX_AMOUNT)?,
            cards: row.count(cards_column, MAX_CARDS)?,
        })
    }

    pub fn host(self, name: &str, model: &str) -> Host {
        let mut node = Node::default();
        node.metadata.name = name.into();
        if !model.is_empty() {
            node.metadata.labels.insert(GPU_MODEL, model.into());
        }
        node.status.allocatable = self.ordinary().iter().map(|(name, text)| (*name, text.as_str().into())).collect();
        Host::with_cards(node, self.cards as usize, ASSUMED_CARD_BYTES)
    }

    /// A pod that takes `percent` of each of its cards, on one of the `models` (joined by `|`) if any is named.
    pub fn pod(self, name: &str, percent: i64, models: &str) -> Pod {
        let mut requests: serde_json::Value = self.ordinary().into_iter().collect();
        if self.cards > 0 {
            requests[GPU_CORE] = (percent * self.cards).into();
            requests[GPU_MEMORY_RATIO] = (percent * self.cards).into();
            if self.cards > 1 && percent < WHOLE {
                requests[GPU_SHARED] = self.cards.into();
            }
        }
        let mut spec = json!({"containers": [{"resources": {"requests": requests}}]});
        let models: Vec<&str> = models.split('|').map(str::trim).filter(|model| !model.is_empty()).collect();
        if !models.is_empty() {
            let term = json!({"matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": models}]});
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": [term]});
        }
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).expect("the pod's shape is fixed")
    }

    fn ordinary(self) -> [(&'static str, String); 2] {
        [("cpu", format!("{}m", self.cpu_milli)), ("memory", format!("{}Mi", self.memory_mib))]
    }
}
