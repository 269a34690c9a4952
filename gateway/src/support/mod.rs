//! Plumbing that knows nothing of scheduling.

pub mod back_off;
pub mod budget;
pub mod causes;
pub mod fault;
pub mod html;
pub mod http_client;
pub mod json;
pub mod keys;
pub mod manifests;
pub mod skim;
pub mod throttle;
pub mod tls;
