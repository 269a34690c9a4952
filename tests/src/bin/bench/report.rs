//! Markdown output.

use std::time::Duration;

use harness::process::path_from;

pub fn preamble(scale: f64) {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").expect("read /proc/cpuinfo");
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("# Benchmarks\n");
    println!(
        "{} at scale {scale}, on {cores} cores ({}) that all programs share.\n",
        path_from("GATEWAY_BIN").display(),
        model.map_or("unknown model", |(_, model)| model),
    );
    if scale < 1.0 {
        println!("**A trial run**: the targets are meant for scale 1.\n");
    }
    if cfg!(debug_assertions) {
        println!("**Built without `--release`**: the baselines and the load are too slow for fair ratios.\n");
    }
}

/// Whether all of `variables` are set. If not, says that `part` of the row is skipped.
pub fn has(part: &str, variables: &[&str]) -> bool {
    let missing: Vec<_> = variables.iter().copied().filter(|name| std::env::var_os(name).is_none()).collect();
    if !missing.is_empty() {
        println!("{}\n", format!("{part} skipped: needs {}", missing.join(" and ")).trim_start());
    }
    missing.is_empty()
}

/// Prints its lines as they come, and ends when dropped.
pub struct Table(());

impl Table {
    pub fn new(columns: &[&str]) -> Self {
        println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
        Self(())
    }

    pub fn line(&self, cells: impl IntoIterator<Item = String>) {
        println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        println!();
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub fn ratio(self, ratio: f64) -> String {
        self.judge(ratio, "x")
    }

    /// The figure, the target and whether it is met.
    pub fn judge(self, figure: f64, unit: &str) -> String {
        let (sign, bound, is_met) = match self {
            Self::AtLeast(bound) => ('≥', bound, figure >= bound),
            Self::AtMost(bound) => ('≤', bound, figure <= bound),
        };
        let verdict = if is_met && figure.is_finite() { "met" } else { "**missed**" };
        format!("{figure:.2}{unit} (target {sign} {bound}{unit}: {verdict})")
    }
}

/// Three significant digits.
pub fn time(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let (figure, unit) = match seconds {
        ..0.001 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        _ => (seconds, "s"),
    };
    format!("{figure:.*} {unit}", usize::from(figure < 100.0) + usize::from(figure < 10.0))
}
