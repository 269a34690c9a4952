//! What the ledger tells those who act on it, so that they need not look at everything.

use std::sync::Arc;

use crate::objects::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// By UID: it is new, has changed, is no longer pending, or has lost a soft claim.
    PendingPod(Arc<str>),
    /// By UID: we have refused the node that Volcano chose for it.
    Refused(Arc<str>),
    /// A PodGroup's terms or a gang's members, by `namespace/name`.
    Group(Text),
    /// The object or its consumers, by name.
    Reservation(Text),
    /// The Node, its devices, or the totals that it should advertise.
    Node(Text),
    /// Some node may have more room than before. A `Waitlist` finds out which, and for whom.
    Opening,
    /// A list has ended or the config has changed. Nothing is reported while a list is under way.
    Everything,
}
