//! What a path leads to.

use std::{borrow::Cow, sync::LazyLock};

use gateway_config::{Protocol, Verb};

/// Where a standby sends the Binding reviews that it receives.
pub const PEER_BINDING_PATH: &str = "/peer/bindings";

static SCHEDULER_NAMES: LazyLock<Vec<(Endpoint, String)>> = LazyLock::new(|| {
    let named = |protocol: Protocol| {
        protocol.verbs().iter().map(move |verb| {
            (Endpoint::Scheduler(protocol, Some(*verb)), format!("{}/{}", protocol.name(), verb.name()))
        })
    };
    named(Protocol::Volcano).chain(named(Protocol::Kube)).collect()
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Main,
    Admission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// None for a verb that the dialect lacks.
    Scheduler(Protocol, Option<Verb>),
    PodMutation,
    PodValidation,
    BindingReview,
    PeerBindingReview,
    Health,
    Ready,
    Metrics,
    Api,
    Page,
    Unknown,
}

impl Endpoint {
    pub fn of(listener: Listener, path: &str) -> Self {
        let (first, rest) = path.trim_start_matches('/').split_once('/').unwrap_or((path.trim_start_matches('/'), ""));
        let scheduler = |protocol: Protocol| {
            Self::Scheduler(
                protocol,
                protocol.verbs().iter().copied().find(|verb| verb.name().eq_ignore_ascii_case(rest.trim_matches('/'))),
            )
        };
        match (listener, first, rest) {
            (Listener::Admission, "pods", "") => Self::PodMutation,
            (Listener::Admission, "pods", "validate") => Self::PodValidation,
            (Listener::Admission, "bindings", _) => Self::BindingReview,
            (Listener::Admission, ..) => Self::Unknown,
            (_, "volcano", _) => scheduler(Protocol::Volcano),
            (_, "kube", _) => scheduler(Protocol::Kube),
            (_, "peer", "bindings") => Self::PeerBindingReview,
            (_, "healthz", "") => Self::Health,
            (_, "readyz", "") => Self::Ready,
            (_, "metrics", "") => Self::Metrics,
            (_, "api", _) => Self::Api,
            (_, "", "") => Self::Page,
            _ => Self::Unknown,
        }
    }

    /// One of a fixed set, for metrics and spans.
    pub fn name(self) -> Cow<'static, str> {
        match self {
            Self::Scheduler(..) => {
                SCHEDULER_NAMES.iter().find(|(endpoint, _)| *endpoint == self).map_or("unknown", |(_, name)| name)
            }
            Self::PodMutation => "admission/pods",
            Self::PodValidation => "admission/pods/validate",
            Self::BindingReview => "admission/bindings",
            Self::PeerBindingReview => "peer/bindings",
            Self::Health => "healthz",
            Self::Ready => "readyz",
            Self::Metrics => "metrics",
            Self::Api => "api",
            Self::Page => "page",
            Self::Unknown => "unknown",
        }
        .into()
    }

    pub fn is_commit(self) -> bool {
        matches!(
            self,
            Self::Scheduler(_, Some(Verb::Bind | Verb::BindTask)) | Self::BindingReview | Self::PeerBindingReview
        )
    }

    /// Only the leader knows what is in flight.
    pub fn belongs_to_leader(self) -> bool {
        self.is_commit() || matches!(self, Self::Scheduler(_, Some(_)) | Self::Api | Self::Page)
    }

    /// It needs no credential. A pod review changes nothing, and the API server shows its URL to whoever creates a pod.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Health | Self::Ready | Self::PodMutation | Self::PodValidation)
    }

    pub fn takes_body(self) -> bool {
        self.is_commit() || matches!(self, Self::Scheduler(..) | Self::PodMutation | Self::PodValidation)
    }
}
