use std::process::Command;

use gateway_config::{AdmissionEndpoint, print};
use serde_json::Value;

use crate::{TOKEN, crate_path, load_with};

/// The chart's objects, or helm's error.
fn render(values: &str) -> Result<Vec<Value>, String> {
    let helm = std::env::var_os("HELM_BIN").expect("set HELM_BIN to the path of helm");
    let mut command = Command::new(helm);
    command.args(["template", "prod", "--namespace=gpu", "--kube-version=1.30.0", "--set", values]);
    let output = command.arg(crate_path("helm")).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_saphyr::from_str_multiple(str::from_utf8(&output.stdout).unwrap()).unwrap())
}

#[test]
#[ignore = "needs helm: set HELM_BIN"]
fn the_gateway_loads_the_charts_config() {
    let objects = render("ipv6=true,config.admission.validate=false,config.maxBodySize=100000000").unwrap();
    let config_map = objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    let config = load_with(config_map.to_string(), &[("EXTENDER_GATEWAY_AUTH__TOKEN", TOKEN)]).unwrap();
    assert_eq!(config.warnings(), [""; 0]);
    assert_eq!((config.listen.to_string().as_str(), config.max_body_size), ("[::]:8888", 100_000_000));
    let admission = config.admission.unwrap();
    assert_eq!(admission.scheduler_names, ["volcano"]);
    let service =
        AdmissionEndpoint::Service { namespace: "gpu".into(), name: "prod-extender-gateway".into(), port: 443 };
    assert_eq!((admission.endpoint, admission.validate), (service, false));
}

#[test]
#[ignore = "needs helm: set HELM_BIN"]
fn the_chart_and_the_binary_agree_on_the_policy_and_the_crds() {
    let objects = render("crds.install=true,config.admission.name=guard").unwrap();
    let policy = print::admission_policy("guard", "system:serviceaccount:gpu:prod-extender-gateway");
    let crds: Vec<Value> = serde_saphyr::from_str_multiple(print::CRDS).unwrap();
    assert_eq!((policy.len(), crds.len()), (4, 2));
    for object in policy.iter().chain(&crds) {
        assert!(objects.contains(object), "the chart lacks {object}");
    }
}

#[test]
#[ignore = "needs helm: set HELM_BIN"]
fn settings_that_the_chart_owns_are_refused() {
    assert!(render("config.admission.url=https://a").unwrap_err().contains("the chart sets"));
}
