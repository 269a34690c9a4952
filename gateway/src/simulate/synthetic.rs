//! An invented trace, so that `simulate` runs with no files. It asks for slightly more than the cluster has.

use extenders::model::WHOLE;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::{
    openb::Shape,
    trace::{Host, TimedPod},
};

const fn shape(cpus: i64, memory_gib: i64, cards: i64) -> Shape {
    Shape { cpu_milli: cpus * 1000, memory_mib: memory_gib * 1024, cards }
}

/// Count, model and shape: 256 cards in all.
const NODES: [(usize, &str, Shape); 3] =
    [(16, "A100", shape(96, 768, 8)), (20, "L40", shape(64, 384, 4)), (24, "L4", shape(32, 128, 2))];

/// Count, name, shape, percent of each card, and models.
const PODS: [(usize, &str, Shape, i64, &str); 9] = [
    (40, "etl", shape(8, 32, 0), 0, ""),
    (60, "notebook", shape(2, 8, 1), 15, ""),
    (70, "embed", shape(3, 12, 1), 30, ""),
    (60, "serve", shape(4, 16, 1), 45, ""),
    (50, "chat", shape(6, 24, 1), 70, ""),
    (70, "tune", shape(10, 48, 1), WHOLE, ""),
    (12, "distil", shape(16, 96, 2), WHOLE, "A100|L40"),
    (8, "train", shape(32, 192, 4), WHOLE, ""),
    (6, "pretrain", shape(64, 512, 8), WHOLE, "A100"),
];

pub fn hosts() -> Vec<Host> {
    let of_model = |(count, model, shape): (usize, &'static str, Shape)| {
        (1..=count).map(move |n| shape.host(&format!("{}-{n}", model.to_lowercase()), model))
    };
    NODES.into_iter().flat_map(of_model).collect()
}

pub fn pods() -> Vec<TimedPod> {
    let mut pods = Vec::new();
    for (count, name, shape, percent, models) in PODS {
        pods.extend((1..=count).map(|n| shape.pod(&format!("{name}-{n}"), percent, models)));
    }
    pods.shuffle(&mut StdRng::seed_from_u64(0));
    pods.into_iter().map(|pod| TimedPod { pod, arrives: None, leaves: None }).collect()
}
