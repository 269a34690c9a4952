//! Reading the cluster into the ledger, and the one trait through which it is written.

mod backend;
mod client;
mod error;
mod freshness;
mod kubernetes;
mod memory;
mod nodes;
mod path;
mod pods;
mod reservations;
mod shared_ledger;
mod subscription;

pub use self::{
    backend::{WRITE_LIFETIME, WriteKind},
    client::{Annotations, ClusterClient},
    error::ClusterError,
    freshness::Freshness,
    kubernetes::{Api, Pages, Watches},
    memory::MemoryCluster,
    path::ApiPath,
    pods::{PodDocument, PodRef},
    shared_ledger::{ClaimAccess, NotCurrent, SharedLedger},
    subscription::Subscription,
};
