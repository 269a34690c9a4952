//! Brings the several ways to write one request into a single one.

use super::{
    names::{GPU, GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED, SHARE_NAMES, current_name, kind_of},
    table::devices_in,
};
use crate::{
    agents::node_agent::IsHosted,
    model::{DeviceKind, WHOLE},
    objects::{Container, Pod, Quantity, ResourceList, Resources},
};

/// The webhook's mutation of a whole pod.
pub(super) fn expand_pod(pod: &mut Pod, is_hosted: IsHosted) {
    let is_ours = |name: &str| kind_of(name).is_some_and(DeviceKind::is_default) || is_hosted(name);
    // kube-scheduler cannot list a legacy name in `managedResources`, so it would never ask us.
    for Container { resources, .. } in pod.spec.containers.iter_mut().chain(&mut pod.spec.init_containers) {
        (resources.requests, resources.limits) =
            (renamed(&resources.requests, is_ours), renamed(&resources.limits, is_ours));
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

/// Gives the names that `is_ours` their current spelling. If a list has both spellings, the current one wins.
fn renamed(list: &ResourceList, is_ours: impl Fn(&str) -> bool) -> ResourceList {
    let (current, legacy): (Vec<_>, Vec<_>) = list.iter().partition(|(name, _)| current_name(name) == *name);
    let entries = legacy.into_iter().chain(current);
    entries.map(|(name, amount)| (if is_ours(name) { current_name(name) } else { name }, amount.clone())).collect()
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
    let ours = |list: &ResourceList| {
        let kept = list.iter().filter(|(name, _)| is_ours(name));
        renamed(&kept.map(|(name, amount)| (name, amount.clone())).collect(), |_| true)
    };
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
