use gateway_config::{MAX_EXTENDERS, MAX_FILE_SIZE};

use crate::{assert_refused, load, load_with};

#[test]
fn a_wrong_setting_is_named() {
    let cases = [
        ("lisen: x", ": lisen: unknown key; did you mean `listen`?"),
        ("volcano: {zzz: 1}", ": volcano.zzz: unknown key; expected one of sendsBindTask"),
        ("listen: localhost", ": listen: expected an IP address and a port"),
        ("advertiseAddress: '1.2.3.4:5'", ": advertiseAddress: expected an IP address"),
        ("maxBodySize: 256m", ": maxBodySize: \"256m\" is not a size"),
        ("publishAllocatable: maybe", ": publishAllocatable: expected a boolean, found text"),
        ("leaderElection: {leaseDuration: 1s}", ": leaderElection.leaseDuration: \"1s\" is not between 2s"),
        ("leaderElection: {name: Lease}", ": leaderElection.name: \"Lease\" is not a Kubernetes name"),
        ("admission: {}", ": admission: set exactly one of url and service"),
        ("admission: {url: 'https://a', service: a/b}", ": admission: set exactly one"),
        ("admission: {url: 'http://a'}", ": admission.url: expected a URL that starts with https://"),
        ("admission: {service: 'a/b:0'}", ": admission.service: expected namespace/name"),
        ("auth: {token: ''}", ": auth.token: the token must be at least 16"),
        ("auth: {tokenFile: /no/such}", ": auth.tokenFile: /no/such cannot be read"),
    ];
    for (text, expected) in cases {
        assert_refused(text, expected);
    }
}

#[test]
fn privileges_name_namespaces_and_a_probe_service_needs_a_service() {
    assert_refused(
        "privileges: {borrowReserved: ['team a']}",
        "privileges.borrowReserved: \"team a\" is not a Kubernetes name",
    );
    assert_refused("admission: {url: 'https://a', probeService: a/b}", "admission.probeService: applies only with");
}

#[test]
fn a_wrong_extender_is_named() {
    let cases = [
        ("urlPrefix: 'http://u:s3cret@FIRST/'", "urlPrefix: duplicate: http://first is already listed"),
        ("weight: 1", "urlPrefix: is required"),
        ("urlPrefix: 'a:8080'", "urlPrefix: expected a URL"),
        ("urlPrefix: 'hosted://gpushare'", "urlPrefix: hosted://gpushare is not a hosted extender"),
        ("urlPrefix: 'hosted://rdma', bindVerb: b", "bindVerb: applies only to a remote"),
        ("urlPrefix: 'hosted://rdma', httpTimeout: 1s", "httpTimeout: applies only to a remote"),
        ("urlPrefix: 'hosted://rdma', managedResources: [a.com/b]", "managedResources: hosted://rdma does not"),
        ("urlPrefix: 'hosted://rdma', strategy: mostallocated", "strategy: unknown value \"mostallocated\"; did you"),
    ];
    let remote_cases = [
        ("predicateverb: p", "predicateverb: unknown key; did you mean `predicateVerb`?"),
        ("httpTimeout: soon", "httpTimeout: \"soon\" is not a duration"),
        ("httpTimeout: 100", "httpTimeout: is a bare number; give a duration its unit"),
        ("httpTimeout: -1s", "httpTimeout: \"-1s\" is not between"),
        ("filterVerb: f", "filterVerb: needs `protocol: kube`"),
        ("protocol: kube, bindTaskVerb: b", "bindTaskVerb: needs `protocol: volcano`"),
        ("nodeCacheCapable: true", "nodeCacheCapable: needs `protocol: kube`"),
        ("predicateVerb: 'http://b/p'", "predicateVerb: expected a path"),
        ("strategy: MostAllocated", "strategy: applies only to a hosted"),
        ("prioritizeVerb: p, weight: 0", "weight: 0 is not between 1"),
        ("managedResources: ['a.com/b, a.com/c']", "managedResources: \"a.com/b, a.com/c\" is not one resource name"),
        ("managedResources: [{nam: a}]", "managedResources[0].nam: unknown key; did you mean `name`?"),
    ];
    let check = |entry: &str, expected: &str| {
        let text = format!("extenders: [{{urlPrefix: 'http://first'}}, {{{entry}}}]");
        assert_refused(text, &format!(": extenders[1].{expected}"));
    };
    cases.into_iter().for_each(|(entry, expected)| check(entry, expected));
    remote_cases.into_iter().for_each(|(keys, expected)| check(&format!("urlPrefix: 'http://a', {keys}"), expected));
}

#[test]
fn keys_are_named_as_a_volcano_config_spells_them() {
    let cases = [
        ("extender.urlPrefix: 'http://a', extender.httpTimeout: x", "extender.httpTimeout: \"x\" is not"),
        ("extender: [{extender.urlPrefix: 'http://a', extender.ignorabel: true}]", "extender[0].extender.ignorabel: "),
        ("urlPrefix: 'http://a'", "urlPrefix: unknown key"),
        ("extender: [], extender.ignorable: true", "extender.ignorable: belongs in an entry"),
    ];
    for (arguments, expected) in cases {
        let text = format!("tiers: [{{plugins: [{{name: gang}}, {{name: extender, arguments: {{{arguments}}}}}]}}]");
        assert_refused(text, &format!(": tiers[0].plugins[1].arguments.{expected}"));
    }
    assert_refused("{kind: ConfigMap, data: {a.yaml: 'lisen: x'}}", " (data.a.yaml): lisen: unknown key");
}

#[test]
fn a_misplaced_secret_is_not_echoed() {
    let cases = [
        ("auth: s3cret", "auth: expected a mapping"),
        ("auth: {token:s3cret}", "auth.token: unknown key"),
        ("auth: {token: s3cret}", "auth.token: the token must be"),
        ("auth: {tokenFile: s3cret}", "auth.tokenFile: the file cannot be read"),
        ("auth:\n  token: s3cret\n bad", "line 3"),
        ("extenders: ['http://u:s3cret@a']", "extenders[0]: expected a mapping"),
        ("extenders: [{urlPrefix: 'http://u:s3cret@'}]", "urlPrefix: expected a URL"),
        ("extenders: [{urlPrefix: 'http://u:1/s3cret@a'}]", "percent-encode"),
        ("admission: {url: 'https://u:s3cret@a'}", "no user or password"),
    ];
    for (text, expected) in cases {
        assert_refused(text, expected);
    }
}

#[test]
fn a_wrong_variable_is_named_instead_of_the_file() {
    let error = load_with("{}", &[("EXTENDER_GATEWAY_VOLCANO__ANSWER_WITHIN", "soon")]).unwrap_err().to_string();
    assert!(error.starts_with("EXTENDER_GATEWAY_VOLCANO__ANSWER_WITHIN: volcano.answerWithin: "), "{error}");
}

#[test]
fn a_file_that_is_no_config_is_refused() {
    for empty in ["", " \r\n", "# soon\n", "---\n", "{kind: ConfigMap, data: {a: ''}}"] {
        assert_refused(empty, "is empty");
    }
    assert_refused("actions: allocate\n", "tiers: a Volcano config needs it");
    assert_refused("- a", "is not a mapping");
    assert_refused("kind: Pod", "found \"Pod\"");
    assert_refused("{}\n---\n{}", "2 YAML documents");
    assert_refused("listen: a\nlisten: b", "duplicate");
    assert_refused("nomination:\n\u{a0}\u{a0}enabled: true", "line 2 has a no-break space");
    assert_refused("{kind: ConfigMap, data: {a: 'tiers: []', b: 'extenders: []'}}", "both a and b");
    assert_refused(b"\xff\xfel\0", "not UTF-8");
}

#[test]
fn limits_are_enforced() {
    let extenders = |count| {
        let entries: String = (0..count).map(|port| format!("- urlPrefix: http://a:{port}\n")).collect();
        format!("extenders:\n{entries}")
    };
    assert_eq!(load(&extenders(MAX_EXTENDERS)).extenders.len(), MAX_EXTENDERS);
    assert_refused(extenders(MAX_EXTENDERS + 1), "the limit is 256");
    assert_refused(" ".repeat(MAX_FILE_SIZE as usize + 1), "limit of 1 MiB");
    assert_refused(format!("a: {}{}", "[".repeat(65), "]".repeat(65)), "depth");
}
