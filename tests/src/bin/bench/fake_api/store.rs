//! The objects that can change, and the history of their changes.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use bytes::Bytes;
use futures::{Stream, stream};
use harness::prelude::*;
use tokio::sync::watch;

use super::kind::Kind;
use super::status::Refusal;

/// A handle: clones share the objects.
#[derive(Clone, Default)]
pub struct Store(watch::Sender<State>);

#[derive(Default)]
struct State {
    writes: u64,
    /// Watches opened under an earlier value end with 410 Gone.
    epoch: u32,
    kinds: [Collection; Kind::ALL.len()],
}

#[derive(Default)]
struct Collection {
    /// As text, which takes a fraction of the memory, and with the time of the last write.
    objects: BTreeMap<String, (String, Instant)>,
    /// Each line of a watch, with its version.
    events: Vec<(u64, Bytes)>,
}

impl Store {
    /// Adds an object that was there from the start, and so must have version 1.
    pub fn seed(&self, kind: Kind, name: String, json: String) {
        self.0.send_modify(|state| drop(state.kinds[kind as usize].objects.insert(name, (json, Instant::now()))));
    }

    /// Returns when its event was sent.
    pub fn create(&self, kind: Kind, mut object: Value) -> Instant {
        object["metadata"]["uid"] = format!("{:032x}", rand::random::<u128>()).into();
        self.write(|state| {
            state.record(kind, "ADDED", &mut object);
            Instant::now()
        })
    }

    pub fn update(
        &self,
        kind: Kind,
        name: &str,
        change: impl FnOnce(&mut Value) -> Result<(), Refusal>,
    ) -> Result<Value, Refusal> {
        self.write(|state| {
            let mut object = state.get(kind, name).ok_or(Refusal::NotFound)?;
            change(&mut object)?;
            state.record(kind, "MODIFIED", &mut object);
            Ok(object)
        })
    }

    pub fn delete(&self, kind: Kind, name: &str) {
        self.write(|state| {
            let mut object = state.get(kind, name).expect("an object to delete");
            state.record(kind, "DELETED", &mut object);
            state.kinds[kind as usize].objects.remove(name);
        });
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.0.borrow().get(kind, name)
    }

    pub fn version(&self) -> u64 {
        self.0.borrow().version()
    }

    /// The names and texts of the objects that sort after the name `last`.
    pub fn after(&self, kind: Kind, last: &str, limit: usize) -> Vec<(String, String)> {
        let state = self.0.borrow();
        let rest = state.kinds[kind as usize].objects.range::<str, _>((Excluded(last), Unbounded));
        rest.take(limit).map(|(name, (json, _))| (name.clone(), json.clone())).collect()
    }

    /// Waits until the object's text passes `is_ready`, and returns the object and when it was written.
    pub async fn until(&self, kind: Kind, name: &str, is_ready: impl Fn(&str) -> bool) -> (Value, Instant) {
        let mut changes = self.0.subscribe();
        let ready = changes.wait_for(|state| is_ready(&state.kinds[kind as usize].objects[name].0)).await;
        let (json, written_at) = ready.expect("the store is alive").kinds[kind as usize].objects[name].clone();
        (serde_json::from_str(&json).expect("stored JSON"), written_at)
    }

    /// Every state that a write has left an object in, oldest first.
    pub fn history(&self, kind: Kind) -> Vec<Value> {
        let events = self.0.borrow().kinds[kind as usize].events.clone();
        let object = |line: &Bytes| serde_json::from_slice::<Value>(line).expect("stored JSON")["object"].take();
        events.iter().map(|(_, line)| object(line)).collect()
    }

    /// The events after `version`. It ends once `lifetime` is over and it has caught up.
    pub fn watch(&self, kind: Kind, version: u64, lifetime: Duration) -> impl Stream<Item = Bytes> + use<> {
        let (changes, end) = (self.0.subscribe(), tokio::time::Instant::now() + lifetime);
        let epoch = changes.borrow().epoch;
        let first = changes.borrow().kinds[kind as usize].events.partition_point(|(at, _)| *at <= version);
        stream::unfold(Some((changes, first)), move |position| async move {
            let (mut changes, next) = position?;
            let has_news = |state: &State| state.epoch != epoch || next < state.kinds[kind as usize].events.len();
            let line = {
                let state = tokio::time::timeout_at(end, changes.wait_for(has_news)).await.ok()?.ok()?;
                (state.epoch == epoch).then(|| state.kinds[kind as usize].events[next].1.clone())
            };
            Some(match line {
                Some(line) => (line, Some((changes, next + 1))),
                None => (event_line("ERROR", &Refusal::Expired.status().to_string()), None),
            })
        })
    }

    /// Ends every open watch with 410 Gone.
    pub fn expire_watches(&self) {
        self.0.send_modify(|state| state.epoch += 1);
    }

    fn write<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut outcome = None;
        self.0.send_modify(|state| outcome = Some(change(state)));
        outcome.expect("the change has run")
    }
}

impl State {
    fn version(&self) -> u64 {
        1 + self.writes
    }

    fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.kinds[kind as usize].objects.get(name).map(|(json, _)| serde_json::from_str(json).expect("stored JSON"))
    }

    fn record(&mut self, kind: Kind, event: &str, object: &mut Value) {
        self.writes += 1;
        let version = self.version();
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let (json, collection) = (object.to_string(), &mut self.kinds[kind as usize]);
        collection.events.push((version, event_line(event, &json)));
        collection.objects.insert(name(object).to_owned(), (json, Instant::now()));
    }
}

fn event_line(event: &str, object: &str) -> Bytes {
    format!("{{\"type\":\"{event}\",\"object\":{object}}}\n").into()
}
