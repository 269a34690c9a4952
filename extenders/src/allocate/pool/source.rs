//! Whose room a pod may draw on.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// What no pod uses and no Reservation keeps.
    Unreserved,
    /// That, and the remainder of the Reservation at this position.
    Reserved(usize),
    /// What no pod uses.
    Borrowed,
    /// Everything, as if the node ran nothing.
    Empty,
}
