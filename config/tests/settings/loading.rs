use std::time::Duration;

use gateway_config::{AdmissionEndpoint, Config, Overrides, Protocol, Verb};

use crate::{TOKEN, crate_path, file, load, load_path, load_with};

fn sample(name: &str) -> String {
    std::fs::read_to_string(crate_path("samples").join(name)).unwrap()
}

#[test]
fn the_hosted_extenders_run_unless_others_are_listed() {
    let config = Config::load_with(None, &Overrides::default(), |_| None).unwrap();
    assert_eq!(config, Config::default());
    assert!(config.hosting().hosts("koordinator.sh/gpu-core") && config.hosting().hosts("koordinator.sh/rdma"));
    assert_eq!(load("{}"), config);
    assert_eq!(load("extenders: [{urlPrefix: 'hosted://gpu-share/'}, {urlPrefix: 'hosted://rdma'}]"), config);
    for none in ["extenders: []", "tiers: [{plugins: [{name: gang}]}]", "kind: KubeSchedulerConfiguration"] {
        assert_eq!(load(none).extenders, [], "{none}");
    }
}

#[test]
fn every_top_level_setting_is_read() {
    let config = load(&format!(
        "
listen: '[::]:80'
advertiseAddress: 'fd00::1'
maxBodySize: 64Mi
auth: {{token: {TOKEN}}}
admission: {{listen: '0.0.0.0:1', service: 'ns/gw:8443', name: hooks, validate: false}}
leaderElection: {{namespace: ns, name: lease, leaseDuration: 1m30s}}
volcano: {{sendsBindTask: true, answerWithin: 1.5s, schedulerNames: [a]}}
nomination: {{enabled: false, holdNewPods: false}}
reservations: {{schedulerNames: [b]}}
publishAllocatable: false"
    ));
    assert_eq!(config.listen.to_string(), "[::]:80");
    assert_eq!(config.advertise_address.unwrap().to_string(), "fd00::1");
    assert_eq!(config.max_body_size, 64 << 20);
    assert_eq!(config.auth.token.unwrap().expose(), TOKEN);
    let admission = config.admission.unwrap();
    assert_eq!(
        admission.endpoint,
        AdmissionEndpoint::Service { namespace: "ns".into(), name: "gw".into(), port: 8443 }
    );
    assert_eq!((admission.listen.port(), admission.name.as_str(), admission.validate), (1, "hooks", false));
    let lease = config.leader_election;
    assert_eq!((lease.namespace.as_deref(), lease.name.as_str()), (Some("ns"), "lease"));
    assert_eq!((lease.lease_duration.as_secs(), config.volcano.answer_within.as_millis()), (90, 1500));
    assert_eq!([config.volcano.scheduler_names, config.reservations.scheduler_names], [["a"], ["b"]]);
    assert!(config.volcano.sends_bind_task);
    assert!(
        !config.nomination.enabled && config.nomination.hold_new_pods == Some(false) && !config.publish_allocatable
    );
}

#[test]
fn each_verb_key_sets_its_own_verb() {
    for protocol in [Protocol::Volcano, Protocol::Kube] {
        for verb in protocol.verbs() {
            let (protocol, key) = (protocol.name(), verb.name());
            let config = load(&format!("extenders: [{{urlPrefix: 'http://a', protocol: {protocol}, {key}Verb: /x}}]"));
            assert_eq!(config.extenders[0].remote().unwrap().verbs, [(*verb, "x".into())].into());
        }
    }
}

#[test]
fn defaults_follow_the_protocol() {
    let config = load(
        "
extenders:
  - {urlPrefix: 'http://a', managedResources: [nvidia.com/gpumem]}
  - {urlPrefix: 'http://b', protocol: kube, managedResources: [nvidia.com/gpu], httpTimeout: 0s, weight: 0}
  - {urlPrefix: 'http://c', protocol: kube, managedResources: [nvidia.com/gpumem]}
  - {urlPrefix: 'http://d', protocol: kube, managedResources: [nvidia.com/gpumem], filterReserves: false}",
    );
    let seen = config.extenders.iter().map(|extender| {
        let remote = extender.remote().unwrap();
        (remote.http_timeout.as_secs(), extender.support_multi_machine, remote.filter_reserves, extender.weight)
    });
    let expected = [(1, false, false, 1), (5, true, false, 1), (5, true, true, 1), (5, true, false, 1)];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!(config.managed_resources(), ["nvidia.com/gpu", "nvidia.com/gpumem"]);
    assert!(!config.hosting().hosts("nvidia.com/gpu"));
}

#[test]
fn a_pr_2683_list_keeps_its_order_and_its_string_booleans() {
    let [mlu, fpga] = &load(&sample("from-volcano-pr2683.yaml")).extenders[..] else { panic!("expected two") };
    assert_eq!(mlu.managed_resources[..], ["cambricon.com/mlu-mem"]);
    assert_eq!(mlu.remote().unwrap().verb(Verb::BindTask), Some("bindTask"));
    assert_eq!(mlu.remote().unwrap().http_timeout, Duration::from_millis(100));
    assert!(mlu.support_multi_machine && !mlu.ignorable && !fpga.support_multi_machine && fpga.ignorable);
}

#[test]
fn a_stock_volcano_extender_keeps_serving_gangs() {
    let [fpga] = &load(&sample("from-volcano-stock.yaml")).extenders[..] else { panic!("expected one") };
    assert_eq!(fpga.url_prefix, "http://fpga-extender.kube-system.svc:8080");
    assert!(fpga.support_multi_machine);
}

#[test]
fn a_kube_scheduler_config_gives_kube_remotes() {
    let config = load(&sample("from-kube-scheduler.yaml"));
    let fpga = config.extenders[1].remote().unwrap();
    assert_eq!((fpga.protocol, config.extenders[1].weight), (Protocol::Kube, 3));
    assert_eq!(fpga.ignored_by_scheduler, ["example.com/fpga"]);
}

#[test]
fn the_same_settings_load_however_they_are_saved() {
    for name in ["multi-extender.yaml", "from-volcano-pr2683.yaml", "from-kube-scheduler.yaml"] {
        let text = sample(name);
        let json = serde_saphyr::from_str::<serde_json::Value>(&text).unwrap().to_string();
        let config_map = serde_json::json!({"kind": "ConfigMap", "data": {"README": "hello", "config": text}});
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for variant in [json, config_map.to_string(), windows, format!("---\n{text}\n---\n")] {
            assert_eq!(load(&variant), load(&text), "{variant}");
        }
    }
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let file = file("{listen: '127.0.0.1:1', leaderElection: {name: kept, namespace: file}, auth: {tokenFile: /none}}");
    let variables = [
        ("EXTENDER_GATEWAY_LISTEN", "127.0.0.1:2"),
        ("EXTENDER_GATEWAY_LEADER_ELECTION__NAMESPACE", "123"),
        ("EXTENDER_GATEWAY_AUTH__TOKEN", "0000000000000001"),
        ("EXTENDER_GATEWAY_ADMISSION__URL", "https://gw:9443/"),
        ("EXTENDER_GATEWAY_NOMINATION__HOLD_NEW_PODS", "false"),
        ("EXTENDER_GATEWAY_VOLCANO__SCHEDULER_NAMES", "[a, b]"),
        ("EXTENDER_GATEWAY_EXTENDERS", "[{urlPrefix: 'hosted://rdma'}]"),
    ];
    let config = load_path(file.path(), &Overrides::default(), &variables).unwrap();
    assert_eq!(config.listen.port(), 2);
    assert_eq!(
        (config.leader_election.name.as_str(), config.leader_election.namespace.as_deref()),
        ("kept", Some("123"))
    );
    assert_eq!(config.auth.token.unwrap().expose(), "0000000000000001");
    assert_eq!(config.admission.unwrap().endpoint, AdmissionEndpoint::Url("https://gw:9443".into()));
    assert_eq!(config.nomination.hold_new_pods, Some(false));
    assert_eq!(config.volcano.scheduler_names, ["a", "b"]);
    assert_eq!(config.extenders.len(), 1);

    let flags = Overrides { listen: "127.0.0.1:3".parse().ok() };
    assert_eq!(load_path(file.path(), &flags, &variables).unwrap().listen.port(), 3);
}

#[test]
fn variables_that_name_no_setting_are_ignored() {
    let injected = [("EXTENDER_GATEWAY_PORT", "tcp://10.0.0.1:8888"), ("EXTENDER_GATEWAY_TOKEN", TOKEN)];
    assert_eq!(load_with("{}", &injected).unwrap(), Config::default());
}

#[test]
fn a_rotated_token_file_changes_the_config() {
    let token = file(format!("{TOKEN}\n"));
    let text = format!("auth: {{tokenFile: '{}'}}", token.path().display());
    let before = load(&text);
    assert_eq!(before.auth.token.as_ref().unwrap().expose(), TOKEN);
    std::fs::write(token.path(), "another-token-0123456789").unwrap();
    assert_ne!(load(&text), before);
}

#[test]
fn secrets_are_kept_but_never_shown() {
    let config = load(&format!("{{auth: {{token: {TOKEN}}}, extenders: [{{urlPrefix: 'http://me:s3cret@a:1/x/'}}]}}"));
    assert_eq!(config.extenders[0].url_prefix, "http://me:s3cret@a:1/x");
    let shown = format!("{config:?}{}{:?}", gateway_config::print::summary(&config), config.warnings());
    assert!(shown.contains("http://a:1/x") && !shown.contains("s3cret"), "{shown}");
}

#[test]
fn risky_settings_are_warned_about() {
    let remote =
        |keys: &str| format!("volcano: {{sendsBindTask: true}}\nextenders: [{{urlPrefix: 'https://a', {keys}}}]");
    let cases = [
        ("{}".into(), "no way to commit"),
        ("{listen: '0.0.0.0:1', volcano: {sendsBindTask: true}}".into(), "only loopback callers"),
        ("admission: {service: a/b}".into(), "cannot reach admission.listen"),
        ("extenders: []".into(), "no extenders"),
        (remote("weight: 2"), "has no verbs"),
        (remote("bindTaskVerb: b"), "no managedResources"),
        (remote("predicateVerb: p, tlsConfig: {insecure: true}"), "without verifying"),
        (remote("predicateVerb: p, managedResources: [amd.com/gpu]}, {urlPrefix: 'hosted://gpu-share'"), "both manage"),
    ];
    for (text, expected) in cases {
        let warnings = load(&text).warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{text}: {warnings:?}");
    }
    assert_eq!(load(&sample("multi-extender.yaml")).warnings(), [""; 0]);
}

#[test]
fn by_default_volcano_is_answered_before_its_own_timeout_of_a_second() {
    assert!(load("{}").volcano.answer_within.as_millis() < 1000);
}
