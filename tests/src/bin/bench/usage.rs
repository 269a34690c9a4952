//! What processes have used, from `/proc` and from the gateway's metrics.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use harness::caller::Caller;

/// Linux reports CPU time in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

struct Stat {
    parent: u32,
    cpu: Duration,
}

fn stat(process: u32) -> Option<Stat> {
    let line = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let after_name: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
    // Numbered as in proc(5).
    let field = |number: usize| after_name.get(number - 3)?.parse::<u32>().ok();
    Some(Stat { parent: field(4)?, cpu: TICK * (field(14)? + field(15)?) })
}

/// User and system time so far.
pub fn cpu(process: u32) -> Duration {
    stat(process).expect("a running process").cpu
}

/// A process's CPU time to the nanosecond, which Linux gives only thread by thread.
pub struct CpuClock {
    process: u32,
    threads: BTreeMap<OsString, u64>,
}

impl CpuClock {
    pub fn of(process: u32) -> Self {
        Self { process, threads: BTreeMap::new() }
    }

    /// The time used since the last call. It misses a thread that has ended since, so keep laps under the 10 s for
    /// which Tokio keeps an idle one.
    pub fn lap(&mut self) -> Duration {
        let read = |thread: fs::DirEntry| {
            let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.file_name(), figures.split(' ').next()?.parse().ok()?))
        };
        let threads = fs::read_dir(format!("/proc/{}/task", self.process)).expect("a running process");
        let before = std::mem::replace(&mut self.threads, threads.flatten().filter_map(read).collect());
        assert!(self.threads.values().any(|used| *used > 0), "this kernel keeps no schedstat");
        let growth = self.threads.iter().map(|(thread, used)| used.saturating_sub(*before.get(thread).unwrap_or(&0)));
        Duration::from_nanos(growth.sum())
    }
}

/// The CPU time of each program that we have started, and our own as "load".
pub fn cpu_by_program() -> BTreeMap<String, Duration> {
    let us = std::process::id();
    let child = |entry: fs::DirEntry| {
        let stat = stat(entry.file_name().to_str()?.parse().ok()?).filter(|stat| stat.parent == us)?;
        let program = fs::read_link(entry.path().join("exe")).ok()?;
        let name = if program == crate::launch::this_program() { "baseline" } else { program.file_name()?.to_str()? };
        Some((name.to_owned(), stat.cpu))
    };
    let children = fs::read_dir("/proc").expect("read /proc").flatten().filter_map(child);
    children.chain([("load".to_owned(), cpu(us))]).collect()
}

/// The highest resident set so far, in millions of bytes.
pub fn peak_megabytes(process: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("a running process");
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    kibibytes.and_then(|figure| figure.parse::<f64>().ok()).expect("VmHWM") * 1024.0 / 1e6
}

/// The counts of scheduler verbs and of nominations, by label.
pub async fn gateway_counts(gateway: &Caller) -> BTreeMap<String, u64> {
    let metrics = gateway.get("/metrics").await.unwrap_or_else(|error| panic!("/metrics: {error}"));
    let count = |line: &str| {
        let (series, count) = line.strip_prefix("extender_gateway_")?.rsplit_once(' ')?;
        let (metric, label) = (series.split('{').next()?, series.split('"').nth(1)?);
        let name = match (metric, label.split_once('/')) {
            ("request_duration_seconds_count", Some(("volcano" | "kube", verb))) => verb.to_owned(),
            ("nominations_total", _) => format!("nominations {label}"),
            _ => return None,
        };
        Some((name, count.parse().ok()?))
    };
    metrics.lines().filter_map(count).collect()
}

/// Waits until our programs, taken together, use under a fifth of a core.
pub async fn until_quiet() {
    const PERIOD: Duration = Duration::from_millis(300);
    let total = || cpu_by_program().into_values().sum::<Duration>();
    harness::wait::within(Duration::from_secs(300), "every program is idle", async || {
        let before = total();
        harness::pace::measuring_window(PERIOD).await;
        total() < before + PERIOD / 5
    })
    .await;
}
