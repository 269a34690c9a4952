//! The validated settings, and their defaults.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use extenders::{
    agents::Agents,
    ledger::{Hosted, Hosting},
    model::{DeviceKind, Privileges},
    objects::Pod,
};

use crate::extender::{Backend, Extender, Protocol, Remote};

pub(crate) const DEFAULT_NAME: &str = "extender-gateway";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub listen: SocketAddr,
    /// Where other replicas reach this one, on the port of `listen`.
    pub advertise_address: Option<IpAddr>,
    pub max_body_size: u64,
    pub auth: Auth,
    pub admission: Option<Admission>,
    pub leader_election: LeaderElection,
    pub volcano: Volcano,
    pub nomination: Nomination,
    pub reservations: Reservations,
    pub privileges: Privileges,
    pub publish_allocatable: bool,
    pub spread_replicas: bool,
    /// In call order.
    pub extenders: Vec<Extender>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Auth {
    /// When set, every caller needs it. When unset, only loopback peers are served.
    pub token: Option<Secret>,
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub listen: SocketAddr,
    pub endpoint: AdmissionEndpoint,
    /// The same listener, behind a Service that also routes to replicas that are not ready.
    pub probe_endpoint: Option<AdmissionEndpoint>,
    /// Of the webhook configurations, and of the admission policies and their bindings.
    pub name: String,
    pub validate: bool,
    /// The schedulers that call us. Empty means Volcano, and any other that is seen to.
    pub scheduler_names: Vec<String>,
}

/// How the API server reaches `Admission::listen`.
#[derive(Clone, Debug, PartialEq)]
pub enum AdmissionEndpoint {
    /// `https`, with no trailing slash.
    Url(String),
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaderElection {
    pub namespace: Option<String>,
    pub name: String,
    pub lease_duration: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volcano {
    /// Never inferred: a wrong guess would bind pods without their allocation.
    pub sends_bind_task: bool,
    /// The cap on remote calls for Volcano's read verbs.
    pub answer_within: Duration,
    pub scheduler_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nomination {
    pub enabled: bool,
    /// A scheduling gate holds a new pod until it is nominated. None holds only while Volcano calls predicate.
    pub hold_new_pods: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reservations {
    /// Reservations whose template names one of these schedulers, or none, are ours.
    pub scheduler_names: Vec<String>,
}

impl Config {
    /// What the ledger needs to know of the hosted extenders.
    pub fn hosting(&self) -> Hosting {
        let hosted = self.extenders.iter().filter_map(|extender| match extender.backend {
            Backend::Hosted { kind, strategy } => {
                Some(Hosted { kind, resources: extender.managed_resources.clone(), strategy, weight: extender.weight })
            }
            Backend::Remote(_) => None,
        });
        Hosting {
            extenders: hosted.collect(),
            privileges: self.privileges.clone(),
            agents: Agents::INSTALLED,
            spreads_replicas: self.spread_replicas,
        }
    }

    /// Whether the pod asks for an extended resource that some extender lists. Its Binding must then be committed.
    pub fn is_managed(&self, pod: &Pod) -> bool {
        pod.asks_for(|name| name.contains('/') && self.extenders.iter().any(|it| it.managed_resources.manages(name)))
    }

    /// Whether the pod names Volcano as its scheduler.
    pub fn is_volcanos(&self, pod: &Pod) -> bool {
        self.volcano.scheduler_names.iter().any(|name| *name == pod.spec.scheduler_name)
    }

    /// Every name that some extender lists, sorted.
    pub fn managed_resources(&self) -> Vec<&str> {
        let mut names: Vec<&str> =
            self.extenders.iter().flat_map(|extender| extender.managed_resources.iter()).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Why Volcano must call predicate and prioritize even if it has allocateFunc.
    pub fn why_predicates(&self) -> Option<String> {
        let of_remote = |(extender, remote): (&Extender, &Remote)| {
            let why = match remote.protocol {
                _ if !extender.judges_nodes() => return None,
                Protocol::Volcano => "needs Volcano's own view of each node",
                _ if extender.filter_reserves() => "has a filter that reserves, which cannot be asked ahead",
                _ if extender.takes_every_pod() => "has no managedResources, and only device pods are nominated",
                Protocol::Kube => return None,
            };
            Some(format!("{} {why}", extender.name))
        };
        let is_off = (!self.nomination.enabled).then(|| "nomination is off".into());
        is_off.or_else(|| self.remotes().find_map(of_remote))
    }

    pub(crate) fn remotes(&self) -> impl Iterator<Item = (&Extender, &Remote)> {
        self.extenders.iter().filter_map(|extender| Some((extender, extender.remote()?)))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8888).into(),
            advertise_address: None,
            max_body_size: 256 << 20,
            auth: Auth::default(),
            admission: None,
            leader_election: LeaderElection {
                namespace: None,
                name: DEFAULT_NAME.into(),
                lease_duration: Duration::from_secs(10),
            },
            volcano: Volcano {
                sends_bind_task: false,
                answer_within: Duration::from_millis(800),
                scheduler_names: vec!["volcano".into()],
            },
            nomination: Nomination { enabled: true, hold_new_pods: None },
            reservations: Reservations { scheduler_names: vec!["default-scheduler".into(), "volcano".into()] },
            privileges: Privileges::default(),
            publish_allocatable: true,
            spread_replicas: true,
            extenders: DeviceKind::ALL.into_iter().filter(|kind| kind.is_default()).map(Extender::hosted).collect(),
        }
    }
}

impl Admission {
    /// The default settings for `endpoint`.
    pub fn new(endpoint: AdmissionEndpoint) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 9443).into(),
            endpoint,
            probe_endpoint: None,
            name: DEFAULT_NAME.into(),
            validate: true,
            scheduler_names: Vec::new(),
        }
    }
}

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}
