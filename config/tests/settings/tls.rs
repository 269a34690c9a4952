use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gateway_config::Tls;

use crate::{assert_refused, file, load};

fn remote(keys: &str) -> String {
    format!("extenders: [{{urlPrefix: 'https://a', {keys}}}]")
}

fn tls(keys: &str) -> Tls {
    load(&remote(keys)).extenders[0].remote().unwrap().tls.clone()
}

fn certificate_and_key() -> (String, String) {
    let pair = rcgen::generate_simple_self_signed(["a".into()]).unwrap();
    (pair.cert.pem(), pair.signing_key.serialize_pem())
}

#[test]
fn in_our_own_format_only_insecure_skips_verification() {
    assert!(!tls("enableHTTPS: true").insecure);
    assert!(!tls("enableHTTPS: true, protocol: kube").insecure);
    assert!(tls("tlsConfig: {insecure: true}").insecure);
}

#[test]
fn a_kube_scheduler_config_means_what_it_does_to_kube_scheduler() {
    let is_insecure = |keys: &str| {
        let config = load(&format!("kind: KubeSchedulerConfiguration\n{}", remote(keys)));
        config.extenders[0].remote().unwrap().tls.insecure
    };
    let ca = STANDARD.encode(certificate_and_key().0);
    assert!(!is_insecure("enableHTTPS: false"));
    assert!(is_insecure("enableHTTPS: true"));
    assert!(is_insecure("enableHTTPS: true, tlsConfig: {serverName: b}"));
    assert!(!is_insecure(&format!("enableHTTPS: true, tlsConfig: {{caData: {ca}}}")));
}

#[test]
fn files_and_data_are_read_at_load() {
    let (cert, key) = certificate_and_key();
    let cert_file = file(&cert);
    let (path, key_data) = (cert_file.path().display(), STANDARD.encode(&key));
    let tls = tls(&format!("tlsConfig: {{serverName: b, caFile: '{path}', certFile: '{path}', keyData: {key_data}}}"));
    assert_eq!(tls.identity, Some(format!("{cert}\n{key}").into()));
    assert_eq!((tls.ca, tls.server_name), (Some(cert.into()), Some("b".into())));
}

#[test]
fn unusable_material_is_refused() {
    let cert = STANDARD.encode(certificate_and_key().0);
    let cases = [
        (format!("certData: {cert}"), "keyFile: a client certificate needs"),
        (format!("certData: {cert}, keyData: {cert}"), "keyData: holds no PEM private key"),
        (format!("caData: {cert}, insecure: true"), "insecure: would leave the CA unused"),
        ("keyData: '-----s3cret'".into(), "keyData: expected PEM encoded as base64"),
        ("caFile: /no/such".into(), "caFile: /no/such cannot be read"),
        ("serverName: 'a b'".into(), "serverName: expected a host name"),
    ];
    for (keys, expected) in cases {
        assert_refused(remote(&format!("tlsConfig: {{{keys}}}")), &format!("extenders[0].tlsConfig.{expected}"));
    }
}
