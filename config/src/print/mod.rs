//! Text and objects made from a [`Config`].

mod error;
mod kube_scheduler;
mod manifests;
mod parts;
mod schema;
mod summary;
mod volcano;

pub use self::error::PrintError;
pub use self::kube_scheduler::kube_scheduler;
pub use self::manifests::{CRDS, admission_policy};
pub use self::schema::schema;
pub use self::summary::summary;
pub use self::volcano::volcano;
