//! Why a pod may not go to a node.

use std::{fmt::Display, sync::Arc};

use extenders::{agents::Requests, ledger::Rejection, model::DeviceKind, objects::Text};
use gateway_config::Backend;

use crate::leader::NotReady;

/// None passes the node. Nodes that fail alike share one denial.
pub type Verdict = Option<Arc<Denial>>;

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Denial {
    pub denier: Denier,
    pub cause: Cause,
    pub outlook: Outlook,
    pub detail: String,
    /// For the user: the denier's name, then the detail.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Denier {
    Gateway,
    Hosted(DeviceKind),
    Remote(Text),
    /// The scheduler would not offer the node. Only `explain` says so.
    Scheduler,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// With the word that the ledger has for it.
    Devices(&'static str),
    InvalidRequest,
    MultiMachine,
    TwoBinders,
    NoCommitPath,
    NotReady,
    Refused,
    Timeout,
    CallFailed,
    BindFailed,
    Unasked,
    PodUnbindable,
    PodChanged,
    NodeLocked,
    AwaitsNomination,
    ApiServer,
    Internal,
    Scheduler,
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
    pub fn new(denier: Denier, cause: Cause, outlook: Outlook, detail: impl Display) -> Arc<Self> {
        let detail = detail.to_string();
        Arc::new(Self { reason: format!("{}: {detail}", denier.name()), denier, cause, outlook, detail })
    }

    /// A denial by the gateway itself.
    pub fn ours(cause: Cause, outlook: Outlook, detail: impl Display) -> Arc<Self> {
        Self::new(Denier::Gateway, cause, outlook, detail)
    }

    pub fn not_ready(why: NotReady) -> Arc<Self> {
        Self::ours(Cause::NotReady, Outlook::Outage, format_args!("{why}; try again shortly"))
    }

    pub fn hosted(rejection: &Rejection, request: &Requests, suffix: impl Display) -> Arc<Self> {
        let outlook = if rejection.is_unresolvable() { Outlook::Never } else { Outlook::Full };
        let (denier, cause) = (Denier::Hosted(rejection.kind(request)), Cause::Devices(rejection.cause()));
        Self::new(denier, cause, outlook, format_args!("{}{suffix}", rejection.describe(request)))
    }

    pub fn is_unresolvable(&self) -> bool {
        self.outlook == Outlook::Never
    }

    pub fn is_failure(&self) -> bool {
        self.outlook == Outlook::Failed
    }

    pub fn is_outage(&self) -> bool {
        self.outlook == Outlook::Outage
    }
}

impl Denier {
    pub fn of(extender: &gateway_config::Extender) -> Self {
        match extender.backend {
            Backend::Hosted { kind, .. } => Self::Hosted(kind),
            Backend::Remote(_) => Self::Remote(extender.name.as_str().into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Gateway => "extender-gateway",
            Self::Hosted(kind) => kind.extender(),
            Self::Remote(name) => name,
            Self::Scheduler => "scheduler",
        }
    }
}

impl Cause {
    /// In metrics and in the API.
    pub fn label(self) -> &'static str {
        match self {
            Self::Devices(label) => label,
            Self::InvalidRequest => "invalid_request",
            Self::MultiMachine => "multi_machine",
            Self::TwoBinders => "two_binders",
            Self::NoCommitPath => "no_commit_path",
            Self::NotReady => "not_ready",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::CallFailed => "call_failed",
            Self::BindFailed => "bind_failed",
            Self::Unasked => "unasked",
            Self::PodUnbindable => "pod_unbindable",
            Self::PodChanged => "pod_changed",
            Self::NodeLocked => "node_locked",
            Self::AwaitsNomination => "awaits_nomination",
            Self::ApiServer => "api_server",
            Self::Internal => "internal",
            Self::Scheduler => "scheduler",
        }
    }
}
