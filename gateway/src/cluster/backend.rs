//! The one trait through which every write reaches a cluster.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::{error::ClusterError, path::ApiPath};

/// The API server gives up on a write 34 s after it arrives, whatever its caller asked for.
pub const WRITE_LIFETIME: Duration = Duration::from_secs(35);

pub type Reply<'a> = BoxFuture<'a, Result<Bytes, ClusterError>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteKind {
    Create,
    Replace,
    MergePatch,
    StrategicPatch,
    /// Server-side apply, which takes over any field that it names.
    Apply,
    Delete,
}

/// Bodies and answers are the API server's JSON. A `metadata.resourceVersion` in a body makes the write conditional.
pub trait Cluster: Send + Sync {
    fn get<'a>(&'a self, path: &'a ApiPath) -> Reply<'a>;

    fn write<'a>(&'a self, kind: WriteKind, path: &'a ApiPath, body: Vec<u8>) -> Reply<'a>;
}
