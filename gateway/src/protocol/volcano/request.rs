//! Volcano's request bodies, borrowed.

use extenders::{ledger::SessionTask, objects::ResourceList};

use crate::{
    protocol::task_status::TaskStatus,
    scheduling::NodeRef,
    support::skim::{JsonError, Result, Skim},
};

#[derive(Default)]
pub struct Task<'a> {
    pub json: &'a [u8],
    pub uid: &'a str,
    pub node_name: &'a str,
    pub status: TaskStatus,
    pub pod: &'a [u8],
    /// `TaskRole` appeared in 1.10, along with a new form of predicate answer.
    pub has_role: bool,
    /// `PodVolumes` went in 1.12, the first release that follows nominations.
    pub has_pod_volumes: bool,
}

/// The body of any verb that is about one task.
#[derive(Default)]
pub struct TaskRequest<'a> {
    pub task: Task<'a>,
    pub nodes: Vec<NodeRef<'a>>,
    /// For predicate: the node's tasks that do more than simply run there.
    pub unsettled: Vec<(Task<'a>, SessionTask)>,
    pub evictees: Vec<Task<'a>>,
}

#[derive(Default)]
pub struct JobRequest<'a> {
    pub min_available: i64,
    pub pods: Vec<&'a [u8]>,
    pub min_resources: ResourceList,
}

impl<'a> Task<'a> {
    fn read(skim: &mut Skim<'a>) -> Result<Self> {
        Self::read_if(skim, |_| true)
    }

    /// Reads no further than the status of a task that is of no interest.
    fn read_if(skim: &mut Skim<'a>, is_wanted: impl Fn(TaskStatus) -> bool) -> Result<Self> {
        let mut task = Self { pod: b"null", ..Self::default() };
        task.json = skim.object(|key, value| {
            match () {
                () if key.is("UID") => task.uid = value.name()?,
                () if key.is("NodeName") => task.node_name = value.name()?,
                () if key.is("Status") => {
                    task.status = value.read()?;
                    if !is_wanted(task.status) {
                        value.skip_members()?;
                    }
                }
                () if key.is("Pod") => task.pod = value.raw()?,
                () if key.is("TaskRole") => task.has_role = true,
                () if key.is("PodVolumes") => task.has_pod_volumes = true,
                () => {}
            }
            Ok(())
        })?;
        Ok(task)
    }
}

impl<'a> TaskRequest<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut request = Self::default();
        Skim::document(body, |key, value| {
            if key.is("task") || key.is("evictor") {
                request.task = Task::read(value)?;
            } else if key.is("node") {
                request.read_node(value, true)?;
            } else if key.is("nodes") {
                value.array(|node| request.read_node(node, false))?;
            } else if key.is("evictees") {
                value.array(|evictee| Task::read(evictee).map(|task| request.evictees.push(task)))?;
            }
            Ok(())
        })?;
        if request.task.json.is_empty() { Err(JsonError::Missing("the task")) } else { Ok(request) }
    }

    fn read_node(&mut self, skim: &mut Skim<'a>, with_tasks: bool) -> Result<()> {
        let mut node = NodeRef::default();
        skim.object(|key, value| {
            if key.is("Name") {
                node.name = value.name()?;
            } else if key.is("Node") && !value.is_null()? {
                node.json = Some(value.raw()?);
            } else if key.is("Tasks") && with_tasks {
                value.object(|_, task| {
                    let task = Task::read_if(task, |status| status.in_session().is_some())?;
                    self.unsettled.extend(task.status.in_session().map(|state| (task, state)));
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        self.nodes.extend(Some(node).filter(|node| !node.name.is_empty()));
        Ok(())
    }
}

impl<'a> JobRequest<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut job = None;
        Skim::document(body, |key, value| {
            if key.is("job") {
                job = Some(Self::read_job(value)?);
            }
            Ok(())
        })?;
        job.ok_or(JsonError::Missing("the job"))
    }

    fn read_job(skim: &mut Skim<'a>) -> Result<Self> {
        let mut job = Self::default();
        skim.object(|key, value| {
            if key.is("MinAvailable") {
                job.min_available = value.read()?;
            } else if key.is("Tasks") {
                value.object(|_, task| Task::read(task).map(|task| job.pods.push(task.pod)))?;
            } else if key.is("PodGroup") {
                value.object(|key, spec| if key.is("spec") { job.read_group_spec(spec) } else { Ok(()) })?;
            }
            Ok(())
        })?;
        Ok(job)
    }

    fn read_group_spec(&mut self, spec: &mut Skim<'a>) -> Result<()> {
        spec.object(|key, value| {
            if key.is("minResources") {
                self.min_resources = value.read()?;
            }
            Ok(())
        })
        .map(drop)
    }
}
