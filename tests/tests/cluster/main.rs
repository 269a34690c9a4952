//! The gateway on a real API server, under the chart's RBAC, with the real kube-scheduler.
//!
//! Where these tests need Volcano they play it, by calling its verbs and creating its Bindings.

mod admission;
mod binding;
mod chart;
mod checker;
mod failover;
mod gangs;
mod gate;
mod nomination;
mod preemption;
mod recovery;
mod remotes;
mod reservations;
mod schedulers;
