//! The two scheduler dialects, each as it is served and as it is spoken to remote extenders.

mod bodies;
mod breaker;
pub mod client;
pub mod connect;
pub mod kube;
mod scores;
pub mod service;
mod stand_ins;
mod task_status;
pub mod volcano;
