//! The configured extenders.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use extenders::ledger::Hosting;
use gateway_config::{Config, Extender, Protocol};
use tokio::time::Instant;

use super::remote::Remote;

/// Under kube-scheduler's default timeout of 5 s, it bounds a fan-out of one call per node.
const KUBE_ANSWER_WITHIN: Duration = Duration::from_millis(4500);

/// One config, with a client for each of its remotes.
pub struct Extenders {
    pub config: Config,
    pub hosting: Arc<Hosting>,
    /// In config order.
    pub remotes: Vec<Arc<RemoteExtender>>,
}

pub struct RemoteExtender {
    pub config: Extender,
    pub client: Box<dyn Remote>,
}

/// The config in force. A call that is under way keeps the one that it started with.
#[derive(Clone)]
pub struct Settings(Arc<ArcSwap<Extenders>>);

impl Extenders {
    pub fn deadline_for(&self, caller: Protocol) -> Option<Instant> {
        let slowest = || self.config.extenders.iter().filter_map(Extender::remote).map(|it| it.http_timeout).max();
        let patience = match caller {
            Protocol::Volcano => self.config.volcano.answer_within,
            Protocol::Kube => slowest()?.max(KUBE_ANSWER_WITHIN),
        };
        Some(Instant::now() + patience)
    }
}

impl Settings {
    pub fn new(extenders: Extenders) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(extenders)))
    }

    pub fn current(&self) -> Arc<Extenders> {
        self.0.load_full()
    }

    pub fn replace(&self, extenders: Extenders) {
        self.0.store(Arc::new(extenders));
    }
}
