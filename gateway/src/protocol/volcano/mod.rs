//! Volcano's dialect.

mod codes;
mod remote;
mod request;
mod serve;

pub use self::{
    remote::VolcanoRemote,
    serve::{answer_volcano, volcano_failure},
};
