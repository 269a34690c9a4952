use std::{fmt::Display, sync::Arc};

use extenders::{agents::Requests, ledger::Rejection, objects::Text};

/// None passes the node. Nodes that fail alike share one denial.
pub type Verdict = Option<Arc<Denial>>;

/// Why a pod may not go to a node.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Denial {
    pub extender: Text,
    /// One of a fixed set of words, so it can label a metric.
    pub cause: &'static str,
    pub outlook: Outlook,
    /// For the user; it starts with the extender's name.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// May fit once something leaves.
    Full,
    /// Can never fit here.
    Never,
    /// A call or a commit failed, and time alone may mend it.
    Failed,
    /// This replica cannot decide for any node just now.
    Outage,
}

impl Denial {
    pub fn new(extender: &str, cause: &'static str, outlook: Outlook, why: impl Display) -> Arc<Self> {
        Arc::new(Self { extender: extender.into(), cause, outlook, reason: format!("{extender}: {why}") })
    }

    /// A denial by the gateway itself.
    pub fn ours(cause: &'static str, outlook: Outlook, why: impl Display) -> Arc<Self> {
        Self::new("extender-gateway", cause, outlook, why)
    }

    pub fn hosted(rejection: &Rejection, request: &Requests, suffix: impl Display) -> Arc<Self> {
        let outlook = if rejection.is_unresolvable() { Outlook::Never } else { Outlook::Full };
        let why = rejection.describe(request);
        Self::new(rejection.kind(request).extender(), rejection.cause(), outlook, format_args!("{why}{suffix}"))
    }

    pub fn is_unresolvable(&self) -> bool {
        self.outlook == Outlook::Never
    }

    pub fn is_outage(&self) -> bool {
        self.outlook == Outlook::Outage
    }
}
