//! A pod that may be evicted.

use crate::model::Grant;

#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub priority: i32,
    pub grant: &'a Grant,
}
