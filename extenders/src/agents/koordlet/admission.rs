//! Refuses a new pod that could never run, and warns of hints that do nothing.

use super::{
    hints::{AllocateStrategy, ExclusivePolicy, Hint},
    names::{ALLOCATE_HINT, GPU, GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED, SHARE_NAMES},
    request::{read_request, totals},
    table::Asked,
};
use crate::{
    agents::node_agent::IsHosted,
    model::{Demand, DeviceKind, DeviceSet, RequestError, WHOLE},
    objects::{FieldError, Pod, Resources},
};

/// The pod has been through the mutating webhook.
pub(super) fn validate(pod: &Pod, hosted: IsHosted) -> Result<Vec<String>, RequestError> {
    let mut shares = Vec::new();
    for container in &pod.spec.containers {
        shares.extend(container_share(&container.resources, hosted)?);
    }
    let Some(request) = read_request(pod, hosted)? else { return Ok(Vec::new()) };
    let mut warnings = Vec::new();
    let asked = totals(pod, hosted)?;
    for demand in request.demands() {
        check_possible(demand)?;
        let written = Hint::of(&pod.metadata, demand.kind).unwrap_or_default();
        let ignored = ignored_fields(
            &written,
            &written.clone().applied_to(demand.kind, asked[demand.kind].split(demand.kind)?.0),
            demand,
        );
        warnings.extend(ignored.map(|(field, why)| format!("{ALLOCATE_HINT}: {}.{field} {why}", demand.kind)));
    }
    if let Some(cards) = request.demand(DeviceKind::Gpu).filter(|cards| cards.is_share() && shares.len() > 1) {
        warnings.push(format!("{} containers ask for GPU shares, and all use one allocation: {cards}", shares.len()));
    }
    Ok(warnings)
}

/// Checks a container that names `gpu` or `gpu.shared` on its own, and returns its number of cards.
fn container_share(resources: &Resources, hosted: IsHosted) -> Result<Option<i64>, RequestError> {
    let fault = |name, problem: &str| RequestError::Field(DeviceKind::Gpu, FieldError::new(name, problem));
    let zero = |name| fault(name, "must be more than 0; to ask for no GPU, leave the GPU names out");
    let mut asked = Asked::default();
    let mut stands_alone = false;
    for name in SHARE_NAMES.into_iter().filter(|name| hosted(name)) {
        let Some(quantity) = resources.amount(name) else { continue };
        let amount = quantity.value().map_err(|error| fault(name, &error.to_string()))?;
        stands_alone |= [GPU, GPU_SHARED].contains(&name);
        if amount > 0 {
            asked.0.push((name, amount));
        } else if [GPU, GPU_SHARED].contains(&name) {
            return Err(zero(name));
        }
    }
    if !stands_alone {
        return Ok(None);
    }
    // What `gpu: 0` has become by now.
    if resources.amount(GPU_MEMORY_RATIO).is_some() && asked.names().eq([GPU_SHARED]) {
        return Err(zero(GPU_MEMORY_RATIO));
    }
    Ok(Some(asked.split(DeviceKind::Gpu)?.0))
}

fn check_possible(demand: &Demand) -> Result<(), RequestError> {
    let (kind, most) = (demand.kind, DeviceSet::CAPACITY);
    let error = if demand.each.core > WHOLE {
        let problem = format!("{} on one card is more than 100; spread it with {GPU_SHARED}", demand.each.core);
        FieldError::new(GPU_CORE, problem)
    } else if demand.count as usize > most {
        FieldError::new(kind, format_args!("wants {demand}, but a node has at most {most}"))
    } else {
        return Ok(());
    };
    Err(RequestError::Field(kind, error))
}

fn ignored_fields(
    written: &Hint,
    used: &Hint,
    demand: &Demand,
) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let lone_device_level = used.exclusive_policy == ExclusivePolicy::DeviceLevel
        && used.allocate_strategy != AllocateStrategy::RequestsAsCount
        && demand.is_share();
    let other_strategy = written.allocate_strategy != used.allocate_strategy;
    let other_scope = written.required_topology_scope != used.required_topology_scope;
    [
        other_strategy.then_some(("allocateStrategy", "applies only to RDMA requests up to 100")),
        other_scope.then_some(("requiredTopologyScope", "applies only to GPUs")),
        lone_device_level.then_some(("exclusivePolicy", "DeviceLevel applies only with RequestsAsCount")),
    ]
    .into_iter()
    .flatten()
}
