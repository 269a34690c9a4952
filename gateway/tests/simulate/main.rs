//! `simulate` and the files that it reads, through the binary.

#[path = "../common/mod.rs"]
mod common;
mod dumps;
mod protocols;
mod sheets;

use std::process::Command;

use common::{Scratch, stdout_of};

const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\nbig,64000,262144,2,A100\nsmall,8000,16384,1,T4\n";
const POD_HEADER: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n";

/// The formats are told apart by content, so these files have no extension.
fn trace(nodes: &str, pods: &str) -> Scratch {
    Scratch::with(&[("nodes", nodes), ("pods", pods)])
}

fn simulate(trace: &Scratch, flags: &str) -> Command {
    trace.command(&format!("simulate --nodes nodes --pods pods {flags}"))
}

fn written(scratch: &Scratch, file: &str) -> String {
    std::fs::read_to_string(scratch.0.path().join(file)).unwrap()
}

/// The rows below the header.
fn placements(trace: &Scratch, flags: &str) -> Vec<String> {
    stdout_of(&mut simulate(trace, &format!("--placements out.csv {flags}")));
    let csv = written(trace, "out.csv");
    csv.strip_prefix("pod,node,gpus\n").unwrap().lines().map(String::from).collect()
}
