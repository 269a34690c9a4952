//! What the tests of this suite share.

pub mod decode;
pub mod fixtures;
pub mod remote;
pub mod rig;
mod values;
pub mod volcano;

pub use decode::{Answer, Release};
pub use harness::caller::task;
pub use harness::prelude::*;
pub use remote::{Remote, Reply, patient};
pub use rig::Rig;
pub use values::*;
pub use volcano::{ERROR, PENDING, PIPELINED, PLACED, RELEASING, RUNNING, UNRESOLVABLE, UNSCHEDULABLE};
