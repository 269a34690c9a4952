//! The codes of a predicate's answer.

/// Volcano's codes for a node that is unschedulable, and for one that preemption cannot help.
pub const UNSCHEDULABLE: i64 = 2;
pub const UNRESOLVABLE: i64 = 3;
pub const ERROR: i64 = 1;
