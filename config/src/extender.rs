//! One validated entry of `extenders`.

use std::{collections::BTreeMap, fmt, time::Duration};

use extenders::{
    agents::Agents,
    model::{DeviceKind, ManagedResources, Strategy},
    objects::Pod,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::verb::Verb;

#[derive(Clone, PartialEq)]
pub struct Extender {
    /// No trailing slash. It may carry a password, so show `name` instead.
    pub url_prefix: String,
    /// `url_prefix` without userinfo.
    pub name: String,
    /// Empty means every pod.
    pub managed_resources: ManagedResources,
    /// At least 1.
    pub weight: u32,
    pub ignorable: bool,
    pub support_multi_machine: bool,
    pub backend: Backend,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backend {
    Hosted { kind: DeviceKind, strategy: Strategy },
    Remote(Remote),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub protocol: Protocol,
    pub http_timeout: Duration,
    pub node_cache_capable: bool,
    /// Its filter picks one node and reserves devices there, as HAMi's does.
    pub filter_reserves: bool,
    pub tls: Tls,
    /// The path of each verb under the prefix, with no leading slash.
    pub verbs: BTreeMap<Verb, String>,
    /// The managed resources that kube-scheduler must not look for in node allocatable.
    pub ignored_by_scheduler: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// That of Volcano's extender plugin.
    #[default]
    Volcano,
    /// That of kube-scheduler's extenders.
    Kube,
}

#[derive(Clone, Default, PartialEq)]
pub struct Tls {
    /// The server's certificate is not verified.
    pub insecure: bool,
    pub server_name: Option<String>,
    /// PEM.
    pub ca: Option<Vec<u8>>,
    /// The client certificate and then its key, PEM.
    pub identity: Option<Vec<u8>>,
}

impl Extender {
    /// The hosted extender for `kind`, with its default settings.
    pub fn hosted(kind: DeviceKind) -> Self {
        Self {
            url_prefix: kind.extender().into(),
            name: kind.extender().into(),
            managed_resources: Agents::INSTALLED.resource_names(kind).into_iter().collect(),
            weight: 1,
            ignorable: false,
            support_multi_machine: true,
            backend: Backend::Hosted { kind, strategy: Strategy::default() },
        }
    }

    pub fn remote(&self) -> Option<&Remote> {
        match &self.backend {
            Backend::Hosted { .. } => None,
            Backend::Remote(remote) => Some(remote),
        }
    }

    pub fn is_hosted(&self) -> bool {
        self.remote().is_none()
    }

    pub fn takes_every_pod(&self) -> bool {
        self.managed_resources.is_empty()
    }

    /// Whether it is asked about the pod.
    pub fn concerns(&self, pod: &Pod) -> bool {
        self.takes_every_pod() || pod.asks_for(|name| self.managed_resources.manages(name))
    }

    pub fn has_verb(&self, verb: Verb) -> bool {
        self.remote().is_some_and(|remote| remote.verb(verb).is_some())
    }

    /// Whether it filters or scores nodes.
    pub fn judges_nodes(&self) -> bool {
        [Verb::Predicate, Verb::Filter, Verb::Prioritize].into_iter().any(|verb| self.has_verb(verb))
    }

    /// Its filter picks a node and takes devices there.
    pub fn filter_reserves(&self) -> bool {
        self.has_verb(Verb::Filter) && self.remote().is_some_and(|remote| remote.filter_reserves)
    }

    pub fn is_told_at_commit(&self) -> bool {
        self.remote().is_some_and(Remote::binds) || self.filter_reserves()
    }

    /// Hosted devices are never skipped: the pod would run with no allocation.
    pub fn is_ignorable(&self) -> bool {
        self.ignorable && !self.is_hosted()
    }
}

impl Remote {
    /// The path of `verb` under the prefix, or `None` if it is not to be called.
    pub fn verb(&self, verb: Verb) -> Option<&str> {
        self.verbs.get(&verb).map(String::as_str)
    }

    pub(crate) fn binds(&self) -> bool {
        self.verb(Verb::Bind).or(self.verb(Verb::BindTask)).is_some()
    }
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Volcano => "volcano",
            Self::Kube => "kube",
        }
    }

    pub fn verbs(self) -> &'static [Verb] {
        match self {
            Self::Volcano => Verb::VOLCANO,
            Self::Kube => Verb::KUBE,
        }
    }
}

impl fmt::Debug for Extender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extender")
            .field("name", &self.name)
            .field("managed_resources", &self.managed_resources)
            .field("weight", &self.weight)
            .field("ignorable", &self.ignorable)
            .field("support_multi_machine", &self.support_multi_machine)
            .field("backend", &self.backend)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls")
            .field("insecure", &self.insecure)
            .field("server_name", &self.server_name)
            .field("has_ca", &self.ca.is_some())
            .field("has_identity", &self.identity.is_some())
            .finish()
    }
}
