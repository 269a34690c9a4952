//! The hints and labels by which a pod takes more than it is charged for. The operator grants them by namespace.

use super::{Demand, ExclusivePolicy, Request, RequestError, hints::AllocateStrategy};
use crate::{kind::DeviceKind, reservation::Claim};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Privileges {
    pub exclusive_devices: Namespaces,
    pub borrow_reserved: Namespaces,
}

/// Names, of which `*` stands for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespaces(pub Vec<String>);

impl Namespaces {
    pub const ANY: &str = "*";

    fn contains(&self, namespace: &str) -> bool {
        self.0.iter().any(|listed| listed == namespace || listed == Self::ANY)
    }
}

impl Privileges {
    pub fn check(&self, request: &Request, namespace: &str) -> Result<(), RequestError> {
        let refusal =
            |kind, what, setting| RequestError::NotGranted { kind, what, namespace: namespace.into(), setting };
        let beyond = request.demands().find_map(|demand| Some((demand.kind, beyond_its_request(request, demand)?)));
        if let Some((kind, what)) = beyond.filter(|_| !self.exclusive_devices.contains(namespace)) {
            return Err(refusal(kind, what, "exclusiveDevices"));
        }
        if matches!(request.claim, Claim::Borrower) && !self.borrow_reserved.contains(namespace) {
            let what = "the label reservation-ignored takes devices that are held for others";
            return Err(refusal(request.first_kind(), what, "borrowReserved"));
        }
        Ok(())
    }
}

/// 1% of a NIC is how a pod asks for access to it, and is anyone's to take.
fn beyond_its_request(request: &Request, demand: &Demand) -> Option<&'static str> {
    let takes_part_of_nics = demand.each.rdma > 1;
    let follows_slivers = request.joint.is_some()
        && request.demand(DeviceKind::Gpu).is_some_and(|cards| cards.is_share() && cards.count > demand.count);
    match (demand.hint.exclusive_policy, demand.hint.allocate_strategy) {
        (ExclusivePolicy::PCIeLevel, _) => Some("exclusivePolicy PCIeLevel closes whole PCIe switches to other pods"),
        (ExclusivePolicy::DeviceLevel, AllocateStrategy::RequestsAsCount) => {
            Some("exclusivePolicy DeviceLevel takes a whole NIC for each 1 requested")
        }
        (_, AllocateStrategy::ApplyForAll) if takes_part_of_nics => {
            Some("ApplyForAll takes the request, which is above 1, from every NIC")
        }
        _ if takes_part_of_nics && follows_slivers => {
            Some("joint allocation for shares of several cards takes more NICs than were requested")
        }
        _ => None,
    }
}
