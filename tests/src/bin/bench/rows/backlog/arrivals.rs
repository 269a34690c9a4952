//! New Volcano pods, one at a time: each is nominated, released, bound and deleted before the next comes.

use harness::prelude::*;
use harness::wait::DEADLINE;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::job::pending_pod;
use crate::demand::{Demand, PLAIN};
use crate::fake_api::Kind;
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;

/// Between one pod and the next, unless the first takes longer.
pub const PERIOD: Duration = Duration::from_millis(25);
const GATE: &str = "extender-gateway.io/nomination";

pub struct Arrivals {
    /// Each demand, and the nodes with room for it.
    demands: [(Demand, Vec<String>); PLAIN.len()],
    count: usize,
}

impl Arrivals {
    pub fn new(gateway: &FedGateway, fleet: Fleet) -> Self {
        gateway.store.create(Kind::PodGroup, pod_group(&name_of(0), 1));
        Self { demands: PLAIN.map(|demand| (demand, fleet.fitting(demand))), count: 0 }
    }

    /// For each pod, the time from its watch event until its gate was lifted.
    pub async fn run_for(&mut self, gateway: &FedGateway, period: Duration) -> Vec<Duration> {
        let (end, mut pace, mut holds) = (Instant::now() + period, interval(PERIOD), Vec::new());
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while Instant::now() < end {
            pace.tick().await;
            holds.push(self.one_life(gateway).await);
        }
        holds
    }

    async fn one_life(&mut self, FedGateway { store, caller, .. }: &FedGateway) -> Duration {
        let (name, (demand, fitting)) = (name_of(self.count), &self.demands[self.count % PLAIN.len()]);
        self.count += 1;
        let held =
            demand.ask(pending_pod(&name)).in_group(&name).with(json!({"spec": {"schedulingGates": [{"name": GATE}]}}));
        let created_at = store.create(Kind::Pod, held.into());
        let released = timeout(DEADLINE, store.until(Kind::Pod, &name, |json| !json.contains(GATE))).await;
        let (pod, released_at) = released.unwrap_or_else(|_| panic!("{name} was never released"));
        let node = text(&pod["status"]["nominatedNodeName"]);
        assert!(fitting.iter().any(|name| name == node), "{name} was released with the nomination {node:?}");

        // A pod ahead, so that no hold is spent waiting for the other watch.
        store.create(Kind::PodGroup, pod_group(&name_of(self.count), 1));
        assert_eq!(caller.predicate(&pod, node, &[]).await, Ok(()), "the predicate of {name}");
        assert_eq!(caller.bind(&pod, node).await, Ok(()), "the bind of {name}");
        let bound = store.get(Kind::Pod, &name).expect("the pod");
        assert_eq!((node_of(&bound), minors(&bound, "gpu").len() as u64), (Some(node), demand.cards), "{bound}");
        store.delete(Kind::Pod, &name);
        store.delete(Kind::PodGroup, &name);
        released_at - created_at
    }
}

fn name_of(number: usize) -> String {
    format!("new-{number}")
}
