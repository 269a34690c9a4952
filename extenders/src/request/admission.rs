//! What the pod webhook does: spell out `koordinator.sh/gpu`, count shares, and refuse what can never run.

use super::{
    ALLOCATE_HINT, Demand, ExclusivePolicy, Request, RequestError,
    hints::{AllocateStrategy, Hint},
    table::{Asked, devices_in},
};
use crate::{
    amounts::WHOLE,
    field::FieldError,
    kind::{self, DeviceKind, GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED},
    objects::{Container, Pod, ResourceList, Resources},
    quantity::Quantity,
    sets::DeviceSet,
};

const SHARE_NAMES: [&str; 5] = [GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED];

/// The webhook's mutation of a whole pod.
pub fn expand_pod(pod: &mut Pod) {
    // kube-scheduler cannot list a legacy name in `managedResources`, so it would never ask us.
    for Container { resources, .. } in pod.spec.containers.iter_mut().chain(&mut pod.spec.init_containers) {
        (resources.requests, resources.limits) =
            (renamed(&resources.requests, |_| true), renamed(&resources.limits, |_| true));
    }
    pod.spec.containers.iter_mut().for_each(|container| spell_out(&mut container.resources));

    // Containers share one allocation. Counting a card for each would split it evenly, which can
    // leave the largest with less on any card than it asked for.
    let at_most = |name, most| pod.request(name).is_ok_and(|sum| sum <= most);
    let is_one_card = at_most(GPU_CORE, WHOLE) && at_most(GPU_MEMORY_RATIO, WHOLE) && at_most(GPU_SHARED, 1);
    let is_counted = pod.spec.containers.iter().any(|container| container.resources.amount(GPU_SHARED).is_some());
    let sharing = pod.spec.containers.iter_mut().filter(|container| names_any(&container.resources, &SHARE_NAMES));
    let to_count = if is_one_card { usize::from(!is_counted) } else { usize::MAX };
    sharing.take(to_count).for_each(|container| count_shares(&mut container.resources));
}

/// Of both spellings the current one sorts first; reversed, it is the last entry, and wins.
fn renamed(list: &ResourceList, keep: impl Fn(&str) -> bool) -> ResourceList {
    let kept: Vec<_> = list.iter().filter(|(name, _)| keep(name)).collect();
    kept.into_iter().rev().map(|(name, amount)| (kind::current_name(name), amount.clone())).collect()
}

fn names_any(resources: &Resources, names: &[&str]) -> bool {
    names.iter().any(|name| resources.amount(name).is_some())
}

fn set(resources: &mut Resources, name: &str, quantity: Quantity) {
    resources.requests.insert(name, quantity.clone());
    resources.limits.insert(name, quantity);
}

fn spell_out(resources: &mut Resources) {
    let Some(percent) = resources.amount(GPU).cloned() else { return };
    resources.requests.remove(GPU);
    resources.limits.remove(GPU);
    set(resources, GPU_CORE, percent.clone());
    set(resources, GPU_MEMORY_RATIO, percent);
}

fn count_shares(resources: &mut Resources) {
    if resources.amount(GPU_SHARED).is_none() {
        let percent = resources.amount(GPU_MEMORY_RATIO).or(resources.amount(GPU_CORE));
        let shares = percent.and_then(|percent| devices_in(percent.value().ok()?));
        set(resources, GPU_SHARED, shares.unwrap_or(1).into());
    }
}

/// Only the pod's hosted resources, under their current names, ready to be added up.
///
/// The webhook leaves init containers alone, so after it one of them may say `gpu: 50` beside an expanded
/// container. That is one request in two spellings, not an invalid combination.
pub(super) fn in_one_style(pod: &Pod, is_ours: impl Fn(&str) -> bool) -> Pod {
    let ours = |list: &ResourceList| renamed(list, &is_ours);
    let narrowed = |container: &Container| {
        let mut narrowed = Container::default();
        narrowed.restart_policy.clone_from(&container.restart_policy);
        narrowed.resources.requests = ours(&container.resources.requests);
        narrowed.resources.limits = ours(&container.resources.limits);
        narrowed
    };
    let mut styled = Pod::default();
    styled.spec.overhead = ours(&pod.spec.overhead);
    styled.spec.containers = pod.spec.containers.iter().map(narrowed).collect();
    styled.spec.init_containers = pod.spec.init_containers.iter().map(narrowed).collect();

    if styled.spec.containers.iter().any(|container| container.resources.amount(GPU_SHARED).is_some()) {
        for container in &mut styled.spec.init_containers {
            spell_out(&mut container.resources);
            // A sidecar adds to the app's share of a card rather than asking for another card.
            if container.restart_policy.as_deref() != Some("Always") && names_any(&container.resources, &SHARE_NAMES) {
                count_shares(&mut container.resources);
            }
        }
    }
    styled
}

/// Checks a pod after mutation. Returns warnings about what is valid but probably not meant.
pub fn validate(pod: &Pod, hosted: impl Fn(&str) -> bool) -> Result<Vec<String>, RequestError> {
    let mut shares = Vec::new();
    for container in &pod.spec.containers {
        shares.extend(container_share(&container.resources, &hosted)?);
    }
    let Some(request) = Request::of(pod, &hosted)? else { return Ok(Vec::new()) };
    let mut warnings = Vec::new();
    for demand in request.demands() {
        check_possible(demand)?;
        let written = Hint::of(&pod.metadata, demand.kind).unwrap_or_default();
        let ignored = ignored_fields(&written, demand);
        warnings.extend(ignored.map(|(field, why)| format!("{ALLOCATE_HINT}: {}.{field} {why}", demand.kind)));
    }
    if let Some(cards) = request.demand(DeviceKind::Gpu).filter(|cards| cards.is_share() && shares.len() > 1) {
        warnings.push(format!("{} containers ask for GPU shares, and all use one allocation: {cards}", shares.len()));
    }
    Ok(warnings)
}

/// Checks a container that names `gpu` or `gpu.shared` on its own, and returns its number of cards.
fn container_share(resources: &Resources, hosted: impl Fn(&str) -> bool) -> Result<Option<i64>, RequestError> {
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

fn ignored_fields(written: &Hint, demand: &Demand) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let used = &demand.hint;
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
