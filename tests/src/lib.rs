//! Runs the gateway against a real Kubernetes control plane, real schedulers and mock extenders, all on loopback.
//!
//! Failures panic, and each program's log is then printed as it is stopped.

pub mod api;
pub mod control_plane;
pub mod objects;
pub mod pods;
pub mod ports;
pub mod process;
pub mod schedulers;
pub mod server;
pub mod wait;
