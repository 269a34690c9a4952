//! The two HTTP listeners.

mod api;
mod auth;
mod body;
mod connection;
mod endpoint;
mod forward;
mod listen;
mod request;
mod respond;
mod route;
mod stack;
mod state;

pub use self::{listen::listen, state::Server};
