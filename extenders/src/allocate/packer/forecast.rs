//! The kinds of GPU pod seen so far, which stand for those still to come.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::stock::{Gap, NodeClass};
use crate::{
    model::{Amounts, Demand, MODEL_LABELS, WHOLE},
    objects::{LabelSelector, Load, Pod, Requirement, Text},
};

/// At this total all weights are halved, so that the forecast follows a changing workload.
const MEMORY: f32 = 20_000.0;
/// Past this the rarer half of the shapes is forgotten, which bounds the time to reprice.
const MAX_SHAPES: usize = 1024;
/// A shape outlives its pod, so one that names models at greater length counts as taking any.
const MAX_MODEL_BYTES: usize = 2048;

#[derive(Default)]
pub struct Forecast {
    /// A fixed hasher gives a fixed order of summation, so that a replay gives the same placements.
    shapes: HashMap<Shape, f32, FixedState>,
    total: f32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub cards: u32,
    each: Amounts,
    pub load: Load,
    /// Any one must match the node's model labels.
    models: Vec<LabelSelector>,
}

impl Forecast {
    pub fn add(&mut self, pod: &Pod, load: Load, demand: &Demand) {
        let load = Load { milli_cpu: coarse(load.milli_cpu), memory: coarse(load.memory), ..load };
        let models = Some(model_selectors(pod)).filter(|models| size_in_memory(models) <= MAX_MODEL_BYTES);
        let models = models.unwrap_or_else(|| vec![LabelSelector::default()]);
        let shape = Shape { cards: demand.count, each: demand.each, load, models };
        *self.shapes.entry(shape).or_default() += 1.0;
        self.total += 1.0;

        if self.shapes.len() > MAX_SHAPES {
            let mut shapes: Vec<(Shape, f32)> = self.shapes.drain().collect();
            shapes.sort_by(|a, b| b.1.total_cmp(&a.1));
            self.shapes.extend(shapes.into_iter().take(MAX_SHAPES / 2));
        }
        if self.total >= MEMORY {
            self.shapes.values_mut().for_each(|weight| *weight /= 2.0);
            self.total /= 2.0;
        }
    }

    /// Each shape with the number of pods seen of it.
    pub fn shapes(&self) -> impl Iterator<Item = (&Shape, f32)> {
        self.shapes.iter().map(|(shape, weight)| (shape, *weight))
    }
}

impl Shape {
    pub fn may_use(&self, class: &NodeClass) -> bool {
        self.each.memory <= class.card_bytes && self.models.iter().any(|selector| selector.matches(&class.model))
    }

    /// The percent that it takes of each of its cards.
    pub fn size_on(&self, class: &NodeClass) -> u8 {
        Gap::needed(&self.each, class.card_bytes).size()
    }

    pub fn volume_on(&self, class: &NodeClass) -> f32 {
        self.cards as f32 * f32::from(self.size_on(class))
    }

    /// It needs several idle cards on one node.
    pub fn is_wide(&self) -> bool {
        self.cards > 1 && self.each.ratio == WHOLE
    }
}

/// Drops all but the top seven bits, so that requests within a percent or two count as one shape.
fn coarse(amount: i64) -> i64 {
    let dropped = (i64::BITS - amount.leading_zeros()).saturating_sub(7);
    amount >> dropped << dropped
}

/// What the node selector and required affinity say about GPU models, and nothing else.
fn model_selectors(pod: &Pod) -> Vec<LabelSelector> {
    let mut match_labels = pod.spec.node_selector.clone();
    match_labels.retain(|key, _| MODEL_LABELS.contains(&key));
    let Some(affinity) = pod.spec.required_node_affinity() else {
        return vec![LabelSelector { match_labels, match_expressions: Vec::new() }];
    };
    let terms = affinity.node_selector_terms.iter().map(|term| {
        let rules = term.match_expressions.iter().filter(|rule| MODEL_LABELS.contains(&rule.key.as_str()));
        LabelSelector { match_labels: match_labels.clone(), match_expressions: rules.cloned().collect() }
    });
    terms.collect()
}

fn size_in_memory(selectors: &[LabelSelector]) -> usize {
    let of_text = |text: &Text| size_of::<Text>() + text.len();
    let of_rule = |rule: &Requirement| size_of::<Requirement>() + rule.values.iter().map(of_text).sum::<usize>();
    let of_selector = |selector: &LabelSelector| {
        size_of::<LabelSelector>()
            + selector.match_labels.iter().map(|(_, value)| of_text(value)).sum::<usize>()
            + selector.match_expressions.iter().map(of_rule).sum::<usize>()
    };
    selectors.iter().map(of_selector).sum()
}
