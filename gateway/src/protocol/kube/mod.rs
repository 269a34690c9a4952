//! kube-scheduler's dialect.

mod remote;
mod request;
mod serve;

pub use self::{
    remote::KubeRemote,
    serve::{answer_kube, kube_failure},
};
