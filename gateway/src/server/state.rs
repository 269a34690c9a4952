//! What the listeners hand requests to, and keep between them.

use std::sync::Arc;

use crate::{
    admission::Reviewer,
    leader::Leadership,
    protocol::service::SchedulerService,
    scheduling::Settings,
    status::{Gauges, StatusSource},
    support::{http_client, throttle::Throttle},
    telemetry::Metrics,
};

pub struct Server {
    pub(super) schedulers: SchedulerService,
    pub(super) reviewer: Arc<Reviewer>,
    pub(super) status: StatusSource,
    pub(super) gauges: Gauges,
    pub(super) settings: Settings,
    pub(super) leadership: Leadership,
    pub(super) metrics: Arc<Metrics>,
    pub(super) peers: reqwest::Client,
    pub(super) forwarding_errors: Throttle,
    pub(super) handshake_errors: Throttle,
    pub(super) unanswered_reviews: Throttle,
}

impl Server {
    pub fn new(schedulers: SchedulerService, reviewer: Arc<Reviewer>) -> Result<Arc<Self>, reqwest::Error> {
        let scheduling = schedulers.scheduling.clone();
        Ok(Arc::new(Self {
            gauges: Gauges::register(
                scheduling.metrics.meter(),
                scheduling.leadership.clone(),
                scheduling.gate.clone(),
            ),
            settings: scheduling.settings.clone(),
            leadership: scheduling.leadership.clone(),
            metrics: scheduling.metrics.clone(),
            status: StatusSource { scheduling, is_in_memory: schedulers.memory.is_some() },
            schedulers,
            reviewer,
            peers: http_client::without_roots().build()?,
            forwarding_errors: Throttle::default(),
            handshake_errors: Throttle::default(),
            unanswered_reviews: Throttle::default(),
        }))
    }
}
