//! A real cluster, reached through its API server.

mod api;
mod connect;
mod pages;
mod watch;

pub use self::{api::Api, pages::Pages, watch::Watches};
