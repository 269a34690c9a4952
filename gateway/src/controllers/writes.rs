//! A controller's agenda and writes. An object that refuses a write rests, and holds up no other.

use std::time::{Duration, Instant};

use extenders::objects::Text;
use foldhash::HashMap;
use futures::{FutureExt, StreamExt, stream};

use super::agenda::Agenda;
use crate::{
    cluster::ClusterError,
    support::{back_off::BackOff, throttle::Throttle},
};

pub const PARALLEL_WRITES: usize = 16;
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(8);
/// After a conflict, the watch usually brings the newer object sooner than this.
const AFTER_CONFLICT: Duration = Duration::from_millis(250);

pub struct Writes {
    /// A write that fails puts its key back here.
    pub agenda: Agenda<Text>,
    purpose: &'static str,
    /// Until when each object rests.
    failures: HashMap<Text, (Instant, BackOff)>,
    log: Throttle,
}

impl Writes {
    pub fn to(purpose: &'static str) -> Self {
        Self { agenda: Agenda::default(), purpose, failures: HashMap::default(), log: Throttle::default() }
    }

    /// The keys that have changed or whose time has come, each once. Those that rest are put off.
    pub fn due(&mut self, changed: impl IntoIterator<Item = Text>) -> Vec<Text> {
        let now = Instant::now();
        changed.into_iter().for_each(|key| self.agenda.add(key, now));
        let mut due: Vec<Text> = self.agenda.due(now).collect();
        due.retain(|key| !self.puts_off(key));
        due
    }

    /// If the object rests, it goes on the agenda for when that ends.
    pub fn puts_off(&mut self, key: &Text) -> bool {
        let until = self.failures.get(key).map(|(until, _)| *until).filter(|until| Instant::now() < *until);
        until.inspect(|until| self.agenda.add(key.clone(), *until)).is_some()
    }

    pub async fn run<F: Future<Output = Result<(), ClusterError>>>(&mut self, writes: Vec<(Text, F)>) {
        let writes: Vec<_> = writes.into_iter().map(|(key, write)| write.map(|outcome| (key, outcome))).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(PARALLEL_WRITES).collect().await;
        let now = Instant::now();
        self.failures.retain(|_, (until, _)| now < *until + LONGEST_REST * 4);
        for (key, error) in outcomes.into_iter().filter_map(|(key, outcome)| Some((key, outcome.err()?))) {
            if error.is_stale() {
                self.agenda.add(key, now + AFTER_CONFLICT);
                continue;
            }
            if self.log.is_due() {
                tracing::warn!(object = key.as_str(), %error, "could not {}; will try again", self.purpose);
            }
            let first = || (now, BackOff::new(FIRST_REST, LONGEST_REST));
            let (until, back_off) = self.failures.entry(key.clone()).or_insert_with(first);
            *until = now + back_off.next_pause();
            self.agenda.add(key, *until);
        }
    }
}
