//! When to look at each object next.

use std::{collections::BTreeSet, hash::Hash, time::Instant};

use foldhash::HashMap;

pub struct Agenda<K> {
    times: HashMap<K, Instant>,
    order: BTreeSet<(Instant, K)>,
}

impl<K> Default for Agenda<K> {
    fn default() -> Self {
        Self { times: HashMap::default(), order: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord> Agenda<K> {
    /// Of two times for one key, the earlier stands.
    pub fn add(&mut self, key: K, at: Instant) {
        if self.times.get(&key).is_none_or(|known| at < *known) {
            self.remove(&key);
            self.times.insert(key.clone(), at);
            self.order.insert((at, key));
        }
    }

    pub fn remove(&mut self, key: &K) {
        if let Some((key, at)) = self.times.remove_entry(key) {
            self.order.remove(&(at, key));
        }
    }

    pub fn next_time(&self) -> Option<Instant> {
        self.order.first().map(|(at, _)| *at)
    }

    /// Removes the keys as they are read, the longest due first.
    pub fn due(&mut self, now: Instant) -> impl Iterator<Item = K> {
        std::iter::from_fn(move || {
            self.next_time().filter(|at| *at <= now)?;
            let (_, key) = self.order.pop_first()?;
            self.times.remove(&key);
            Some(key)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_key_comes_due_once_at_its_earliest_time() {
        let (mut agenda, start) = (Agenda::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        for (key, time) in [("a", 5), ("b", 3), ("a", 1), ("b", 9), ("c", 2), ("d", 7)] {
            agenda.add(key, at(time));
        }
        agenda.remove(&"c");
        assert_eq!(agenda.due(at(6)).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(agenda.next_time(), Some(at(7)));
    }
}
