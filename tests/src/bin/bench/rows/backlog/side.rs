//! One of the two gateways, and what has been measured of it.

use harness::pace::measuring_window;
use harness::prelude::*;

use super::arrivals::Arrivals;
use super::filters;
use crate::fed_gateway::FedGateway;
use crate::fleet::Fleet;
use crate::usage::CpuClock;

const TURN: Duration = Duration::from_millis(1200);
/// What the gateway does this soon after a turn's last pod still counts as that pod's.
const AFTERMATH: Duration = Duration::from_millis(300);

pub struct Side {
    pub gateway: FedGateway,
    /// Over the turns that [`Side::holds`] come from.
    pub cpu: Duration,
    pub holds: Vec<Duration>,
    pub filters: Vec<Duration>,
    fleet: Fleet,
    arrivals: Arrivals,
    clock: CpuClock,
}

impl Side {
    pub fn new(gateway: FedGateway, fleet: Fleet) -> Self {
        let (arrivals, clock) = (Arrivals::new(&gateway, fleet), CpuClock::of(gateway.process.id()));
        Self { gateway, cpu: Duration::ZERO, holds: Vec::new(), filters: Vec::new(), fleet, arrivals, clock }
    }

    /// The cores that it uses over the next `window`.
    pub async fn cores(&mut self, window: Duration) -> f64 {
        self.clock.lap();
        let took = measuring_window(window).await;
        self.clock.lap().div_duration_f64(took)
    }

    pub async fn turn_of_pods(&mut self) {
        self.clock.lap();
        self.holds.extend(self.arrivals.run_for(&self.gateway, TURN).await);
        measuring_window(AFTERMATH).await;
        self.cpu += self.clock.lap();
    }

    pub async fn turn_of_filters_among_pods(&mut self) {
        let (address, fleet) = (self.gateway.address, self.fleet);
        let sampling = tokio::task::spawn_blocking(move || filters::sample(address, fleet, TURN));
        self.arrivals.run_for(&self.gateway, TURN).await;
        self.filters.extend(sampling.await.expect("right answers to filter"));
    }
}
