//! A KubeSchedulerConfiguration that calls the gateway.

use extenders::agents::Agents;

use super::{
    error::PrintError,
    parts::{indented, quoted, secrecy_note, takes_every_pod, url_prefix},
};
use crate::{names, settings::Config};

/// Time for the gateway's own calls to the API server, on top of its slowest remote.
const TIMEOUT_MARGIN_SECONDS: u64 = 5;

pub fn kube_scheduler(config: &Config, url: &str) -> Result<String, PrintError> {
    let url_prefix = url_prefix(config, url, "kube")?;
    let slowest = config.remotes().map(|(_, remote)| remote.http_timeout).max().unwrap_or_default();
    Ok(format!(
        "\
# kube-scheduler settings for extender-gateway. Pass this file with --config.
{note}apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
# A static pod, as kubeadm runs it, also needs:
# clientConnection: {{kubeconfig: /etc/kubernetes/scheduler.conf}}
extenders:
  - urlPrefix: {url_prefix}
    # With ?choose the gateway may answer with only the best node, which spares the scheduler its scoring.
    filterVerb: filter?choose
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    nodeCacheCapable: true
    # With more, packing would outweigh a pod's own preferred affinity and spreading.
    weight: 1
    httpTimeout: {timeout}s
    # If true, an outage of the gateway would bind pods without their devices.
    ignorable: false
{resources}",
        note = secrecy_note(config),
        timeout = slowest.as_secs().saturating_add(TIMEOUT_MARGIN_SECONDS),
        resources = resources(config),
    ))
}

fn resources(config: &Config) -> String {
    let (accepted, refused): (Vec<_>, Vec<_>) =
        config.managed_resources().into_iter().partition(|name| names::is_extended_resource(name));
    let is_ignored = |name: &str| {
        Agents::INSTALLED.is_ignored_by_scheduler(name)
            || config.remotes().any(|(_, remote)| remote.ignored_by_scheduler.iter().any(|n| n == name))
    };
    if let Some(remote) = takes_every_pod(config) {
        let ignored: Vec<_> = accepted.into_iter().filter(|name| is_ignored(name)).map(quoted).collect();
        return format!("    # No managedResources, because {remote} takes every pod.\n{}", ignoring_profile(&ignored));
    }
    let mut lines = Vec::new();
    if !refused.is_empty() {
        lines.push(
            "# kube-scheduler refuses these names here, so a pod that requests only them skips the gateway:".into(),
        );
        lines.extend(refused.iter().map(|name| format!("#   {name}")));
    }
    if !accepted.is_empty() {
        lines.push("managedResources:".into());
    }
    for name in accepted {
        lines.push(format!("  - name: {name}"));
        lines.extend(is_ignored(name).then(|| "    ignoredByScheduler: true".into()));
    }
    indented(&lines, "    ", "    ")
}

/// Does the work of `ignoredByScheduler` when there is no list to put it in.
fn ignoring_profile(ignored: &[String]) -> String {
    if ignored.is_empty() {
        return String::new();
    }
    format!(
        "\
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResources: [{}]
",
        ignored.join(", ")
    )
}
