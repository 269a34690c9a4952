//! Checks the entries of `extenders` and fills in their defaults.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use extenders::{
    agents::Agents,
    model::{DeviceKind, ManagedResources},
};
use url::Url;

use super::{
    limits::MAX_EXTENDERS,
    tls,
    values::{self, optional},
    written::{Entry, NamedResource, Resource},
};
use crate::{
    error::{At, Invalid, suggest},
    extender::{Backend, Extender, Protocol, Remote},
    names,
    verb::Verb,
};

const MAX_WEIGHT: u32 = 1_000_000;
const MAX_RESOURCES: usize = 256;

/// Names that HAMi defines. `nvidia.com/gpu` is not one: many extenders manage it.
const HAMI_RESOURCES: [&str; 7] = [
    "nvidia.com/gpumem",
    "nvidia.com/gpumem-percentage",
    "nvidia.com/gpucores",
    "cambricon.com/mlu.smlu.vmemory",
    "cambricon.com/mlu.smlu.vcore",
    "hygon.com/dcumem",
    "hygon.com/dcucores",
];

pub fn all(entries: &[Entry]) -> Result<Vec<Extender>, Invalid> {
    if entries.len() > MAX_EXTENDERS {
        return Err(Invalid::new("extenders", format!("has {} entries; the limit is {MAX_EXTENDERS}", entries.len())));
    }
    let mut seen = HashSet::new();
    let mut unique = |extender: Extender| {
        if !seen.insert(extender.name.clone()) {
            return Err(Invalid::new("urlPrefix", format!("duplicate: {} is already listed", extender.name)));
        }
        Ok(extender)
    };
    let resolved = entries.iter().enumerate().map(|(index, entry)| {
        one(entry).and_then(&mut unique).map_err(|invalid| invalid.under(index).under("extenders"))
    });
    resolved.collect()
}

fn one(entry: &Entry) -> Result<Extender, Invalid> {
    let url = values::base_url(&entry.url_prefix, &["http", "https", "hosted"]).at("urlPrefix")?;
    let resources = resource_names(entry).at("managedResources")?;
    let default =
        if url.scheme() == "hosted" { hosted(entry, &url, resources) } else { remote(entry, &url, resources) }?;
    Ok(Extender {
        weight: weight(entry, &default).at("weight")?,
        ignorable: entry.ignorable.unwrap_or(default.ignorable),
        support_multi_machine: entry.support_multi_machine.unwrap_or(default.support_multi_machine),
        ..default
    })
}

fn hosted(entry: &Entry, url: &Url, resources: ManagedResources) -> Result<Extender, Invalid> {
    let name = values::without_userinfo(url);
    let Some(kind) = DeviceKind::ALL.into_iter().find(|kind| kind.extender() == name) else {
        let [known @ .., last] = DeviceKind::ALL.map(DeviceKind::extender);
        let known = known.join(", ");
        return Err(Invalid::new(
            "urlPrefix",
            format!("{name} is not a hosted extender; there are {known} and {last}"),
        ));
    };
    let remote_keys = [
        ("protocol", entry.protocol.is_some()),
        ("httpTimeout", entry.http_timeout.is_some()),
        ("nodeCacheCapable", entry.node_cache_capable.is_some()),
        ("filterReserves", entry.filter_reserves.is_some()),
        ("enableHTTPS", entry.enable_https.is_some()),
        ("tlsConfig", entry.tls_config.is_some()),
    ];
    refuse_any(remote_keys, "applies only to a remote extender")?;
    let verb_keys = written_verbs(entry).map(|(verb, path)| (verb_key(verb), path.is_some()));
    refuse_any(verb_keys, "applies only to a remote extender; a hosted one needs no verbs")?;
    let understood = Agents::INSTALLED.resource_names(kind);
    if let Some(unknown) = resources.iter().find(|name| !understood.contains(&name.as_str())) {
        let hint = suggest(unknown, &understood);
        return Err(Invalid::new("managedResources", format!("{name} does not understand {unknown}; {hint}")));
    }
    let default = Extender::hosted(kind);
    Ok(Extender {
        managed_resources: if resources.is_empty() { default.managed_resources } else { resources },
        backend: Backend::Hosted { kind, strategy: entry.strategy.unwrap_or_default() },
        ..default
    })
}

fn remote(entry: &Entry, url: &Url, resources: ManagedResources) -> Result<Extender, Invalid> {
    refuse_any([("strategy", entry.strategy.is_some())], "applies only to a hosted extender")?;
    let protocol = entry.protocol.unwrap_or_default();
    let verbs = verbs(entry, protocol)?;
    let is_kube = protocol == Protocol::Kube;
    let kube_keys = [("nodeCacheCapable", entry.node_cache_capable), ("filterReserves", entry.filter_reserves)];
    refuse_any(kube_keys.map(|(key, value)| (key, !is_kube && value == Some(true))), "needs `protocol: kube`")?;

    // Tools that write out a whole KubeSchedulerConfiguration spell an unset timeout as 0s.
    let timeout = optional("httpTimeout", &entry.http_timeout, |text| values::duration(text, Duration::ZERO))?;
    let default_timeout = Duration::from_secs(if is_kube { 5 } else { 1 });
    let is_hami = is_kube && resources.iter().any(|name| HAMI_RESOURCES.contains(&name.as_str()));
    let ignored = written_resources(entry).filter(|resource| resource.ignored_by_scheduler == Some(true));
    let remote = Remote {
        protocol,
        http_timeout: timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(default_timeout),
        node_cache_capable: entry.node_cache_capable.unwrap_or(false),
        filter_reserves: entry.filter_reserves.unwrap_or(is_hami),
        tls: tls::resolve(entry).map_err(|invalid| invalid.under("tlsConfig"))?,
        verbs,
        ignored_by_scheduler: ignored.map(|resource| resource.name.clone()).collect(),
    };
    Ok(Extender {
        url_prefix: values::without_trailing_slash(url),
        name: values::without_userinfo(url),
        managed_resources: resources,
        weight: 1,
        ignorable: false,
        support_multi_machine: is_kube,
        backend: Backend::Remote(remote),
    })
}

fn refuse_any(keys: impl IntoIterator<Item = (impl AsRef<str>, bool)>, problem: &str) -> Result<(), Invalid> {
    let set = keys.into_iter().find(|(_, is_set)| *is_set);
    set.map_or(Ok(()), |(key, _)| Err(Invalid::new(key.as_ref(), problem)))
}

fn weight(entry: &Entry, default: &Extender) -> Result<u32, String> {
    let scores = default.remote().is_none_or(|remote| remote.verb(Verb::Prioritize).is_some());
    // kube-scheduler allows 0 where the weight is never used.
    let Some(weight) = entry.weight.filter(|weight| scores || *weight != 0) else { return Ok(default.weight) };
    u32::try_from(weight)
        .ok()
        .filter(|weight| (1..=MAX_WEIGHT).contains(weight))
        .ok_or_else(|| format!("{weight} is not between 1 and {MAX_WEIGHT}"))
}

fn written_resources(entry: &Entry) -> impl Iterator<Item = &NamedResource> {
    entry.managed_resources.iter().flatten().map(|Resource(resource)| resource)
}

fn resource_names(entry: &Entry) -> Result<ManagedResources, String> {
    let mut found = Vec::new();
    for NamedResource { name, .. } in written_resources(entry) {
        if !names::is_resource(name) {
            return Err(format!("{name:?} is not one resource name, such as example.com/fpga"));
        }
        if !found.contains(name) {
            found.push(name.clone());
        }
        if found.len() > MAX_RESOURCES {
            return Err(format!("has more than the limit of {MAX_RESOURCES} names"));
        }
    }
    Ok(found.into_iter().collect())
}

fn verbs(entry: &Entry, protocol: Protocol) -> Result<BTreeMap<Verb, String>, Invalid> {
    let mut verbs = BTreeMap::new();
    for (verb, written) in written_verbs(entry) {
        let key = verb_key(verb);
        let Some(path) = optional(&key, written, verb_path)? else { continue };
        if !protocol.verbs().contains(&verb) {
            let other = if protocol == Protocol::Kube { Protocol::Volcano } else { Protocol::Kube };
            let problem = format!("needs `protocol: {}`, but this extender's is {}", other.name(), protocol.name());
            return Err(Invalid::new(&key, problem));
        }
        verbs.insert(verb, path);
    }
    Ok(verbs)
}

fn verb_path(text: &str) -> Result<String, String> {
    if text.contains("://") || text.contains(|c: char| !c.is_ascii_graphic() || c == '#') {
        return Err("expected a path under urlPrefix, such as `filter`".into());
    }
    Ok(text.trim_start_matches('/').into())
}

fn verb_key(verb: Verb) -> String {
    format!("{}Verb", verb.name())
}

fn written_verbs(entry: &Entry) -> [(Verb, &Option<String>); 16] {
    [
        (Verb::Predicate, &entry.predicate_verb),
        (Verb::Filter, &entry.filter_verb),
        (Verb::Prioritize, &entry.prioritize_verb),
        (Verb::BindTask, &entry.bind_task_verb),
        (Verb::Bind, &entry.bind_verb),
        (Verb::AllocateFunc, &entry.allocate_func_verb),
        (Verb::DeallocateFunc, &entry.deallocate_func_verb),
        (Verb::Preemptable, &entry.preemptable_verb),
        (Verb::Reclaimable, &entry.reclaimable_verb),
        (Verb::Preempt, &entry.preempt_verb),
        (Verb::JobEnqueueable, &entry.job_enqueueable_verb),
        (Verb::JobEnqueued, &entry.job_enqueued_verb),
        (Verb::JobReady, &entry.job_ready_verb),
        (Verb::QueueOverused, &entry.queue_overused_verb),
        (Verb::OnSessionOpen, &entry.on_session_open_verb),
        (Verb::OnSessionClose, &entry.on_session_close_verb),
    ]
}
