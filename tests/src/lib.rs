//! Runs the gateway against a real Kubernetes control plane, real schedulers and mock extenders, all on loopback.
//!
//! Failures panic, and each program's log is then printed as it is stopped.

pub mod api;
pub mod caller;
pub mod checker;
pub mod cluster;
pub mod control_plane;
pub mod crypto;
pub mod gateway;
pub mod hostile;
pub mod link;
pub mod mentions;
pub mod mock;
pub mod objects;
pub mod pace;
pub mod pods;
pub mod ports;
pub mod prelude;
pub mod process;
pub mod proxy;
pub mod replicas;
pub mod schedulers;
pub mod server;
pub mod service;
pub mod tls;
pub mod wait;
pub mod yaml;
