//! The calls that a scheduler makes to an extender.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Verb {
    Predicate,
    Filter,
    Prioritize,
    BindTask,
    Bind,
    AllocateFunc,
    DeallocateFunc,
    Preemptable,
    Reclaimable,
    Preempt,
    JobEnqueueable,
    JobEnqueued,
    JobReady,
    QueueOverused,
    OnSessionOpen,
    OnSessionClose,
}

impl Verb {
    pub const VOLCANO: &[Self] = &[
        Self::Predicate,
        Self::Prioritize,
        Self::BindTask,
        Self::AllocateFunc,
        Self::DeallocateFunc,
        Self::Preemptable,
        Self::Reclaimable,
        Self::JobEnqueueable,
        Self::JobEnqueued,
        Self::JobReady,
        Self::QueueOverused,
        Self::OnSessionOpen,
        Self::OnSessionClose,
    ];

    pub const KUBE: &[Self] = &[Self::Filter, Self::Prioritize, Self::Bind, Self::Preempt];

    /// The last segment of the gateway's own endpoint. With `Verb` appended, it is the setting's key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Predicate => "predicate",
            Self::Filter => "filter",
            Self::Prioritize => "prioritize",
            Self::BindTask => "bindTask",
            Self::Bind => "bind",
            Self::AllocateFunc => "allocateFunc",
            Self::DeallocateFunc => "deallocateFunc",
            Self::Preemptable => "preemptable",
            Self::Reclaimable => "reclaimable",
            Self::Preempt => "preempt",
            Self::JobEnqueueable => "jobEnqueueable",
            Self::JobEnqueued => "jobEnqueued",
            Self::JobReady => "jobReady",
            Self::QueueOverused => "queueOverused",
            Self::OnSessionOpen => "onSessionOpen",
            Self::OnSessionClose => "onSessionClose",
        }
    }
}
