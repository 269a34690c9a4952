//! What format version 1 wrote, or was given, still opens whole. The fixtures hold its own reading of each.

use std::fs;

use harness::process::repository;

use crate::support::*;

fn stored(file: &str) -> String {
    fs::read_to_string(repository("tests/fixtures/stored-1").join(file)).unwrap()
}

#[tokio::test]
async fn allocations_and_reservations_give_the_same_ledger() {
    let [objects, ledger] =
        ["objects.json", "ledger.json"].map(|file| serde_json::from_str::<Value>(&stored(file)).unwrap());
    let rig = Rig::start(json!({}), items(&objects["items"]).to_vec()).await;
    assert_eq!(rig.holders().await, ["exclusive", "owner", "share", "whole"]);
    let pools =
        |nodes: &Value| Vec::from_iter(items(nodes).iter().map(|node| (node["name"].clone(), node["pool"].clone())));
    assert_eq!(pools(&rig.ledger().await), pools(&ledger));
}

#[tokio::test]
async fn configs_give_the_same_extenders() {
    let names =
        ["every-setting", "multi-extender", "hami", "from-kube-scheduler", "from-volcano-stock", "from-volcano-pr2683"];
    for name in names {
        let file = repository(&format!("tests/fixtures/stored-1/configs/{name}.yaml"));
        let summary = harness::gateway::run(&["check", file.to_str().unwrap()]).await;
        assert_eq!(summary, stored(&format!("configs/{name}.txt")), "{name}");
    }
}
