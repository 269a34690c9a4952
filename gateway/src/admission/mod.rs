//! The admission webhooks: they mark device pods, refuse those that could not run, and commit their Bindings.

mod bindings;
mod callers;
mod certificate;
mod gate_path;
mod mutation;
mod provider;
mod registration;
mod release;
mod review;
mod reviewer;
mod validation;

pub use self::{
    bindings::{answer_probe, review_binding},
    certificate::Certificates,
    gate_path::gate_path,
    mutation::mutate_pod,
    registration::{Registration, RegistrationInputs, certificate_hosts},
    release::release_watched_pods,
    reviewer::Reviewer,
    validation::validate_pod,
};
