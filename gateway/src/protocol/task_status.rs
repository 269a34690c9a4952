//! The states of a task in Volcano, as the bits by which it sends them.

use extenders::ledger::SessionTask;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub struct TaskStatus(pub u32);

impl TaskStatus {
    pub const PENDING: Self = Self(1);
    pub const ALLOCATED: Self = Self(2);
    pub const PIPELINED: Self = Self(4);
    pub const BINDING: Self = Self(8);
    pub const RUNNING: Self = Self(32);
    pub const RELEASING: Self = Self(64);

    pub fn in_session(self) -> Option<SessionTask> {
        match self {
            Self::ALLOCATED | Self::BINDING => Some(SessionTask::Placed),
            Self::PIPELINED => Some(SessionTask::Pipelined),
            Self::RELEASING => Some(SessionTask::Leaving),
            _ => None,
        }
    }
}
