use gateway_config::{Overrides, print};
use serde_json::{Value, json};

use crate::{crate_path, load_path};

fn validator() -> impl Fn(&Value) -> Result<(), String> {
    let mut schemas = boon::Schemas::new();
    let path = crate_path("config.schema.json");
    let index = boon::Compiler::new().compile(path.to_str().unwrap(), &mut schemas).unwrap();
    move |value| schemas.validate(value, index).map_err(|error| error.to_string())
}

#[test]
fn the_committed_schema_is_current() {
    let path = crate_path("config.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, print::schema()).unwrap();
    }
    // As values, because other crates in a build may switch serde_json's key order.
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let committed = parse(&std::fs::read_to_string(path).unwrap());
    assert!(committed == parse(&print::schema()), "run: UPDATE_SCHEMA=1 cargo test -p extender-gateway-config schema");
}

#[test]
fn every_sample_loads_and_matches_the_schema() {
    let validate = validator();
    let paths: Vec<_> = crate_path("samples").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let config = load_path(&path, &Overrides::default(), &[]).unwrap();
        assert!(!config.managed_resources().is_empty(), "{path:?}");
        let written = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        assert_eq!(validate(&written), Ok(()), "{path:?}");
    }
}

#[test]
fn the_schema_catches_mistakes() {
    let validate = validator();
    let mistakes = [
        json!({"lisen": "x"}),
        json!({"extenders": [{"urlPrefix": "hosted://rdma", "strategy": "Best"}]}),
        json!({"kind": "KubeSchedulerConfiguration", "extenders": [{"filterVerb": "filter"}]}),
        json!({"tiers": [{"plugin": []}]}),
    ];
    for mistake in mistakes {
        assert!(validate(&mistake).is_err(), "{mistake}");
    }
}
