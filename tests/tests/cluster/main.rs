//! The gateway on a real API server, under the chart's RBAC, with the real kube-scheduler.
//!
//! Where these tests need Volcano they play it, by calling its verbs and creating its Bindings.

mod admission;
mod binding;
mod bypass;
mod chart;
mod checker;
mod connecting;
mod failover;
mod floods;
mod fpga;
mod gangs;
mod gate;
mod hostile;
mod leadership;
mod nomination;
mod preemption;
mod production;
mod recovery;
mod remotes;
mod reservations;
mod schedulers;
mod stranded;
mod verifying;
mod webhooks;
