//! Child processes that never outlive their test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait::eventually;

const TAIL_LINES: usize = 25;
const TAIL_WIDTH: usize = 400;

/// A running program. Dropping it kills the program, and prints the end of its log if the test is failing.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending both output streams to the file `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).expect("open the log");
        command.stdin(Stdio::null()).stdout(file.try_clone().expect("share the log")).stderr(file);
        let child = without_proxies(command).spawn().unwrap_or_else(|error| panic!("start {command:?}: {error}"));
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).expect("the process's status");
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
        kib.expect("a peak") >> 10
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends SIGTERM and returns at once.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the process exits", async || self.status()).await
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.status(), None, "the process behind {} ended", self.log.display());
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll the process")
    }

    fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its id may belong to another process.
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).expect("signal the process");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- end of {} ----", self.log.display());
            for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
                eprintln!("{}", line.chars().take(TAIL_WIDTH).collect::<String>());
            }
        }
    }
}

/// Runs `command` to its end and returns its standard output. Panics if it fails.
pub async fn output(mut command: Command) -> String {
    without_proxies(&mut command);
    let shown = format!("{command:?}");
    let done = tokio::process::Command::from(command).kill_on_drop(true).output().await;
    let done = done.unwrap_or_else(|error| panic!("start {shown}: {error}"));
    assert!(done.status.success(), "{shown}: {}\n{}", done.status, String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).into_owned()
}

/// The path held by an environment variable. A test run without its programs must fail, not pass.
pub fn path_from(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}: see docs/compatibility.md")).into()
}

/// A command for one of the programs in `KUBEBUILDER_ASSETS`.
pub fn asset(name: &str) -> Command {
    Command::new(path_from("KUBEBUILDER_ASSETS").join(name))
}

/// A path inside this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Everything under test is on loopback, and must stay there. A proxy that the test itself has set stays.
fn without_proxies(command: &mut Command) -> &mut Command {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        if command.get_envs().all(|(set, _)| set != name) {
            command.env_remove(name);
        }
        command.env_remove(name.to_lowercase());
    }
    command
}
