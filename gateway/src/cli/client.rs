//! Reads a running gateway's `/api`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use url::Url;

use super::config_file::ConfigFile;
use crate::support::http_client;

const TOKEN_VARIABLE: &str = "EXTENDER_GATEWAY_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Connection {
    /// The gateway. Its token comes from this URL (http://user:TOKEN@host), from $EXTENDER_GATEWAY_TOKEN, or from the
    /// config that $EXTENDER_GATEWAY_CONFIG names
    #[arg(long, env = "EXTENDER_GATEWAY_URL", hide_env_values = true, default_value = "http://127.0.0.1:8888")]
    url: String,
}

pub struct Client {
    http: reqwest::Client,
    /// With no userinfo, so that errors may show it.
    base: Url,
    token: Option<String>,
}

impl Connection {
    pub fn open(&self) -> anyhow::Result<Client> {
        let scheme = if self.url.contains("://") { "" } else { "http://" };
        let mut base = Url::parse(&format!("{scheme}{}", self.url.trim())).context("--url is not a URL")?;
        let builder = match base.scheme() {
            "http" => http_client::without_roots(),
            "https" => http_client::with_system_roots(),
            _ => bail!("--url must start with http:// or https://"),
        };
        let token = match base.password().unwrap_or(base.username()) {
            "" => token_from_environment()?,
            in_url => Some(percent_decode_str(in_url).decode_utf8_lossy().into()),
        };
        ensure!(base.set_password(None).and(base.set_username("")).is_ok(), "--url names no host");
        Ok(Client { http: builder.timeout(TIMEOUT).build()?, base, token })
    }
}

fn token_from_environment() -> anyhow::Result<Option<String>> {
    if let Some(token) = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty()) {
        return Ok(Some(token.trim().into()));
    }
    let file = std::env::var_os("EXTENDER_GATEWAY_CONFIG").filter(|file| !file.is_empty()).map(PathBuf::from);
    let config = ConfigFile { file }.load().context("cannot read the token from the config")?;
    Ok(config.auth.token.map(|token| token.expose().to_owned()))
}

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> anyhow::Result<T> {
        let (base, mut url) = (&self.base, self.base.clone());
        url.path_segments_mut().map_err(|()| anyhow!("--url names no host"))?.pop_if_empty().push("api").extend(path);
        let request = self.token.iter().fold(self.http.get(url), |request, token| request.bearer_auth(token));
        let response = request.send().await.map_err(|error| {
            anyhow!("cannot reach a gateway at {base} ({}); give its address with --url", anyhow!(error).root_cause())
        })?;
        match response.status() {
            StatusCode::OK => response.json().await.with_context(|| format!("{base} did not answer as a gateway does")),
            StatusCode::UNAUTHORIZED if self.token.is_none() => bail!("{base} needs a token; set {TOKEN_VARIABLE}"),
            StatusCode::UNAUTHORIZED => bail!("{base} did not accept the token"),
            status => bail!("{:.400} ({status})", response.text().await?.trim()),
        }
    }
}
