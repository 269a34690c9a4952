//! The words and rows that the commands and the status page both show. Each escapes them its own way.

use std::{collections::BTreeMap, fmt::Display};

use extenders::{
    agents::koordlet::{GPU_MEMORY, short_name},
    allocate::{DeviceReport, ReservationReport},
    ledger::{ClaimReport, NodeReport, Stage},
    model::{DeviceKind, Dimension},
    objects::Text,
};

use super::{
    explain::{Explanation, Obstacle},
    survey::{self, ReservationSummary},
};

pub struct Listing {
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `gpu 0,1 + rdma 0`.
pub fn minors(minors: &BTreeMap<DeviceKind, Vec<u32>>) -> String {
    join(minors.iter().map(|(kind, minors)| format!("{kind} {}", join(minors, ","))), " + ")
}

pub fn asks<'a>(resources: impl IntoIterator<Item = (&'a Text, &'a i64)>) -> String {
    let show = |(name, &amount): (&Text, &i64)| {
        let amount = if name == GPU_MEMORY { Dimension::Memory.show(amount) } else { amount.to_string() };
        format!("{}={amount}", short_name(name))
    };
    join(resources.into_iter().map(show), " ")
}

pub fn devices(nodes: &[NodeReport]) -> Listing {
    let row = |node: &NodeReport, device: &DeviceReport| {
        let DeviceReport { kind, minor, used, total, .. } = device;
        let is_on_it = |claim: &&ClaimReport| claim.minors.get(kind).is_some_and(|minors| minors.contains(minor));
        let percent = |amounts| format!("{:.0}%", 100.0 * survey::share(device, amounts));
        let bytes = |amount| Dimension::Memory.show(amount);
        let is_card = *kind == DeviceKind::Gpu;
        vec![
            node.name.clone(),
            format!("{kind} {minor}{}", if device.healthy { "" } else { " (unhealthy)" }),
            percent(used),
            or_dash(is_card.then(|| format!("{}/{}", bytes(used.memory), bytes(total.memory)))),
            or_dash(is_card.then(|| Dimension::Core.show(used.core))),
            or_dash((device.vfs_total > 0).then(|| format!("{}/{}", device.vfs_used, device.vfs_total))),
            or_dash((!device.held.is_zero()).then(|| percent(&device.held))),
            or_dash(Some(join(node.pods.iter().filter(is_on_it).map(pod_with_stage), ", "))),
        ]
    };
    Listing {
        header: &["NODE", "DEVICE", "USED", "MEMORY", "COMPUTE", "VFS", "RESERVED", "PODS"],
        rows: nodes.iter().flat_map(|node| survey::devices(node).map(move |device| row(node, device))).collect(),
    }
}

pub fn reservations(nodes: &[NodeReport], reservations: &[ReservationSummary]) -> Listing {
    let mut holds: BTreeMap<&Text, (&NodeReport, &ReservationReport)> = BTreeMap::new();
    for node in nodes {
        holds.extend(node.pool.iter().flat_map(|pool| &pool.reservations).map(|hold| (&hold.name, (node, hold))));
    }
    let row = |reservation: &ReservationSummary| {
        let hold = holds.get(&reservation.name);
        let is_inside = |claim: &&ClaimReport| claim.reservation.as_deref() == Some(&reservation.name);
        let devices = hold.iter().flat_map(|(_, hold)| &hold.devices).map(|it| format!("{} {}", it.kind, it.minor));
        let pods = hold.iter().flat_map(|(node, _)| &node.pods).filter(is_inside).map(pod_with_stage);
        vec![
            reservation.name.to_string(),
            format!("{:?}", reservation.phase),
            or_dash(reservation.node.as_ref().map(Text::to_string)),
            or_dash(Some(join(devices, ", "))),
            or_dash(Some(join(pods, ", "))),
            or_dash(reservation.problem.clone()),
        ]
    };
    Listing {
        header: &["RESERVATION", "PHASE", "NODE", "DEVICES", "PODS", "PROBLEM"],
        rows: reservations.iter().map(row).collect(),
    }
}

pub fn problems(nodes: &[NodeReport]) -> Listing {
    let rows = nodes.iter().flat_map(|node| node.problems.iter().map(|why| vec![node.name.clone(), why.clone()]));
    Listing { header: &["CLOSED NODE", "UNACCOUNTED FOR"], rows: rows.collect() }
}

pub fn obstacles(explanation: &Explanation) -> Listing {
    let row = |Obstacle { extender, cause, unresolvable, reason, nodes, sample_nodes }: &Obstacle| {
        let cause = format!("{cause}{}", if *unresolvable { " (never fits)" } else { "" });
        vec![extender.to_string(), cause, some_of(*nodes, &sample_nodes[..sample_nodes.len().min(2)]), reason.clone()]
    };
    Listing { header: &["EXTENDER", "CAUSE", "NODES", "REASON"], rows: explanation.obstacles.iter().map(row).collect() }
}

/// The sentences that go above the obstacles.
pub fn verdict(explanation: &Explanation) -> Vec<String> {
    let Explanation { pod, devices, fitting_nodes, scheduling_gates, .. } = explanation;
    if let Some(node) = &explanation.bound_to {
        let holding = if devices.is_empty() { String::new() } else { format!(", with {}", minors(devices)) };
        return vec![format!("{pod} is bound to {node}{holding}.")];
    }
    let nodes = fitting_nodes + explanation.obstacles.iter().map(|obstacle| obstacle.nodes).sum::<usize>();
    let mut lines = vec![format!("{pod} is pending, and fits {fitting_nodes} of {}.", counted(nodes, "node"))];
    if !explanation.asks.is_empty() {
        lines.push(format!("It asks for {}.", asks(&explanation.asks)));
    }
    if *fitting_nodes > 0 {
        let fitting = some_of(*fitting_nodes, &explanation.sample_fitting);
        lines.push(format!("There is room on {fitting}, so see the pod's events for the scheduler's own reasons."));
    }
    if !scheduling_gates.is_empty() {
        lines.push(format!("Scheduling gates hold it back: {}.", join(scheduling_gates, ", ")));
    }
    lines.push(match explanation.seconds_since_asked {
        Some(seconds) => format!("A scheduler last asked about it {seconds} s ago."),
        None => "No scheduler has asked about it lately.".into(),
    });
    // With no room anywhere, the obstacles say the same and are newer.
    let last_refusal = explanation.last_refusal.as_ref().filter(|_| *fitting_nodes > 0);
    lines.extend(last_refusal.map(|reason| format!("The last refusal was {reason}.")));
    lines
}

fn some_of(count: usize, sample: &[Text]) -> String {
    match count.saturating_sub(sample.len()) {
        0 => join(sample, ", "),
        more => format!("{} and {more} more", join(sample, ", ")),
    }
}

fn pod_with_stage(claim: &ClaimReport) -> String {
    let stage = match claim.stage {
        Stage::Planned => " (planned)",
        Stage::Tentative => " (tentative)",
        Stage::Committing => " (committing)",
        Stage::Bound => "",
    };
    format!("{}{stage}", claim.pod)
}

fn or_dash(cell: Option<String>) -> String {
    cell.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}
