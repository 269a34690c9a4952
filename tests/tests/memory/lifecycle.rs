//! Changing the config while serving, and stopping.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use tokio::net::TcpStream;
use tokio::sync::Barrier;

use crate::support::*;

const TWO: [&str; 2] = ["node-0", "node-1"];

/// node-1 is half full, so the strategy in force shows in the scores.
fn uneven() -> Vec<Value> {
    cluster(machines(2, 1), &[&created(pod("running").holding(0, 8).on("node-1"))])
}

async fn packs(rig: &Rig) -> bool {
    let scores = rig.volcano_scores(&created(pod("probe").gib(1)), &TWO).await;
    scores[1] > scores[0]
}

/// Updates a mounted ConfigMap as the kubelet does.
fn project(config: &Path, version: &str, settings: Value) {
    let folder = config.parent().unwrap();
    fs::create_dir(folder.join(version)).unwrap();
    fs::write(folder.join(version).join("gateway.yaml"), settings.to_string()).unwrap();
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

#[tokio::test]
async fn a_rewritten_config_takes_effect_and_leaves_the_ledger_alone() {
    let rig = Rig::start(placing_by("LeastAllocated"), uneven()).await;
    rig.caller.place(&created(pod("bound").gib(2)), "node-0").await;
    rig.notify("allocateFunc", &created(pod("held").gib(2)), "node-0", PLACED).await.unwrap();
    let ledger = rig.ledger().await;
    assert!(!packs(&rig).await);

    fs::write(&rig.config, placing_by("MostAllocated").to_string()).unwrap();
    eventually("the new strategy is in force", async || packs(&rig).await).await;
    assert_eq!(rig.ledger().await, ledger);
}

#[tokio::test]
async fn a_config_map_update_takes_effect() {
    let mount = |config: &Path| {
        project(config, "..1", placing_by("LeastAllocated"));
        symlink("..data/gateway.yaml", config).unwrap();
    };
    let rig = Rig::start_with(mount, None, uneven()).await;
    assert!(!packs(&rig).await);
    project(&rig.config, "..2", placing_by("MostAllocated"));
    eventually("the new strategy is in force", async || packs(&rig).await).await;
}

#[tokio::test]
async fn an_invalid_config_is_logged_and_counted_and_the_last_good_one_stays() {
    let rig = Rig::start(placing_by("MostAllocated"), uneven()).await;
    for (count, text) in [(1.0, placing_by("Fastest").to_string()), (2.0, String::new())] {
        fs::write(&rig.config, text).unwrap();
        eventually("it is counted", async || rig.metric(&["config_reloads", "invalid"]).await == count).await;
        assert!(packs(&rig).await);
    }
    assert_mentions(rig.process.log(), &["gateway.yaml", "strategy"]);
    fs::write(&rig.config, placing_by("LeastAllocated").to_string()).unwrap();
    eventually("the mended config is in force", async || !packs(&rig).await).await;
}

#[tokio::test]
async fn reloads_under_load_lose_no_request_and_never_mix_two_configs() {
    let remotes: [_; 2] = Remote::several().await;
    remotes.iter().for_each(|remote| remote.says("prioritize", json!({"nodeScore": {"node-0": 1}})));
    let weighted = |weight: u32| {
        patient(
            remotes
                .iter()
                .map(|remote| with(remote.volcano(&[FPGA], "predicate prioritize"), json!({"weight": weight}))),
        )
    };
    let rig = Rig::start(weighted(1), uneven()).await;
    let (job, latest, is_done) = (created(pod("job").asks(FPGA, 1)), Cell::new(0.0), Cell::new(false));

    let load = async || {
        while !is_done.get() {
            assert_eq!(rig.filter(&job, &TWO).await.passed, TWO);
            latest.set(rig.volcano_scores(&job, &TWO).await[0]);
            assert!([2.0, 20.0, 200.0, 2000.0].contains(&latest.get()), "{latest:?}");
            pace::between_rounds(Duration::from_millis(5)).await;
        }
    };
    let reloads = async {
        for weight in [10, 100, 1000] {
            fs::write(&rig.config, weighted(weight).to_string()).unwrap();
            eventually("the new weight is in force", async || latest.get() == f64::from(2 * weight)).await;
        }
        is_done.set(true);
    };
    tokio::join!(join_all((0..4).map(|_| load())), reloads);
}

#[tokio::test]
async fn sigterm_lets_a_commit_under_way_finish() {
    let (remote, barrier) = (Remote::start().await, Arc::new(Barrier::new(2)));
    remote.set("bindTask", Reply::After(barrier.clone()));
    let job = created(pod("job").gib(4).asks(FPGA, 1));
    let mut rig = Rig::start(patient([remote.volcano(&[FPGA], "bindTask")]), cluster(machines(1, 1), &[&job])).await;

    let stop = async {
        eventually("the commit reaches the remote", async || remote.calls("bindTask").len() == 1).await;
        rig.process.terminate();
        eventually("the port closes", async || TcpStream::connect(rig.address).await.is_err()).await;
        barrier.wait().await;
    };
    assert_eq!(tokio::join!(rig.caller.bind(&job, "node-0"), stop).0, Ok(()));
    assert!(rig.process.exited().await.success());
}
