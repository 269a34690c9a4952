//! Just enough of an API server for the gateway: paged lists, watches, its writes and a Lease.
//!
//! It serves clusters that a real one would take many minutes to load. It has one namespace and no admission.

mod kind;
mod patch;
mod routes;
mod status;
mod store;
mod templates;

pub use kind::Kind;
pub use routes::FakeApi;
pub use store::Store;
