//! Sets up logs and traces.

use std::io::IsTerminal;

use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::{EnvFilter, Layer, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use super::traces;

const LOG_VARIABLE: &str = "EXTENDER_GATEWAY_LOG";

/// Sends the last spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs go to standard error: as text on a terminal, and otherwise as one JSON object a line.
/// `level` is for our own events; libraries speak only of errors unless the variable names them.
pub fn start(level: &str) -> anyhow::Result<Telemetry> {
    let wanted = std::env::var(LOG_VARIABLE).unwrap_or_else(|_| level.into());
    let directives = if wanted.contains('=') {
        wanted
    } else {
        format!("error,kube_client=off,opentelemetry=off,extender_gateway={wanted}")
    };
    let filter = EnvFilter::try_new(&directives).map_err(|error| anyhow::anyhow!("{LOG_VARIABLE}: {error}"))?;
    let logs = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let logs = if std::io::stderr().is_terminal() { logs.boxed() } else { logs.json().flatten_event(true).boxed() };

    let provider = traces::provider()?;
    tracing_subscriber::registry()
        .with(logs.with_filter(filter))
        .with(provider.as_ref().map(traces::layer))
        .try_init()?;
    Ok(Telemetry(provider))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            provider.shutdown_with_timeout(std::time::Duration::from_secs(1)).ok();
        }
    }
}
