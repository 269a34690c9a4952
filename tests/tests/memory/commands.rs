//! The command line, run from an empty folder that is also its home.

use std::fs;

use harness::ports::free_address;
use tempfile::TempDir;

use crate::support::*;

struct Shell(TempDir);

struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, file: &str, text: impl ToString) {
        fs::write(self.0.path().join(file), text.to_string()).unwrap();
    }

    fn run(&self, line: &str) -> Ran {
        let (mut command, folder) = (harness::gateway::command(), self.0.path());
        command.args(line.split_whitespace()).current_dir(folder);
        command.env_clear().env("HOME", folder).env("KUBECONFIG", folder.join("kubeconfig"));
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code(), out, err }
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
        ran.out
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, words: &[&str]) {
        let ran = self.run(line);
        assert_eq!((ran.code, ran.out.as_str()), (Some(code), ""), "{line}: {}", ran.err);
        assert_mentions(ran.err, words);
    }
}

fn mlu_entry() -> Value {
    json!({"urlPrefix": "http://user:hunter2@127.0.0.1:1/mlu", "managedResources": [MLU], "bindTaskVerb": "bindTask"})
}

#[test]
fn demo_places_each_kind_of_job_and_explains_a_refusal() {
    let out = Shell::new().succeeds("demo");
    let row = |pod: &str| out.lines().find(|line| line.contains(pod)).unwrap_or_else(|| panic!("no {pod} in {out}"));
    let devices = |pod| row(pod).rsplit_once("gpu ").map_or("", |(_, devices)| devices);
    assert_eq!(devices("notebook").trim_matches(|c: char| !c.is_ascii_digit()).len(), 1, "one card: {out}");
    assert_mentions(devices("finetune"), &[","]);
    assert_mentions(devices("train-0"), &[",", "rdma "]);
    assert_mentions(row("pretrain"), &["refused"]);
    let (_, reasons) = out.split_once("pretrain was refused").expect("the reasons");
    assert_mentions(reasons, &["gpu-share", "wants 8"]);
}

#[test]
fn check_shows_who_handles_what_and_no_password() {
    let shell = Shell::new();
    shell.write("gateway.yaml", hosted_and([mlu_entry()]));
    let ran = shell.run("check gateway.yaml");
    assert_eq!(ran.code, Some(0), "{}", ran.err);
    assert_mentions(&ran.out, &["gpu-share", CORE, "rdma", "127.0.0.1:1/mlu", MLU, "bindTask"]);
    assert!(!(ran.out + &ran.err).contains("hunter2"));
}

#[test]
fn a_bad_config_is_named_with_its_key() {
    let shell = Shell::new();
    shell.write("cluster.json", machine("node-0", 1).node());
    let twin = json!({"urlPrefix": "http://127.0.0.1:1/mlu/", "predicateVerb": "predicate"});
    for (entries, key) in [
        (vec![mlu_entry(), twin], "urlPrefix"),
        (vec![with(mlu_entry(), json!({"bindverb": "bind"}))], "bindverb"),
        (vec![with(mlu_entry(), json!({"httpTimeout": "soon"}))], "httpTimeout"),
    ] {
        shell.write("bad.yaml", hosted_and(entries));
        shell.fails("check bad.yaml", 1, &["bad.yaml", key]);
        shell.fails("print kube-scheduler --url http://127.0.0.1:1 --config bad.yaml", 1, &["bad.yaml", key]);
        shell.fails("serve --config bad.yaml --cluster cluster.json", 1, &["bad.yaml", key]);
    }
    shell.fails("check absent.yaml", 1, &["absent.yaml"]);
}

#[test]
fn printed_scheduler_settings_point_at_the_gateway_and_load_again() {
    let shell = Shell::new();
    shell.write("gateway.yaml", with(hosted_and([mlu_entry()]), json!({"admission": {"url": "https://127.0.0.1:2"}})));
    for (what, words) in [
        ("kube-scheduler", ["http://127.0.0.1:3/kube", "bindVerb", MLU]),
        ("volcano --volcano-version 1.15.1", ["http://127.0.0.1:3/volcano", "allocateFunc", MLU]),
        ("volcano --volcano-version 1.9.0", ["http://127.0.0.1:3/volcano", "predicateVerb", "prioritizeVerb"]),
        ("volcano --volcano-version pr2683", ["http://127.0.0.1:3/volcano", "predicateVerb", "bindTaskVerb"]),
    ] {
        let printed = shell.succeeds(&format!("print {what} --url http://127.0.0.1:3 --config gateway.yaml"));
        assert_mentions(&printed, &words);
        shell.write("printed.yaml", printed);
        assert_mentions(shell.succeeds("check printed.yaml"), &["127.0.0.1:3"]);
    }
    shell.fails("print volcano --volcano-version 1.8.1 --url http://127.0.0.1:3 --config gateway.yaml", 1, &["1.8.1"]);
}

#[test]
fn crds_are_printed_as_yaml() {
    let crds: Vec<Value> = serde_saphyr::from_multiple(&Shell::new().succeeds("print crds")).unwrap();
    let names: Vec<_> = crds.iter().map(name).collect();
    assert_eq!(names, ["devices.scheduling.koordinator.sh", "reservations.scheduling.koordinator.sh"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    let shell = Shell::new();
    shell.fails("", 2, &["Usage", "demo"]);
    shell.fails("serv", 2, &["serve"]);
    shell.fails("print volcano --url http://127.0.0.1:1", 2, &["--volcano-version"]);
    shell.fails("serve --cluster a --kubeconfig b", 2, &["--cluster", "--kubeconfig"]);
}

#[test]
fn serve_never_falls_back_to_an_in_memory_cluster() {
    Shell::new().fails(&format!("serve --listen {}", free_address()), 1, &["--kubeconfig", "--cluster"]);
}

#[test]
fn serve_names_the_manifest_or_the_port_that_it_cannot_use() {
    let shell = Shell::new();
    shell.fails("serve --cluster absent.yaml", 1, &["absent.yaml"]);
    for text in ["", "kind: [", "name: no kind", "kind: Node"] {
        shell.write("broken.yaml", text);
        shell.fails("serve --cluster broken.yaml", 1, &["broken.yaml"]);
    }
    let taken = std::net::TcpListener::bind(free_address()).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    shell.write("cluster.json", machine("node-0", 1).node());
    shell.fails(&format!("serve --cluster cluster.json --listen {address}"), 1, &[&address]);
}

#[test]
fn a_reader_that_has_had_enough_is_no_error() {
    for arguments in [&["demo"][..], &["print", "schema"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = harness::gateway::command().args(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
