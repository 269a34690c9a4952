//! A pod's request. koordlet gives all containers the same devices, so their amounts are added up.

use super::{
    hints::{AllocateStrategy, ExclusivePolicy, Hint, HintScope, read_joint, read_partition_spec},
    names::{ALLOCATE_HINT, GPU_SHARED, ISOLATION_PROVIDER, kind_of, resource_names},
    spelling::in_one_style,
    table::Asked,
};
use crate::{
    agents::node_agent::IsHosted,
    model::{
        Constraints, ContainerRequest, Demand, DeviceKind, PerKind, Privilege, Privileged, Recipient, Request,
        RequestError, Rules, Scope, VENDOR_GPUS, WHOLE,
    },
    objects::{FieldError, Meta, Pod},
};

pub(super) fn read_request(pod: &Pod, is_hosted: IsHosted) -> Result<Option<Request>, RequestError> {
    let (asked, metadata) = (totals(pod, is_hosted)?, &pod.metadata);
    let (mut demands, mut excesses) = (PerKind::<Option<Demand>>::default(), PerKind::<Option<&str>>::default());
    let mut kinds = DeviceKind::ALL.into_iter().filter(|&kind| !asked[kind].0.is_empty());
    for kind in kinds.clone() {
        let (demand, excess) = read_demand(kind, &asked[kind], metadata)?;
        (demands[kind], excesses[kind]) = (Some(demand), excess);
    }
    let Some(first) = kinds.next() else { return Ok(None) };
    let rules = read_rules(metadata, &demands).map_err(|error| RequestError::Field(first, error))?;
    if rules.joint.is_some() && nics_follow_slivers(&demands) {
        excesses[DeviceKind::Rdma]
            .get_or_insert("joint allocation for shares of several cards takes more NICs than were requested");
    }

    let mut request = Request::new(ContainerRequest::new(Recipient::EveryContainer, demands, rules));
    if let Some(request) = &mut request {
        let privileged =
            |kind| Some(Privileged { privilege: Privilege::ExclusiveDevices, kind, what: excesses[kind]? });
        request.privileged.extend(DeviceKind::ALL.into_iter().filter_map(privileged));
        asked[DeviceKind::Gpu]
            .names()
            .filter(|name| VENDOR_GPUS.contains(name))
            .for_each(|name| request.allow_vendor(name));
    }
    Ok(request)
}

pub(super) fn totals(pod: &Pod, hosted: IsHosted) -> Result<PerKind<Asked>, RequestError> {
    let is_ours = |name: &str| kind_of(name).is_some() && hosted(name);
    let mut asked = PerKind::<Asked>::default();
    if !pod.resource_names().chain(pod.spec.overhead.keys()).any(is_ours) {
        return Ok(asked);
    }
    let pod = in_one_style(pod, is_ours);
    let named: Vec<&str> = pod.resource_names().chain(pod.spec.overhead.keys()).collect();
    for kind in DeviceKind::ALL {
        for &name in resource_names(kind).iter().filter(|name| named.contains(name)) {
            let amount = pod.request(name).map_err(|error| RequestError::Field(kind, FieldError::new(name, error)))?;
            if amount > 0 {
                asked[kind].0.push((name, amount));
            }
        }
    }
    Ok(asked)
}

/// The demand, and how its hint takes more than the pod is charged for, if it does.
fn read_demand(kind: DeviceKind, asked: &Asked, pod: &Meta) -> Result<(Demand, Option<&'static str>), RequestError> {
    let (mut count, mut each) = asked.split(kind)?;
    let hint = Hint::of(pod, kind).map_err(|error| RequestError::Field(kind, error))?.applied_to(kind, count);
    if hint.allocate_strategy == AllocateStrategy::RequestsAsCount {
        count = each.ratio;
        each.ratio = if hint.exclusive_policy == ExclusivePolicy::DeviceLevel { WHOLE } else { 1 };
    }
    let bad_scope = |problem| {
        RequestError::Field(kind, FieldError::in_annotation(ALLOCATE_HINT, "gpu.requiredTopologyScope", problem))
    };
    let scope = match hint.required_topology_scope {
        HintScope::Unset => Scope::Unset,
        HintScope::Device => return Err(bad_scope("Device can never be met; use PCIe, NUMANode or Node")),
        _ if each.ratio < WHOLE && count > 1 => return Err(bad_scope("does not apply to shares of several cards")),
        HintScope::Node => Scope::Node,
        HintScope::NumaNode => Scope::NumaNode,
        HintScope::PCIe => Scope::PCIe,
    };
    // 1% of a device is how a pod asks for access to it, which any pod may have.
    let excess = match (hint.exclusive_policy, hint.allocate_strategy) {
        (ExclusivePolicy::PCIeLevel, _) => Some("exclusivePolicy PCIeLevel closes whole PCIe switches to other pods"),
        (ExclusivePolicy::DeviceLevel, AllocateStrategy::RequestsAsCount) => {
            Some("exclusivePolicy DeviceLevel takes a whole device for each 1 requested")
        }
        (_, AllocateStrategy::ApplyForAll) if each.ratio > 1 => {
            Some("ApplyForAll takes the request, which is above 1, from every device")
        }
        _ => None,
    };
    let constraints = Constraints {
        selector: hint.selector.map(Box::new),
        vf_selector: hint.vf_selector.map(Box::new),
        scope,
        takes_all: hint.allocate_strategy == AllocateStrategy::ApplyForAll,
        owns_switch: hint.exclusive_policy == ExclusivePolicy::PCIeLevel,
        counts_shares: asked.get(GPU_SHARED) > 0,
    };
    Ok((Demand::new(kind, u32::try_from(count).unwrap_or(u32::MAX), each, constraints), excess))
}

fn read_rules(pod: &Meta, demands: &PerKind<Option<Demand>>) -> Result<Rules, FieldError> {
    let (cards, nics) = (demands[DeviceKind::Gpu].as_ref(), demands[DeviceKind::Rdma].as_ref());
    let is_joinable = cards.is_some() && nics.is_some_and(|nics| !nics.constraints.takes_all);
    let provider = pod.label(ISOLATION_PROVIDER).filter(|provider| !provider.is_empty());
    Ok(Rules {
        joint: read_joint(pod)?.filter(|_| is_joinable),
        partition: read_partition_spec(pod)?.filter(|_| cards.is_some_and(|cards| !cards.is_share())),
        isolation: provider.filter(|_| cards.is_some_and(Demand::is_share)).map(|it| (ISOLATION_PROVIDER, it.into())),
    })
}

/// Joint allocation gives a NIC for each card's switch, so small shares of many cards would bring many NICs.
fn nics_follow_slivers(demands: &PerKind<Option<Demand>>) -> bool {
    let both = demands[DeviceKind::Gpu].as_ref().zip(demands[DeviceKind::Rdma].as_ref());
    both.is_some_and(|(cards, nics)| nics.each.ratio > 1 && cards.is_share() && cards.count > nics.count)
}
