//! Why settings cannot be printed.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrintError {
    #[error("--url: {0}")]
    Url(String),
    #[error("--volcano-version: {0:?} is not a version; write it like 1.15.1, v1.9 or pr2683")]
    Version(String),
    #[error("Volcano releases before 1.7 are not supported")]
    TooOld,
    #[error(
        "Volcano 1.8.1 cannot call any extender about a pod, because its tasks fail to encode as JSON; \
         use another release"
    )]
    CannotEncodeTasks,
    #[error(
        "stock Volcano has no bind verb, so the gateway commits through admission of the Binding; set \
         admission.service (in a cluster) or admission.url in the gateway's config, and pass it with --config"
    )]
    NeedsAdmission,
    #[error(
        "the gateway would refuse device pods from this Volcano; set `volcano.sendsBindTask: true` or, safer, \
         admission.service or admission.url in the gateway's config, and pass it with --config"
    )]
    NeedsCommit,
}
