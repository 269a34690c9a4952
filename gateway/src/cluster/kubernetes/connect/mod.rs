//! Builds a client that reaches the API server wherever kubectl would.

mod client;
mod error;
mod proxy;
mod trust;

pub use self::{client::connect_client, error::ConnectError};
