//! A whole Volcano scheduler config that calls the gateway, safe for the given release.

use super::{
    error::PrintError,
    parts::{indented, quoted, secrecy_note, takes_every_pod, url_prefix},
};
use crate::{settings::Config, verb::Verb};

const ACTIONS: &str = "\
# To let jobs evict others, add the actions: \"enqueue, allocate, preempt, reclaim, backfill\".
actions: \"enqueue, allocate, backfill\"
# Volcano's own two tiers, with the extender in both: the first tier that yields victims wins, and
# only the gateway knows which evictions free a device. Keep the order of the first tier.
tiers:
";

const PRIORITY: &str = "      - name: priority\n";
const GANG: &str = "      - name: gang\n        enablePreemptable: false\n";
const CONFORMANCE: &str = "      - name: conformance\n";
const VOTE_ON_VICTIMS: &str = "      # Here it only votes on victims. Its arguments are below.
      - name: extender
        enablePredicate: false
        enableNodeOrder: false
        enableJobReady: false
        enableJobEnqueued: false
        enabledOverused: false
";

const SECOND_TIER: &str = "  - plugins:
      - name: overcommit
      - name: drf
        enablePreemptable: false
      - name: predicates
      - name: proportion
      - name: nodeorder
      - name: binpack
      - name: extender
        # No other plugin of this tier votes on preemption, so the gateway would decide alone.
        enablePreemptable: false
        arguments:
";

const ARGUMENT_INDENT: &str = "          ";

#[derive(Clone, Copy, PartialEq)]
enum Build {
    Stock { major: u32, minor: u32 },
    Pr2683,
}

impl Build {
    fn parse(version: &str) -> Result<Self, PrintError> {
        let text = version.trim().to_ascii_lowercase();
        if text.replace([' ', '-'], "") == "pr2683" {
            return Ok(Self::Pr2683);
        }
        let release = text.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        let numbers: Result<Vec<u32>, _> = release.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok([1, 8, 1]) => Err(PrintError::CannotEncodeTasks),
            Ok(&[major, minor] | &[major, minor, _]) if (major, minor) < (1, 7) => Err(PrintError::TooOld),
            Ok(&[major, minor] | &[major, minor, _]) => Ok(Self::Stock { major, minor }),
            _ => Err(PrintError::Version(version.into())),
        }
    }

    /// Whether this is stock 1.`since` or later.
    fn is_at_least(self, since: u32) -> bool {
        matches!(self, Self::Stock { major, minor } if (major, minor) >= (1, since))
    }
}

/// `version` is a release such as `1.9.0` or `v1.15`, or `pr2683`.
pub fn volcano(config: &Config, url: &str, version: &str) -> Result<String, PrintError> {
    let build = Build::parse(version)?;
    let mut lines = vec![format!("extender.urlPrefix: {}", url_prefix(config, url, "volcano")?)];
    lines.push("extender.httpTimeout: 5s".into());
    lines.extend([Verb::Preemptable, Verb::Reclaimable].map(verb_line));
    lines.extend(match build {
        Build::Pr2683 if config.admission.is_none() && !config.volcano.sends_bind_task => Err(PrintError::NeedsCommit),
        Build::Pr2683 => Ok(pr_2683(config)),
        _ if config.admission.is_none() => Err(PrintError::NeedsAdmission),
        _ if build.is_at_least(13) => Ok(recent_stock(config)),
        _ => Ok(older_stock()),
    }?);
    lines.extend(verbs_for_remotes(config, build));

    let (title, arguments) = match build {
        Build::Stock { major, minor } => {
            (format!("{major}.{minor}"), indented(&lines, ARGUMENT_INDENT, ARGUMENT_INDENT))
        }
        Build::Pr2683 => {
            let entry = indented(&lines, &format!("{ARGUMENT_INDENT}  - "), &format!("{ARGUMENT_INDENT}    "));
            ("PR 2683".into(), format!("{ARGUMENT_INDENT}extender:\n{entry}"))
        }
    };
    let mismatch = if build != Build::Pr2683 && config.volcano.sends_bind_task {
        "# WARNING: this release sends no bindTask. Remove volcano.sendsBindTask from the gateway's config.\n"
    } else {
        ""
    };
    Ok(format!(
        "# Volcano {title} settings for extender-gateway: volcano-scheduler.conf in the scheduler's ConfigMap.\n\
         {}{mismatch}{ACTIONS}  - plugins:\n{}{SECOND_TIER}{arguments}",
        secrecy_note(config),
        first_tier(build).concat(),
    ))
}

/// From 1.11, once two plugins of a tier have no victim in common, the next one's choice stands alone.
/// So there the gateway votes early, and the plugins that protect pods have the last word.
fn first_tier(build: Build) -> Vec<&'static str> {
    match build {
        _ if build.is_at_least(11) => vec![CONFORMANCE, VOTE_ON_VICTIMS, PRIORITY, GANG],
        Build::Stock { .. } => vec![PRIORITY, GANG, CONFORMANCE, VOTE_ON_VICTIMS],
        Build::Pr2683 => {
            let no_remotes = "        enabledBindTask: false\n        arguments: {extender: []}\n";
            vec![PRIORITY, GANG, CONFORMANCE, VOTE_ON_VICTIMS, no_remotes]
        }
    }
}

fn verb_line(verb: Verb) -> String {
    format!("extender.{0}Verb: {0}", verb.name())
}

fn recent_stock(config: &Config) -> Vec<String> {
    let mut lines = Vec::from([Verb::AllocateFunc, Verb::DeallocateFunc].map(verb_line));
    match config.why_predicates() {
        Some(why) => {
            lines.push(format!("# These two are slow, but {why}."));
            lines.extend([Verb::Predicate, Verb::Prioritize].map(verb_line));
        }
        None => lines.extend([
            "# No predicateVerb or prioritizeVerb, which would send every node for every pod. The gateway".into(),
            "# nominates a node and checks Volcano's choice. Print this again when its extenders change.".into(),
        ]),
    }
    lines.push("# While the gateway is down, the pods that it manages wait.".into());
    lines.push("extender.ignorable: false".into());
    let resources = config.managed_resources();
    if let Some(remote) = takes_every_pod(config) {
        lines.push(format!("# No managedResources, because {remote} takes every pod."));
    } else if !resources.is_empty() {
        lines.push("# Other pods never reach the gateway. Print this again when its resources change.".into());
        lines.push("extender.managedResources:".into());
        lines.extend(resources.into_iter().map(|name| format!("  - {}", quoted(name))));
    }
    lines
}

fn older_stock() -> Vec<String> {
    vec![
        "# These two are slow, but this release has no allocateFunc, at which the gateway could check one node.".into(),
        verb_line(Verb::Predicate),
        verb_line(Verb::Prioritize),
        "# This release asks about every pod, and crashes when a strict prioritize fails. With ignorable,".into(),
        "# other pods keep scheduling while the gateway is down, and the Binding gate stops device pods.".into(),
        "extender.ignorable: true".into(),
    ]
}

fn pr_2683(config: &Config) -> Vec<String> {
    let mut lines = vec![
        verb_line(Verb::Predicate),
        verb_line(Verb::BindTask),
        "# No prioritizeVerb: this build misreads ignorable, and crashes when a prioritize fails.".into(),
        "# No managedResources: with them it refuses every gang. So all pods wait while the gateway is down.".into(),
        "# It still refuses a gang whose minTaskMember exceeds 1 for any role.".into(),
    ];
    if config.admission.is_none() {
        lines.push("# WARNING: this build binds a pod even if bindTask fails. Set admission to close that gap.".into());
    }
    lines
}

/// The verbs that only remotes need. Each costs time in every session, for every job.
fn verbs_for_remotes(config: &Config, build: Build) -> Vec<String> {
    const OPTIONAL: [Verb; 6] = [
        Verb::JobEnqueueable,
        Verb::JobEnqueued,
        Verb::JobReady,
        Verb::QueueOverused,
        Verb::OnSessionOpen,
        Verb::OnSessionClose,
    ];
    let is_wanted = |verb: &Verb| config.remotes().any(|(_, remote)| remote.verb(*verb).is_some());
    let mut lines = Vec::new();
    for verb in OPTIONAL.into_iter().filter(is_wanted) {
        if let Some(reason) = cannot_send(build, verb) {
            lines.push(format!("# A remote has {}Verb, but this release {reason}.", verb.name()));
            continue;
        }
        lines.extend(caution(verb).map(Into::into));
        lines.push(verb_line(verb));
    }
    lines
}

fn cannot_send(build: Build, verb: Verb) -> Option<&'static str> {
    match verb {
        Verb::JobEnqueued if !build.is_at_least(16) => Some("never sends it"),
        Verb::JobEnqueueable | Verb::QueueOverused if build == (Build::Stock { major: 1, minor: 7 }) => {
            Some("would send it to the reclaimable path")
        }
        _ => None,
    }
}

fn caution(verb: Verb) -> Option<&'static str> {
    match verb {
        Verb::OnSessionOpen => Some(
            "# WARNING: this sends the whole cluster every session, and if it fails Volcano may skip the extender.",
        ),
        Verb::JobEnqueueable | Verb::JobReady | Verb::QueueOverused => {
            Some("# For a remote. It covers all jobs, so an outage of the gateway can stall those with no device.")
        }
        _ => None,
    }
}
