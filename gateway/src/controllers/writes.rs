//! A controller's writes. An object that refuses them rests, and holds up no other.

use std::time::{Duration, Instant};

use extenders::objects::Text;
use foldhash::HashMap;
use futures::{FutureExt, StreamExt, stream};

use crate::{cluster::ClusterError, telemetry::Throttle};

const PARALLEL_WRITES: usize = 16;
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(16);

pub struct Writes {
    purpose: &'static str,
    /// When each object last failed, and how long it rests from then.
    failures: HashMap<Text, (Instant, Duration)>,
    log: Throttle,
}

impl Writes {
    pub fn to(purpose: &'static str) -> Self {
        Self { purpose, failures: HashMap::default(), log: Throttle::default() }
    }

    pub fn is_resting(&self, key: &str) -> bool {
        self.failures.get(key).is_some_and(|(at, rest)| at.elapsed() < *rest)
    }

    /// Whether all of them went through.
    pub async fn run<F: Future<Output = Result<(), ClusterError>>>(&mut self, mut writes: Vec<(Text, F)>) -> bool {
        let wanted = writes.len();
        writes.retain(|(key, _)| !self.is_resting(key));
        let writes: Vec<_> = writes.into_iter().map(|(key, write)| write.map(|outcome| (key, outcome))).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(PARALLEL_WRITES).collect().await;
        self.failures.retain(|_, (at, _)| at.elapsed() < LONGEST_REST * 4);
        let written = outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).count();
        for (key, outcome) in outcomes {
            let Some(error) = outcome.err().filter(|error| !error.is_stale()) else { continue };
            if self.log.is_due() {
                tracing::warn!(object = key.as_str(), %error, "could not {}; will try again", self.purpose);
            }
            let rest = self.failures.get(&key).map_or(FIRST_REST, |(_, rest)| LONGEST_REST.min(*rest * 2));
            self.failures.insert(key, (Instant::now(), rest));
        }
        written == wanted
    }
}
