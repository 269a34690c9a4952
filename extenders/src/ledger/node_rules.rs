//! What besides devices decides whether a node takes a pod, as far as we model the scheduler's own rules.

use super::{applicant::Applicant, book::NodeBook, claim::Stage, devices::Devices};
use crate::{model::VENDOR_GPUS, objects::Text};

/// Why a node is sought.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To nominate it to Volcano, which accepts only a node that advertises all that the pod requests.
    Nomination,
    /// To place a Reservation, or a simulated pod, with no scheduler involved.
    Placement,
    /// To learn whether filter would now pass a pod that it refused. Plans do not count.
    Retry,
}

impl NodeBook {
    pub fn accepts(&self, applicant: &Applicant, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Nomination => self.advertises_all_of(applicant) && self.suits(applicant),
            Purpose::Placement if applicant.pod.is_bound() => self.name == applicant.pod.spec.node_name,
            Purpose::Placement => !self.asks_to_be_avoided(applicant) && self.suits(applicant),
            Purpose::Retry => self.node.is_some() && self.scheduler_objection(applicant).is_none(),
        }
    }

    /// The devices as they count for the purpose. A Reservation that names its node takes it ahead of any plan.
    pub fn devices_for(&self, applicant: &Applicant, purpose: Purpose) -> &Devices {
        if purpose == Purpose::Retry || applicant.pod.is_bound() { &self.expected } else { self.planned() }
    }

    pub fn advertises_all_of(&self, applicant: &Applicant) -> bool {
        self.lacks(applicant, |_| true).is_none()
    }

    /// Why the scheduler itself would pass over the node, by the rules that we model.
    pub fn scheduler_objection(&self, applicant: &Applicant) -> Option<&'static str> {
        let is_full = || !self.spare_after(applicant.others_from(Stage::Tentative)).covers(applicant.facts.load);
        // The gateway publishes the other names, but only the vendor's plugin does these.
        let is_unadvertised = || self.lacks(applicant, |name| VENDOR_GPUS.contains(&name)).is_some();
        self.objection(applicant)
            .or_else(|| is_unadvertised().then_some("the node does not advertise the GPU resource that the pod names"))
            .or_else(|| is_full().then_some("too little CPU, memory or pod slots"))
    }

    /// Whether it has a `PreferNoSchedule` taint that the pod does not tolerate.
    pub fn asks_to_be_avoided(&self, applicant: &Applicant) -> bool {
        let mut taints = self.node.iter().flat_map(|node| &node.spec.taints);
        taints.any(|taint| taint.is_soft() && !applicant.pod.tolerates(taint))
    }

    fn suits(&self, applicant: &Applicant) -> bool {
        let Some(node) = &self.node else { return false };
        let is_listed_in_device = |name: &str| self.listing().is_some() && self.agents.kind_of(name).is_some();
        let is_offered =
            |(name, _): &(Text, i64)| is_listed_in_device(name) || node.status.allocatable.get(name).is_some();
        self.objection(applicant).is_none()
            && applicant.facts.extended.iter().all(is_offered)
            && self.totals_fit(&applicant.facts, applicant.others_from(Stage::Planned))
    }

    /// A resource that `is_checked`, which the pod requests and the Node has none of.
    fn lacks<'a>(&self, applicant: &'a Applicant, is_checked: impl Fn(&str) -> bool) -> Option<&'a Text> {
        self.node.as_ref()?;
        let mut names = applicant.facts.extended.iter().map(|(name, _)| name);
        names.find(|name| is_checked(name) && self.advertised(name) <= Some(0))
    }

    fn objection(&self, applicant: &Applicant) -> Option<&'static str> {
        let (node, pod) = (self.node.as_ref()?, &applicant.pod);
        if node.spec.unschedulable {
            Some("the node is cordoned")
        } else if !pod.selects(node) {
            Some("the pod's node selector or affinity does not match")
        } else if node.spec.taints.iter().any(|taint| !taint.is_soft() && !pod.tolerates(taint)) {
            Some("the pod does not tolerate a taint")
        } else {
            None
        }
    }
}
