//! What `check` prints.

use super::parts::indented;
use crate::{
    extender::{Backend, Extender, Remote},
    settings::{AdmissionEndpoint, Config},
};

/// Which extender handles which resource and verb. It holds no secret.
pub fn summary(config: &Config) -> String {
    let callers = if config.auth.token.is_some() { "callers need the token" } else { "loopback callers only" };
    let mut text = format!("listen     {} ({callers})\nadmission  {}\n", config.listen, admission(config));
    for (extender, position) in config.extenders.iter().zip(1..) {
        text += &format!("\n{position}. {}\n", extender.name);
        let resources = match &extender.managed_resources[..] {
            [] => vec!["every pod".into()],
            names => names.to_vec(),
        };
        text += &row("resources", &resources);
        text += &row("verbs", &verbs(extender));
        text += &row("settings", &settings(extender));
    }
    text
}

fn admission(config: &Config) -> String {
    let Some(admission) = &config.admission else { return "off".into() };
    let endpoint = match &admission.endpoint {
        AdmissionEndpoint::Url(url) => url.clone(),
        AdmissionEndpoint::Service { namespace, name, port } => format!("Service {namespace}/{name}:{port}"),
    };
    format!("{} (reached at {endpoint})", admission.listen)
}

fn verbs(extender: &Extender) -> Vec<String> {
    match extender.remote() {
        None => {
            vec!["predicate and filter".into(), "prioritize".into(), "bindTask and bind".into(), "preemption".into()]
        }
        Some(remote) if remote.verbs.is_empty() => vec!["none".into()],
        Some(remote) => {
            let describe =
                |name: &str, path: &str| if name == path { name.into() } else { format!("{name} (/{path})") };
            remote.verbs.iter().map(|(verb, path)| describe(verb.name(), path)).collect()
        }
    }
}

fn settings(extender: &Extender) -> Vec<String> {
    let mut settings = match &extender.backend {
        Backend::Hosted { strategy, .. } => vec![format!("strategy {strategy:?}")],
        Backend::Remote(remote) => remote_settings(remote),
    };
    settings.push(format!("weight {}", extender.weight));
    settings.extend(extender.ignorable.then(|| "ignorable".into()));
    settings.push(format!("supportMultiMachine {}", extender.support_multi_machine));
    settings
}

fn remote_settings(remote: &Remote) -> Vec<String> {
    let flags = [
        ("nodeCacheCapable", remote.node_cache_capable),
        ("filterReserves", remote.filter_reserves),
        ("certificate not verified", remote.tls.insecure),
        ("own CA", remote.tls.ca.is_some()),
        ("client certificate", remote.tls.identity.is_some()),
    ];
    let mut settings =
        vec![format!("protocol {}", remote.protocol.name()), format!("httpTimeout {:?}", remote.http_timeout)];
    settings.extend(flags.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.into()));
    settings
}

/// A label and its items, wrapped to fit a terminal.
fn row(label: &str, items: &[String]) -> String {
    const WIDTH: usize = 84;
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < WIDTH => *line += &format!(", {item}"),
            Some(line) => {
                line.push(',');
                lines.push(item.clone());
            }
            None => lines.push(item.clone()),
        }
    }
    indented(&lines, &format!("   {label:<11}"), &" ".repeat(14))
}
