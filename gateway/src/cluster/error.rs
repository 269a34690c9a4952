//! How a call to the cluster can fail.

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("{0}")]
    NotFound(String),
    /// The object has changed since the version that the write was based on.
    #[error("{0}")]
    Conflict(String),
    /// The version that a list or a watch was to go on from is too old.
    #[error("{0}")]
    Expired(String),
    #[error("{0}")]
    Refused(String),
    /// A write may or may not have happened.
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
}

impl ClusterError {
    pub fn of_status(code: u16, message: String) -> Self {
        match code {
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            410 => Self::Expired(message),
            _ => Self::Refused(message),
        }
    }

    /// The write was based on an old view, which the watch is about to correct.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::NotFound(_))
    }
}
