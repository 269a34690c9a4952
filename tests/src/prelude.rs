//! What nearly every test uses.

pub use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use crate::api::{ADMISSION, DEVICES, LEASE, NODES, PODS, RESERVATIONS, annotation, items, merge, name, text};
pub use crate::cluster::Cluster;
pub use crate::control_plane::{RELEASE, User};
pub use crate::gateway::{Gateway, hosted_and};
pub use crate::mentions::assert_mentions;
pub use crate::mock::Behaviour;
pub use crate::objects::*;
pub use crate::pace;
pub use crate::pods::{allocation, binding, minors, node_of, nominated_node, pod_path};
pub use crate::wait::{eventually, holds_until, throughout, within};

/// Resources for mock extenders to manage.
pub const FPGA: &str = "example.com/fpga";
pub const MLU: &str = "example.com/mlu";

/// How long a fault lasts, or a test watches for what a timer must not do: a few of the gateway's one-second retries.
pub const A_WHILE: Duration = Duration::from_secs(4);
