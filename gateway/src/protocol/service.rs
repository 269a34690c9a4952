//! What both dialects serve from.

use std::sync::Arc;

use extenders::objects::Pod;

use crate::{
    cluster::{MemoryCluster, PodRef},
    scheduling::{CommitRoute, Scheduling, commit},
};

pub struct SchedulerService {
    pub scheduling: Arc<Scheduling>,
    /// With `--cluster`, nothing else can create a pod or a Binding, so a caller's own part is played for it there.
    pub memory: Option<Arc<MemoryCluster>>,
}

impl SchedulerService {
    pub(super) fn introduce(&self, pod: &Pod, json: &[u8]) {
        self.memory.iter().for_each(|memory| memory.introduce(pod, json));
    }

    /// The error is for the scheduler to show.
    pub(super) async fn bind(&self, pod: PodRef, node: &str, route: CommitRoute) -> Result<(), String> {
        let committed = commit(&self.scheduling, pod.clone(), node.into(), route).await.map_err(|it| it.to_string())?;
        let Some((memory, version)) = self.memory.as_ref().zip(committed.version) else { return Ok(()) };
        memory.bind_for_caller(&PodRef { uid: committed.uid, ..pod }, node, &version).map_err(|error| error.to_string())
    }
}
