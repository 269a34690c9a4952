//! Why a pod is waiting, by extender and cause. Nothing is reserved or remembered.

use extenders::objects::Text;
use gateway_config::Protocol;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{ClusterError, PodRef},
    dispatch::{self, Call, Denial, NodeRef, Outlook},
    gateway::Gateway,
};

const SAMPLE_NODES: usize = 5;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: String,
    pub bound_to: Option<Text>,
    pub fitting_nodes: usize,
    pub sample_fitting: Vec<Text>,
    pub obstacles: Vec<Obstacle>,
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

pub async fn explain(gateway: &Gateway, target: &PodRef) -> Result<Explanation, ClusterError> {
    let found = gateway.cluster.read_pod(target).await?;
    let mut explanation = Explanation {
        pod: target.to_string(),
        bound_to: Some(found.pod.spec.node_name.clone()).filter(|node| !node.is_empty()),
        fitting_nodes: 0,
        sample_fitting: Vec::new(),
        obstacles: Vec::new(),
        last_refusal: gateway.notes.last_denial(&found.pod.metadata.uid).map(|denial| denial.reason.clone()),
    };
    if explanation.bound_to.is_some() {
        return Ok(explanation);
    }

    let is_volcanos =
        gateway.roster().config.volcano.scheduler_names.iter().any(|name| *name == found.pod.spec.scheduler_name);
    let call =
        Call::new(gateway, if is_volcanos { Protocol::Volcano } else { Protocol::Kube }, found.pod, &found.json, &[]);
    let mut names: Vec<Text> = gateway.ledger.read().node_names().cloned().collect();
    names.sort();
    // Nodes that the scheduler would never offer must not supply the best on offer.
    let mut offered = Vec::new();
    for name in &names {
        let objection = gateway.ledger.read().scheduler_objection(&call.applicant, name);
        match objection {
            Some(why) => explanation.count(name, &Denial::new("scheduler", "scheduler", Outlook::Full, why)),
            None => offered.push(NodeRef { name, json: None }),
        }
    }
    for (node, verdict) in offered.iter().zip(dispatch::rehearse(&Call { nodes: &offered, ..call }).await) {
        match verdict {
            Some(denial) => explanation.count(node.name, &denial),
            None => add_node(&mut explanation.fitting_nodes, &mut explanation.sample_fitting, node.name),
        }
    }
    explanation.obstacles.sort_by_key(|obstacle| std::cmp::Reverse(obstacle.nodes));
    Ok(explanation)
}

impl Explanation {
    fn count(&mut self, node: &str, denial: &Denial) {
        let reason =
            denial.reason.strip_prefix(denial.extender.as_str()).unwrap_or(&denial.reason).trim_start_matches(": ");
        let known = self
            .obstacles
            .iter()
            .position(|obstacle| obstacle.extender == denial.extender && obstacle.reason == reason);
        let at = known.unwrap_or_else(|| {
            self.obstacles.push(Obstacle {
                extender: denial.extender.clone(),
                cause: denial.cause.into(),
                unresolvable: denial.is_unresolvable(),
                reason: reason.into(),
                nodes: 0,
                sample_nodes: Vec::new(),
            });
            self.obstacles.len() - 1
        });
        let obstacle = &mut self.obstacles[at];
        add_node(&mut obstacle.nodes, &mut obstacle.sample_nodes, node);
    }
}

fn add_node(count: &mut usize, sample: &mut Vec<Text>, node: &str) {
    *count += 1;
    sample.extend((sample.len() < SAMPLE_NODES).then(|| node.into()));
}
