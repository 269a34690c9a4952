//! Checks the written settings and fills in their defaults.

use std::time::Duration;

use extenders::{
    model::{Namespaces, Privileges},
    objects::Quantity,
};

use super::{
    resolve_extender,
    values::{self, optional},
    written,
};
use crate::{
    error::{At, Invalid},
    settings::{Admission, AdmissionEndpoint, Auth, Config, LeaderElection, Nomination, Reservations, Secret, Volcano},
};

const MIN_TOKEN_LENGTH: usize = 16;
const MIN_LEASE: Duration = Duration::from_secs(2);

pub fn config(file: written::Settings) -> Result<Config, Invalid> {
    let default = Config::default();
    let nomination = file.nomination.unwrap_or_default();
    let reservations = file.reservations.unwrap_or_default();
    let privileges = file.privileges.unwrap_or_default();
    let ip_address = |text: &str| text.parse().map_err(|_| "expected an IP address with no port".into());
    Ok(Config {
        listen: optional("listen", &file.listen, values::socket_address)?.unwrap_or(default.listen),
        advertise_address: optional("advertiseAddress", &file.advertise_address, ip_address)?,
        max_body_size: file.max_body_size.map_or(Ok(default.max_body_size), body_size).at("maxBodySize")?,
        auth: auth(file.auth.unwrap_or_default())?,
        admission: file.admission.map(admission).transpose()?,
        leader_election: leader_election(file.leader_election.unwrap_or_default(), default.leader_election)?,
        volcano: volcano(file.volcano.unwrap_or_default(), default.volcano)?,
        nomination: Nomination {
            enabled: nomination.enabled.unwrap_or(default.nomination.enabled),
            hold_new_pods: nomination.hold_new_pods,
        },
        reservations: Reservations {
            scheduler_names: scheduler_names(reservations.scheduler_names, default.reservations.scheduler_names)
                .at("reservations.schedulerNames")?,
        },
        privileges: Privileges {
            exclusive_devices: namespaces(privileges.exclusive_devices).at("privileges.exclusiveDevices")?,
            borrow_reserved: namespaces(privileges.borrow_reserved).at("privileges.borrowReserved")?,
        },
        publish_allocatable: file.publish_allocatable.unwrap_or(default.publish_allocatable),
        spread_replicas: file.spread_replicas.unwrap_or(default.spread_replicas),
        extenders: file.extenders.map_or(Ok(default.extenders), |entries| resolve_extender::all(&entries))?,
    })
}

fn body_size(size: Quantity) -> Result<u64, String> {
    // The floor catches `256m`, which is a quarter of a byte, and a bare `256` meant as megabytes.
    let bytes = size.value().ok().and_then(|bytes| u64::try_from(bytes).ok());
    bytes
        .filter(|bytes| (1 << 10..=4 << 30).contains(bytes))
        .ok_or_else(|| format!("{:?} is not a size between 1Ki and 4Gi, such as 256Mi", size.as_str()))
}

fn auth(auth: written::Auth) -> Result<Auth, Invalid> {
    let inline = auth.token.as_deref().map(token).transpose().at("auth.token")?;
    let from_file = optional("auth.tokenFile", &auth.token_file, |path| token(&values::named_file(path)?))?;
    if inline.is_some() && from_file.is_some() {
        return Err(Invalid::new("auth.token", "set either token or tokenFile, not both"));
    }
    Ok(Auth { token: inline.or(from_file) })
}

fn token(text: &str) -> Result<Secret, String> {
    let text = text.trim();
    // Volcano can send the token only inside its urlPrefix.
    let url_safe = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c));
    if text.len() < MIN_TOKEN_LENGTH || !url_safe {
        return Err(format!(
            "the token must be at least {MIN_TOKEN_LENGTH} letters, digits or `-._~`; try `openssl rand -hex 24`"
        ));
    }
    Ok(Secret::new(text))
}

fn admission(file: written::Admission) -> Result<Admission, Invalid> {
    let url = optional("admission.url", &file.url, webhook_url)?;
    let service = optional("admission.service", &file.service, webhook_service)?;
    let probe_endpoint = optional("admission.probeService", &file.probe_service, webhook_service)?;
    if probe_endpoint.is_some() && url.is_some() {
        return Err(Invalid::new("admission.probeService", "applies only with admission.service"));
    }
    let default = Admission::new(url.xor(service).ok_or_else(|| {
        Invalid::new("admission", "set exactly one of url and service, so that the API server can reach the gateway")
    })?);
    Ok(Admission {
        listen: optional("admission.listen", &file.listen, values::socket_address)?.unwrap_or(default.listen),
        name: optional("admission.name", &file.name, values::object_name)?.unwrap_or(default.name),
        validate: file.validate.unwrap_or(default.validate),
        scheduler_names: scheduler_names(file.scheduler_names.clone(), default.scheduler_names)
            .at("admission.schedulerNames")?,
        endpoint: default.endpoint,
        probe_endpoint,
    })
}

fn webhook_url(text: &str) -> Result<AdmissionEndpoint, String> {
    let url = values::base_url(text, &["https"])?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the API server accepts no user or password in a webhook's URL".into());
    }
    Ok(AdmissionEndpoint::Url(values::without_trailing_slash(&url)))
}

fn webhook_service(text: &str) -> Result<AdmissionEndpoint, String> {
    let (service, port) = text.split_once(':').unwrap_or((text, "443"));
    let (Some((namespace, name)), Ok(port @ 1..)) = (service.split_once('/'), port.parse()) else {
        return Err("expected namespace/name or namespace/name:port".into());
    };
    Ok(AdmissionEndpoint::Service { namespace: values::dns_label(namespace)?, name: values::dns_label(name)?, port })
}

fn leader_election(file: written::LeaderElection, default: LeaderElection) -> Result<LeaderElection, Invalid> {
    let lease = |text: &str| values::duration(text, MIN_LEASE);
    Ok(LeaderElection {
        namespace: optional("leaderElection.namespace", &file.namespace, values::dns_label)?,
        name: optional("leaderElection.name", &file.name, values::object_name)?.unwrap_or(default.name),
        lease_duration: optional("leaderElection.leaseDuration", &file.lease_duration, lease)?
            .unwrap_or(default.lease_duration),
    })
}

fn volcano(file: written::Volcano, default: Volcano) -> Result<Volcano, Invalid> {
    let cap = |text: &str| values::duration(text, Duration::from_millis(1));
    Ok(Volcano {
        sends_bind_task: file.sends_bind_task.unwrap_or(default.sends_bind_task),
        answer_within: optional("volcano.answerWithin", &file.answer_within, cap)?.unwrap_or(default.answer_within),
        scheduler_names: scheduler_names(file.scheduler_names, default.scheduler_names).at("volcano.schedulerNames")?,
    })
}

fn scheduler_names(names: Option<Vec<String>>, default: Vec<String>) -> Result<Vec<String>, String> {
    names.map_or(Ok(default), |names| names.iter().map(|name| values::object_name(name)).collect())
}

fn namespaces(names: Option<Vec<String>>) -> Result<Namespaces, String> {
    let namespace = |name: String| if name == Namespaces::ANY { Ok(name) } else { values::dns_label(&name) };
    names.into_iter().flatten().map(namespace).collect::<Result<_, _>>().map(Namespaces)
}
