//! Why a pod is waiting, by extender and cause. Nothing is reserved or remembered.

use std::{collections::BTreeMap, sync::Arc};

use extenders::{
    ledger::ClaimReport,
    model::DeviceKind,
    objects::{PodFacts, Text},
};
use gateway_config::Protocol;
use serde::{Deserialize, Serialize};

use super::{source::StatusSource, survey};
use crate::{
    cluster::{ClusterError, PodDocument, PodRef},
    scheduling::{Call, Cause, Denial, Denier, NodeRef, Outlook, Scheduling, describe_closest, dry_filter},
};

const SAMPLE_NODES: usize = 5;
/// A remote may word its refusal differently for every node.
const REASONS_PER_CAUSE: usize = 5;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: String,
    /// Its extended resources.
    pub asks: BTreeMap<Text, i64>,
    pub bound_to: Option<Text>,
    /// The minors that a bound pod holds.
    pub devices: BTreeMap<DeviceKind, Vec<u32>>,
    pub scheduling_gates: Vec<Text>,
    pub fitting_nodes: usize,
    pub sample_fitting: Vec<Text>,
    pub obstacles: Vec<Obstacle>,
    /// None when no scheduler has asked about the pod lately.
    pub seconds_since_asked: Option<u64>,
    /// The last thing that we told a scheduler about the pod, if it was a refusal.
    pub last_refusal: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacle {
    pub extender: Text,
    pub cause: String,
    /// Evicting pods would not help.
    pub unresolvable: bool,
    pub reason: String,
    pub nodes: usize,
    pub sample_nodes: Vec<Text>,
}

/// The nodes refused in the same words.
struct Group<'a> {
    denial: Arc<Denial>,
    nodes: Vec<&'a str>,
}

pub async fn explain(source: &StatusSource, namespace: &str, name: &str) -> Result<Explanation, ClusterError> {
    let (scheduling, target) =
        (&*source.scheduling, &PodRef { namespace: namespace.into(), name: name.into(), uid: Text::default() });
    let found = match scheduling.cluster.read_pod(target).await {
        // Such a cluster keeps a bound pod in the ledger only.
        Err(ClusterError::NotFound(_)) if source.is_in_memory => {
            let missing = || ClusterError::NotFound(format!("no pod is named {target}"));
            let (facts, node) = find_in_ledger(scheduling, target).ok_or_else(missing)?;
            return Ok(of_bound(scheduling, &facts, node));
        }
        found => found?,
    };
    if found.pod.is_bound() {
        return Ok(of_bound(scheduling, &PodFacts::of(&found.pod), found.pod.spec.node_name.clone()));
    }
    Ok(of_pending(scheduling, found).await)
}

fn find_in_ledger(scheduling: &Scheduling, target: &PodRef) -> Option<(Arc<PodFacts>, Text)> {
    let is_target = |facts: &&Arc<PodFacts>| facts.name == target.name && facts.namespace == target.namespace;
    survey::node_names(&scheduling.ledger).into_iter().find_map(|node| {
        let facts = scheduling.ledger.read().pods_on(&node).map(|(facts, ..)| facts).find(is_target).cloned();
        Some((facts?, node))
    })
}

fn of_bound(scheduling: &Scheduling, facts: &PodFacts, node: Text) -> Explanation {
    let explanation = Explanation::about(facts);
    let mut claims = scheduling.ledger.read().report(&node).into_iter().flat_map(|report| report.pods);
    let devices = claims.find(|claim| claim.pod == explanation.pod).map(|ClaimReport { minors, .. }| minors);
    Explanation { bound_to: Some(node), devices: devices.unwrap_or_default(), ..explanation }
}

async fn of_pending(scheduling: &Scheduling, PodDocument { pod, json }: PodDocument) -> Explanation {
    let is_volcanos = scheduling.settings.current().config.is_volcanos(&pod);
    let call = Call::new(scheduling, if is_volcanos { Protocol::Volcano } else { Protocol::Kube }, pod, &json, &[]);
    let names = survey::node_names(&scheduling.ledger);

    // Nodes that the scheduler would never offer must not supply the best on offer.
    let (mut offered, mut groups, mut fitting) = (Vec::new(), Vec::new(), Vec::new());
    for name in &names {
        match scheduling.ledger.read().scheduler_objection(&call.applicant, name) {
            Some(why) => group(&mut groups, name, Denial::new(Denier::Scheduler, Cause::Scheduler, Outlook::Full, why)),
            None => offered.push(NodeRef { name, json: None }),
        }
    }
    let call = call.about(&offered);
    for (node, verdict) in offered.iter().zip(dry_filter(&call).await) {
        match verdict {
            Some(denial) => group(&mut groups, node.name, denial),
            None => fitting.push(node.name),
        }
    }
    // What evictions or patience could mend comes first.
    groups.sort_by_key(|it| {
        (it.denial.cause == Cause::Scheduler, it.denial.is_unresolvable(), usize::MAX - it.nodes.len())
    });

    Explanation {
        scheduling_gates: call.applicant.pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone()).collect(),
        fitting_nodes: fitting.len(),
        sample_fitting: sample(&fitting),
        obstacles: groups.iter().map(|group| group.obstacle(&call)).collect(),
        seconds_since_asked: scheduling.history.last_asked(call.uid()).map(|asked| asked.elapsed().as_secs()),
        last_refusal: scheduling.history.last_denial(call.uid()).map(|denial| denial.reason.clone()),
        ..Explanation::about(&call.applicant.facts)
    }
}

fn group<'a>(groups: &mut Vec<Group<'a>>, node: &'a str, mut denial: Arc<Denial>) {
    let is_akin = |a: &Denial, b: &Denial| (&a.denier, a.cause, a.outlook) == (&b.denier, b.cause, b.outlook);
    let find = |groups: &[Group], denial: &Denial| {
        groups.iter().position(|group| is_akin(&group.denial, denial) && group.denial.detail == denial.detail)
    };
    let kin = groups.iter().filter(|group| is_akin(&group.denial, &denial)).count();
    if kin >= REASONS_PER_CAUSE && find(groups, &denial).is_none() {
        denial = Denial::new(denial.denier.clone(), denial.cause, denial.outlook, "other reasons");
    }
    match find(groups, &denial) {
        Some(at) => groups[at].nodes.push(node),
        None => groups.push(Group { denial, nodes: vec![node] }),
    }
}

fn sample(nodes: &[&str]) -> Vec<Text> {
    nodes.iter().take(SAMPLE_NODES).map(|&node| node.into()).collect()
}

impl Group<'_> {
    fn obstacle(&self, call: &Call) -> Obstacle {
        let Denial { denier, cause, detail, .. } = &*self.denial;
        Obstacle {
            extender: denier.name().into(),
            cause: cause.label().into(),
            unresolvable: self.denial.is_unresolvable(),
            reason: self.best_on_offer(call).unwrap_or_else(|| detail.clone()),
            nodes: self.nodes.len(),
            sample_nodes: sample(&self.nodes),
        }
    }

    /// A hosted extender's reason for the node that came closest, with that node named.
    fn best_on_offer(&self, call: &Call) -> Option<String> {
        let request = call.applicant.request.as_ref().filter(|_| matches!(self.denial.denier, Denier::Hosted(_)))?;
        let ledger = call.ledger.read();
        let outcomes = ledger.check(&call.applicant, self.nodes.iter().copied()).zip(&self.nodes);
        let rejections = outcomes.filter_map(|(outcome, node)| Some((outcome.err()?, *node)));
        describe_closest(
            rejections.filter(|(rejection, _)| Cause::Devices(rejection.cause()) == self.denial.cause).collect(),
            request,
        )
    }
}

impl Explanation {
    fn about(facts: &PodFacts) -> Self {
        let asks = facts.extended.iter().cloned().collect();
        Self { pod: format!("{}/{}", facts.namespace, facts.name), asks, ..Self::default() }
    }
}
