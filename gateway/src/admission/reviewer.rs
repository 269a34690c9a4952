//! What reviewing a new pod takes. Any replica does it, leader or not.

use std::sync::Arc;

use extenders::objects::{MIRROR, Pod};
use tokio::sync::OnceCell;

use super::{callers::Callers, review::ReviewRequest};
use crate::{
    cluster::SharedLedger,
    scheduling::{Settings, VolcanoCalls},
};

pub struct Reviewer {
    pub(super) settings: Settings,
    pub(super) ledger: SharedLedger,
    pub(super) volcano: Arc<VolcanoCalls>,
    pub(super) callers: Callers,
    /// Our user name on the API server, once it has told us.
    pub(super) user: OnceCell<String>,
}

impl Reviewer {
    pub fn new(settings: Settings, ledger: SharedLedger, volcano: Arc<VolcanoCalls>) -> Self {
        Self { settings, ledger, volcano, callers: Callers::default(), user: OnceCell::new() }
    }

    /// A static pod runs whether or not its mirror is admitted, and the mirror is how we learn of it.
    pub(super) fn is_exempt<T>(&self, request: &ReviewRequest<T>, pod: &Pod) -> bool {
        let user = request.user_info.username.as_str();
        let is_mirror = user.starts_with("system:node:") && pod.metadata.annotation(MIRROR).is_some();
        pod.is_bound() && (is_mirror || self.user.get().is_some_and(|ours| ours == user))
    }
}
