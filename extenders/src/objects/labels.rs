//! Pods' labels as hashes. Rules between pods need those of every pod in the cluster, and text would double the
//! ledger's memory. They only guide plans, which the scheduler checks, so a collision costs at most one session.

use std::{hash::BuildHasher, sync::LazyLock};

use foldhash::quality::RandomState;

use super::{
    meta::StringMap,
    selector::{LabelSelector, Operator},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    key: u32,
    value: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LabelKey(u32);

/// Sorted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSet(Box<[Label]>);

/// A selector for a `LabelSet`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSelector(Vec<Rule>);

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    key: u32,
    operator: Operator,
    /// Sorted.
    values: Box<[u32]>,
}

/// The labels of many pods. It may claim one that none has, but never denies one that some have.
#[derive(Clone, Default)]
pub struct LabelDigest([u64; 16]);

fn hash(text: &str) -> u32 {
    // Seeded at random, so that nobody can write a label that is taken for another.
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(text) as u32
}

impl Label {
    pub fn new(key: &str, value: &str) -> Self {
        Self { key: hash(key), value: hash(value) }
    }

    /// A word of a digest, and a bit of it.
    fn position(self) -> (usize, u64) {
        let mixed = self.key.rotate_left(16) ^ self.value;
        ((mixed >> 6) as usize % 16, 1 << (mixed % 64))
    }
}

impl LabelKey {
    pub fn new(key: &str) -> Self {
        Self(hash(key))
    }
}

impl LabelSet {
    pub fn of(labels: &StringMap) -> Self {
        let mut labels: Box<[Label]> = labels.iter().map(|(key, value)| Label::new(key, value)).collect();
        labels.sort_unstable();
        Self(labels)
    }

    pub fn iter(&self) -> impl Iterator<Item = Label> {
        self.0.iter().copied()
    }

    pub fn get(&self, LabelKey(key): LabelKey) -> Option<Label> {
        self.value(key).map(|value| Label { key, value })
    }

    fn value(&self, key: u32) -> Option<u32> {
        self.0.binary_search_by_key(&key, |label| label.key).ok().map(|at| self.0[at].value)
    }
}

impl PodSelector {
    pub fn of(selector: &LabelSelector) -> Self {
        let expressions = selector.match_expressions.iter().map(|rule| {
            let mut values: Box<[u32]> = rule.values.iter().map(|value| hash(value)).collect();
            values.sort_unstable();
            Rule { key: hash(&rule.key), operator: rule.operator, values }
        });
        let mut compiled = Self(expressions.collect());
        selector.match_labels.iter().for_each(|(key, value)| compiled.require(key, value));
        compiled
    }

    pub fn require(&mut self, key: &str, value: &str) {
        self.0.push(Rule { key: hash(key), operator: Operator::In, values: [hash(value)].into() });
    }

    pub fn matches(&self, labels: &LabelSet) -> bool {
        self.0.iter().all(|rule| {
            let value = labels.value(rule.key);
            let is_listed = || value.is_some_and(|value| rule.values.binary_search(&value).is_ok());
            match rule.operator {
                Operator::In => is_listed(),
                Operator::NotIn => !is_listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
                Operator::Gt | Operator::Lt | Operator::Unknown => false,
            }
        })
    }

    /// False only if no pod of the digest matches.
    pub fn may_match(&self, digest: &LabelDigest) -> bool {
        self.choices().all(|mut choice| choice.any(|label| digest.may_have(label)))
    }

    /// Labels of which every pod that it matches has one. None if it has no such rule.
    pub fn anchor(&self) -> Option<impl Iterator<Item = Label>> {
        self.choices().next()
    }

    fn choices(&self) -> impl Iterator<Item = impl Iterator<Item = Label>> {
        let listing = self.0.iter().filter(|rule| rule.operator == Operator::In);
        listing.map(|rule| rule.values.iter().map(|&value| Label { key: rule.key, value }))
    }
}

impl LabelDigest {
    pub fn may_have(&self, label: Label) -> bool {
        let (word, bit) = label.position();
        self.0[word] & bit != 0
    }
}

impl Extend<Label> for LabelDigest {
    fn extend<I: IntoIterator<Item = Label>>(&mut self, labels: I) {
        labels.into_iter().map(Label::position).for_each(|(word, bit)| self.0[word] |= bit);
    }
}
