//! One module for each row of the report.

pub mod backlog;
pub mod fan_out;
pub mod filter;
pub mod kube_scheduler;
pub mod memory;
pub mod predicate;
pub mod scale;
pub mod trace;
pub mod volcano;
