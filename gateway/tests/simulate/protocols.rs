use serde_json::{Value, json};

use crate::{
    NODES, POD_HEADER,
    common::{Scratch, assert_has, error_of, json_of, stdout_of},
    placements, simulate, trace, written,
};

fn with_pods(rows: &str) -> Scratch {
    trace(NODES, &format!("{POD_HEADER}{rows}"))
}

/// 100 cards, and one pod that takes 60% of a card: 40% of each is always lost.
fn wasteful() -> Scratch {
    let nodes: String = (0..25).map(|n| format!("n{n},64000,262144,4\n")).collect();
    trace(&format!("sn,cpu_milli,memory_mib,gpu\n{nodes}"), &format!("{POD_HEADER}p,1000,1024,1,600\n"))
}

fn config(strategy: &str) -> String {
    format!("extenders:\n- urlPrefix: hosted://gpu-share\n  strategy: {strategy}\n")
}

#[test]
fn pods_arrive_in_file_order_and_need_cpu_cards_and_model() {
    let trace = with_pods(
        "rare,1000,1024,1,100,V100\npair,1000,1024,2,1000\nhungry,9000,1024,1,500\nhalf,1000,1024,1,500,T4|L4\n\
         rest,1000,1024,1,500\nlate,1000,1024,1,1000\netl,60000,1024,0,0\nhuge,60000,1024,0,0\n",
    );
    let expected =
        ["rare,,", "pair,big,0|1", "hungry,,", "half,small,0", "rest,small,0", "late,,", "etl,big,", "huge,,"];
    assert_eq!(placements(&trace, ""), expected);
    let result = &json_of(&mut simulate(&trace, ""))["configs"][0];
    assert_eq!(result["failedByKind"], json!({"cpuOnly": 1.0, "share": 2.0, "oneCard": 1.0, "multiCard": 0.0}));
    assert_eq!(result["unallocatedAtEnd"], 0.0);
    assert_eq!(result["firstFailureAt"], 100.0 * 10.0 / 300.0);
}

#[test]
fn thousandths_round_up_to_a_percent() {
    let trace = with_pods("a,1,1,1,330,T4\nb,1,1,1,661,T4\nc,1,1,1,1,T4\n");
    assert_eq!(placements(&trace, ""), ["a,small,0", "b,small,0", "c,,"]);
}

#[test]
fn a_pod_leaves_at_its_deletion_time() {
    let trace = with_pods("a,1,1,2,1000,,0,10\nb,1,1,2,1000,,9,30\nc,1,1,2,1000,,10,\nd,1,1,2,1000,,99,\n");
    assert_eq!(placements(&trace, ""), ["a,big,0|1", "b,,", "c,big,0|1", "d,,"]);
}

#[test]
fn a_fill_samples_up_and_measures_at_both_loads() {
    let trace = wasteful();
    let result = &json_of(&mut simulate(&trace, "--fill 130 --seeds 2"))["configs"][0];
    assert_eq!(result["arrivals"], 216.0);
    assert_eq!((&result["unallocatedAt100"], &result["unallocatedAtFill"]), (&json!(40.0), &json!(40.0)));
    assert_eq!(result["firstFailureAt"], 60.6);
    assert_eq!((&result["failed"], &result["failedByKindUpTo100"]["share"]), (&json!(116.0), &json!(66.0)));
    assert!(placements(&trace, "--fill 130")[215].starts_with("p#216,"));
}

#[test]
fn a_fill_samples_down() {
    let rows: String = (0..50).map(|n| format!("p{n},1,1,1,100\n")).collect();
    let result = &json_of(&mut simulate(&with_pods(&rows), "--fill 50"))["configs"][0];
    assert_eq!((&result["arrivals"], &result["unallocatedAtFill"]), (&json!(15.0), &json!(50.0)));
    assert_eq!(result["unallocatedAt100"], Value::Null);
}

#[test]
fn departures_hold_the_load_and_free_their_cards() {
    let result = &json_of(&mut simulate(&wasteful(), "--departures --fill 30"))["configs"][0];
    assert_eq!((&result["arrivals"], &result["failed"]), (&json!(250.0), &json!(0.0)));
    assert_eq!(result["unallocatedAtFill"], 70.0);
}

#[test]
fn a_seed_gives_the_same_run_alone_or_among_others() {
    let runs = |flags: &str| {
        let result = json_of(&mut Scratch::with(&[]).command(&format!("simulate --fill 110 {flags}")));
        let measures = |run: &Value| ["seed", "unallocatedAt100", "failed"].map(|key| run[key].clone());
        result["configs"][0]["runs"].as_array().unwrap().iter().map(measures).collect::<Vec<_>>()
    };
    let several = runs("--seeds 3 --first-seed 5");
    assert_eq!(runs("--first-seed 6"), several[1..2]);
    assert_ne!(several[0][1], several[1][1]);
}

#[test]
fn configs_are_compared_side_by_side_and_their_names_stay_text() {
    let hostile = "<script>spread.yaml";
    let scratch = Scratch::with(&[("pack.yaml", &config("BestFit")), (hostile, &config("LeastAllocated"))]);
    let words = format!("simulate --fill 100 --config pack.yaml --config {hostile} --report out.html");
    assert_has(&stdout_of(&mut scratch.command(&words)), &["synthetic", "pack.yaml", hostile, "first failure"]);
    let result = json_of(&mut scratch.command(&words));
    let waste = |at: usize| result["configs"][at]["unallocatedAt100"].as_f64().unwrap();
    assert!(waste(0) + 5.0 < waste(1), "{result}");

    let report = written(&scratch, "out.html");
    assert_has(&report, &["&lt;script&gt;spread.yaml", "<svg", &format!("{:.2}", waste(1))]);
    assert!(!report.contains("<script") && !report.contains("src=") && !report.contains("href="));
}

#[test]
fn cells_that_look_like_formulas_stay_text() {
    let trace = trace("sn,cpu_milli,memory_mib,gpu\n@n,9,9,1\n", &format!("{POD_HEADER}\"=SUM(1,2)\",1,1,1,10\n"));
    assert_eq!(placements(&trace, ""), ["\"'=SUM(1,2)\",'@n,0"]);
}

#[test]
fn runs_that_cannot_work_are_refused() {
    assert_has(&error_of(&mut simulate(&with_pods("etl,1,1,0,0\n"), "--fill 130")), &["no pod asks for a GPU"]);
    let trace = wasteful();
    assert_has(&error_of(&mut simulate(&trace, "--seeds 3")), &["--fill"]);
    assert_has(&error_of(&mut simulate(&trace, "--fill NaN")), &["1 to 1000"]);
    assert_has(&error_of(&mut simulate(&trace, "--placements ./pods")), &["would be overwritten"]);
    let no_gpus = Scratch::with(&[("rdma.yaml", "extenders: [{urlPrefix: 'hosted://rdma'}]")]);
    assert_has(&error_of(&mut no_gpus.command("simulate --config rdma.yaml")), &["hosted://gpu-share"]);
}
