//! Printed scheduler configs are read back with the loader, which takes both schedulers' formats.

use gateway_config::print::{self, PrintError};
use gateway_config::{Config, Extender, Verb};
use serde_json::{Value, json};

use crate::{TOKEN, load};

const URL: &str = "http://gw:8888";

fn gated(extenders: &str) -> Config {
    load(&format!("admission: {{url: 'https://gw'}}\nextenders: [{{urlPrefix: 'hosted://gpu-share'}}, {extenders}]"))
}

fn volcano_entry(config: &Config, version: &str) -> Extender {
    load(&print::volcano(config, URL, version).unwrap()).extenders.remove(0)
}

fn verbs(extender: &Extender) -> String {
    extender.remote().unwrap().verbs.keys().map(|verb| verb.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_volcano_gets_the_settings_that_are_safe_for_it() {
    let config = gated("");
    let older = ("predicate prioritize preemptable reclaimable", true, false);
    let recent = ("allocateFunc deallocateFunc preemptable reclaimable", false, true);
    let pr = ("predicate bindTask preemptable reclaimable", false, false);
    let cases = [
        ("1.7", older),
        ("1.8.2", older),
        ("v1.12.9", older),
        ("1.13.0-rc.1", recent),
        ("V1.15", recent),
        ("pr2683", pr),
    ];
    for (version, expected) in cases {
        let entry = volcano_entry(&config, version);
        let narrowed = entry.managed_resources[..] == config.managed_resources();
        assert_eq!((verbs(&entry).as_str(), entry.ignorable, narrowed), expected, "{version}");
        assert_eq!(entry.managed_resources.is_empty(), !narrowed);
    }
}

#[test]
fn predicate_and_prioritize_stay_only_where_needed_and_with_the_reason() {
    let remote = |fields: &str| gated(&format!("{{urlPrefix: 'http://a', {fields}}}"));
    let managing = |fields: &str| remote(&format!("managedResources: [a.io/b], {fields}"));
    let cases = [
        (managing("protocol: kube, filterVerb: f, prioritizeVerb: p, bindVerb: b"), None),
        (managing("allocateFuncVerb: a"), None),
        (managing("predicateVerb: p"), Some("http://a needs Volcano's own view")),
        (managing("prioritizeVerb: p"), Some("http://a needs Volcano's own view")),
        (managing("protocol: kube, filterVerb: f, bindVerb: b, filterReserves: true"), Some("a filter that reserves")),
        (remote("protocol: kube, filterVerb: f"), Some("no managedResources")),
        (load("{admission: {url: 'https://gw'}, nomination: {enabled: false}}"), Some("nomination is off")),
    ];
    for (config, why) in cases {
        let (text, verbs) = (print::volcano(&config, URL, "1.13").unwrap(), verbs(&volcano_entry(&config, "1.13")));
        assert_eq!(verbs.starts_with("predicate prioritize"), why.is_some(), "{text}");
        assert!(text.contains(why.unwrap_or("No predicateVerb")), "{text}");
    }
}

#[test]
fn the_tiers_are_volcanos_own_with_the_extender_in_both() {
    let (recent, older) = ("conformance extender priority gang", "priority gang conformance extender");
    for (version, order) in [("1.15", recent), ("1.11", recent), ("1.10", older), ("pr2683", older)] {
        let text = print::volcano(&gated(""), URL, version).unwrap();
        let printed: Value = serde_saphyr::from_str(&text).unwrap();
        let [first, second] = &printed["tiers"].as_array().unwrap()[..] else { panic!("expected two tiers") };
        let [first, second] = [first, second].map(|tier| tier["plugins"].as_array().unwrap());
        let names = |tier: &[Value]| Vec::from_iter(tier.iter().map(|it| it["name"].as_str().unwrap())).join(" ");
        assert_eq!(names(first), order);
        assert_eq!(names(second), "overcommit drf predicates proportion nodeorder binpack extender");
        assert!(first.contains(&json!({"name": "gang", "enablePreemptable": false})));
        assert_eq!(second[6]["enablePreemptable"], false);
        assert_eq!(second[6]["arguments"]["extender"].is_array(), version == "pr2683");
        assert_eq!(load(&text).extenders.len(), 1);
    }
}

#[test]
fn job_and_session_verbs_appear_for_remotes_where_they_work() {
    let config = gated("{urlPrefix: 'http://a', jobEnqueueableVerb: a, jobEnqueuedVerb: b, onSessionOpenVerb: c}");
    let optional = [Verb::JobEnqueueable, Verb::JobEnqueued, Verb::OnSessionOpen, Verb::JobReady];
    let cases = [
        ("1.7.0", [false, false, true, false]),
        ("1.15", [true, false, true, false]),
        ("1.16", [true, true, true, false]),
    ];
    for (version, expected) in cases {
        let entry = volcano_entry(&config, version);
        assert_eq!(optional.map(|verb| entry.remote().unwrap().verb(verb).is_some()), expected, "{version}");
        assert!(entry.managed_resources.is_empty(), "the remote takes every pod");
    }
    assert!(print::volcano(&config, URL, "1.15").unwrap().contains("# WARNING"));
}

#[test]
fn settings_that_cannot_work_are_not_printed() {
    let sends_bind_task = load("volcano: {sendsBindTask: true}");
    assert!(print::volcano(&sends_bind_task, URL, "pr2683").is_ok());
    assert_eq!(print::volcano(&sends_bind_task, URL, "1.15"), Err(PrintError::NeedsAdmission));
    assert_eq!(print::volcano(&Config::default(), URL, "pr2683"), Err(PrintError::NeedsCommit));
    assert_eq!(print::volcano(&gated(""), URL, "v1.8.1"), Err(PrintError::CannotEncodeTasks));
    assert_eq!(print::volcano(&gated(""), URL, "1.6"), Err(PrintError::TooOld));
    assert_eq!(print::volcano(&gated(""), URL, "latest"), Err(PrintError::Version("latest".into())));
    assert!(matches!(print::kube_scheduler(&gated(""), "gw:8888"), Err(PrintError::Url(_))));
}

#[test]
fn the_url_gets_the_dialect_and_the_token() {
    let config = load(&format!("{{auth: {{token: {TOKEN}}}, admission: {{url: 'https://gw'}}}}"));
    let prefix = |printed: Result<String, _>| load(&printed.unwrap()).extenders.remove(0).url_prefix;
    for url in ["http://volcano", "http://volcano/", "http://volcano/volcano/", "http://volcano/kube"] {
        assert_eq!(prefix(print::volcano(&config, url, "1.9")), format!("http://gateway:{TOKEN}@volcano/volcano"));
        assert_eq!(prefix(print::kube_scheduler(&config, url)), format!("http://gateway:{TOKEN}@volcano/kube"));
    }
}

#[test]
fn kube_scheduler_gets_only_names_that_it_accepts() {
    let config =
        gated("{urlPrefix: 'http://a', managedResources: [cpu, a.com/x, {name: a.com/y, ignoredByScheduler: true}]}");
    let entry = load(&print::kube_scheduler(&config, URL).unwrap()).extenders.remove(0);
    assert_eq!((verbs(&entry).as_str(), entry.weight, entry.ignorable), ("filter prioritize bind preempt", 1, false));
    let listed = |name: &str| entry.managed_resources.contains(&name.into());
    assert_eq!(["a.com/x", "nvidia.com/gpu", "cpu", "kubernetes.io/gpu"].map(listed), [true, true, false, false]);
    assert_eq!(entry.remote().unwrap().ignored_by_scheduler, ["a.com/y", "koordinator.sh/gpu.shared"]);
}

#[test]
fn kube_scheduler_still_ignores_gpu_shared_when_a_remote_takes_every_pod() {
    let text = print::kube_scheduler(&gated("{urlPrefix: 'http://a'}"), URL).unwrap();
    let printed: Value = serde_saphyr::from_str(&text).unwrap();
    assert_eq!(printed["extenders"][0].get("managedResources"), None);
    assert_eq!(
        printed["profiles"][0]["pluginConfig"][0]["args"]["ignoredResources"],
        json!(["koordinator.sh/gpu.shared"])
    );
}

#[test]
fn the_summary_says_who_handles_what() {
    let summary = print::summary(&gated("{urlPrefix: 'http://a', predicateVerb: fits, bindTaskVerb: bindTask}"));
    assert!(summary.contains("1. hosted://gpu-share\n   resources  koordinator.sh/gpu, "), "{summary}");
    assert!(
        summary.contains("2. http://a\n   resources  every pod\n   verbs      predicate (/fits), bindTask\n"),
        "{summary}"
    );
}

#[test]
fn the_policy_treats_the_user_name_as_text() {
    let [policy, binding, ..] = &print::admission_policy("guard", "a\"\\\n__NAME__")[..] else {
        panic!("expected two")
    };
    assert_eq!(policy["spec"]["matchConditions"][0]["expression"], r#"request.userInfo.username != "a\"\\\n__NAME__""#);
    assert_eq!(
        [&policy["metadata"]["name"], &binding["metadata"]["name"], &binding["spec"]["policyName"]],
        ["guard"; 3]
    );
}

#[test]
fn the_policies_guard_every_annotation_that_an_agent_obeys() {
    let policies = print::admission_policy("guard", "gateway");
    for key in Config::default().hosting().agents.guarded_keys() {
        assert!(policies[0]["spec"].to_string().contains(key.name), "{}", key.name);
    }
}
