//! How each extender's calls have gone, for the status page.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

const RECENT_CALLS: usize = 512;

/// Names come from the config, so there are few.
#[derive(Default)]
pub struct Records(RwLock<HashMap<Arc<str>, Arc<Record>>>);

pub struct Record {
    /// Shared, so that using it as a label allocates nothing.
    pub name: Arc<str>,
    pub health: Mutex<Health>,
}

#[derive(Clone, Default)]
pub struct Health {
    pub calls: u64,
    pub errors: u64,
    /// Why the latest call failed, if it did.
    pub last_error: Option<&'static str>,
    recent: VecDeque<Duration>,
}

impl Records {
    pub fn of(&self, extender: &str) -> Arc<Record> {
        if let Some(record) = self.0.read().get(extender) {
            return record.clone();
        }
        let new = |name: &Arc<str>| Arc::new(Record { name: name.clone(), health: Mutex::default() });
        self.0.write().entry(extender.into()).or_insert_with_key(new).clone()
    }
}

impl Health {
    pub fn count(&mut self, took: Duration, error: Option<&'static str>) {
        self.calls += 1;
        self.errors += u64::from(error.is_some());
        self.last_error = error;
        if self.recent.len() == RECENT_CALLS {
            self.recent.pop_front();
        }
        self.recent.push_back(took);
    }

    /// Of the time that recent calls took.
    pub fn percentile(&self, percent: usize) -> Option<Duration> {
        let mut times = Vec::from(self.recent.clone());
        times.sort_unstable();
        times.get(times.len() * percent / 100).copied()
    }
}
