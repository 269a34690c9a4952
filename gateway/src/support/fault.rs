//! A bug that leaves this replica unfit to go on. It stops deciding at once, and then exits.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Fault(Arc<(OnceLock<String>, CancellationToken)>);

impl Fault {
    pub fn raise(&self, what: String) {
        tracing::error!("{what}; stopping, so that another replica or a restart takes over");
        self.0.0.get_or_init(|| what);
        self.0.1.cancel();
    }

    pub fn get(&self) -> Option<&str> {
        self.0.0.get().map(String::as_str)
    }

    pub async fn raised(&self) {
        self.0.1.cancelled().await;
    }

    /// Runs a task that must last as long as the process.
    pub fn supervise(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let fault = self.clone();
        tokio::spawn(async move {
            AssertUnwindSafe(task).catch_unwind().await.ok();
            fault.raise(format!("the {name} task has died"));
        });
    }
}
