//! kube-scheduler's bodies, borrowed. Requests and a remote's answers share their keys.

use crate::{
    cluster::PodRef,
    protocol::bodies::metadata_field,
    scheduling::{Eviction, NodeRef, Victim},
    support::skim::{JsonError, Key, Result, Skim},
};

/// The nodes of a filter or prioritize call, or of a filter's answer.
#[derive(Default)]
pub struct NodeSet<'a> {
    pub nodes: Vec<NodeRef<'a>>,
    /// They came as whole objects, not names.
    pub whole: bool,
}

/// The victims of a preempt call or of its answer.
#[derive(Default)]
pub struct VictimSets<'a> {
    pub evictions: Vec<Eviction<'a>>,
    pub budget_violations: Vec<(&'a str, i64)>,
}

#[derive(Default)]
pub struct PodRequest<'a> {
    pub pod: &'a [u8],
    pub nodes: NodeSet<'a>,
    pub victims: VictimSets<'a>,
}

impl<'a> NodeSet<'a> {
    pub fn read_member(&mut self, key: Key<'a>, value: &mut Skim<'a>) -> Result<()> {
        if key.is("NodeNames") && !value.is_null()? {
            *self = Self::default();
            value.array(|name| name.name().map(|name| self.nodes.push(NodeRef { name, json: None })))?;
        } else if key.is("Nodes") && !value.is_null()? && self.nodes.is_empty() {
            self.whole = true;
            value.object(|key, items| if key.is("items") { self.read_items(items) } else { Ok(()) })?;
        }
        Ok(())
    }

    fn read_items(&mut self, items: &mut Skim<'a>) -> Result<()> {
        items
            .array(|node| {
                let (name, json) = metadata_field(node, "name")?;
                self.nodes.push(NodeRef { name, json: Some(json) });
                Ok(())
            })
            .map(drop)
    }
}

impl<'a> VictimSets<'a> {
    pub fn read_member(&mut self, key: Key<'a>, value: &mut Skim<'a>) -> Result<()> {
        let whole = key.is("NodeNameToVictims");
        if whole || key.is("NodeNameToMetaVictims") {
            value.object(|node, victims| self.read_node(node.text()?, victims, whole))?;
        }
        Ok(())
    }

    fn read_node(&mut self, node: &'a str, skim: &mut Skim<'a>, whole: bool) -> Result<()> {
        let mut victims = Vec::new();
        skim.object(|key, value| {
            if key.is("Pods") {
                value.array(|pod| read_victim(pod, whole).map(|victim| victims.push(victim)))?;
            } else if key.is("NumPDBViolations") {
                self.budget_violations.push((node, value.read()?));
            }
            Ok(())
        })?;
        self.evictions.push(Eviction { node, victims });
        Ok(())
    }
}

fn read_victim<'a>(pod: &mut Skim<'a>, whole: bool) -> Result<Victim<'a>> {
    if whole {
        let (uid, json) = metadata_field(pod, "uid")?;
        return Ok(Victim { uid: uid.into(), pod_json: Some(json) });
    }
    let mut uid = "";
    pod.object(|key, value| if key.is("UID") { value.name().map(|name| uid = name) } else { Ok(()) })?;
    Ok(Victim { uid: uid.into(), pod_json: None })
}

impl<'a> PodRequest<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut request = Self { pod: b"null", ..Self::default() };
        Skim::document(body, |key, value| {
            if key.is("Pod") {
                request.pod = value.raw()?;
                return Ok(());
            }
            request.nodes.read_member(key, value)?;
            request.victims.read_member(key, value)
        })?;
        Ok(request)
    }
}

/// The pod and node of a bind call.
pub fn read_binding(body: &[u8]) -> Result<(PodRef, &str)> {
    let mut fields = [("PodNamespace", ""), ("PodName", ""), ("PodUID", ""), ("Node", "")];
    Skim::document(body, |key, value| match fields.iter_mut().find(|(name, _)| key.is(name)) {
        Some((_, field)) => value.name().map(|name| *field = name),
        None => Ok(()),
    })?;
    if let Some((name, _)) = fields.iter().find(|(name, value)| value.is_empty() && *name != "PodUID") {
        return Err(JsonError::Missing(name));
    }
    let [namespace, name, uid, node] = fields.map(|(_, value)| value);
    Ok((PodRef { namespace: namespace.into(), name: name.into(), uid: uid.into() }, node))
}
