//! A request on its way through the stack.

use std::net::SocketAddr;

use http::request::Parts;

use super::endpoint::Endpoint;

pub struct Request<B> {
    pub endpoint: Endpoint,
    pub peer: SocketAddr,
    pub head: Parts,
    pub body: B,
}
