//! Keeps the API server's webhook configurations and admission policies in step with our config.

mod configuration;
mod identity;
mod probe;
mod rules;
mod upkeep;
mod watchlist;

pub use self::upkeep::{Registration, RegistrationInputs, certificate_hosts};
