//! One remote's pooled connections, timeouts and limits.

use std::{collections::BTreeMap, error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use gateway_config::{Remote, Tls, Verb};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::{
    Certificate, ClientBuilder, Identity, Response, Url,
    dns::{Addrs, Name, Resolve, Resolving},
};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::breaker::Breaker;
use crate::{
    scheduling::{Cause, Denial, Denier, Failure, Outlook},
    support::{budget::Budget, http_client, throttle::Throttle},
    telemetry::{Metrics, extender_span, inject_context},
};

/// The most of a remote's own words that we pass on.
const QUOTE_LIMIT: usize = 400;
const FAIR_TRIAL: Duration = Duration::from_millis(100);
/// How much longer than twice its request an answer may be, and how much of that `LONG_ANSWERS` does not count.
const ANSWER_MARGIN: usize = 10 << 20;
const FREE_MARGIN: usize = 64 << 10;

static LONG_ANSWERS: Budget = Budget::new(64 << 20);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up a client for {name}: {why}")]
pub struct ClientError {
    name: String,
    why: String,
}

pub struct Client {
    pub name: String,
    pub timeout: Duration,
    http: reqwest::Client,
    verbs: BTreeMap<Verb, (Url, Breaker)>,
    max_body_size: usize,
    metrics: Arc<Metrics>,
    errors: Throttle,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("timed out")]
    Timeout,
    /// Reads the same, so that a scheduler counts these nodes together.
    #[error("timed out")]
    Resting,
    #[error("could not be reached: {0}")]
    Transport(String),
    #[error("answered {0}: {1}")]
    Status(StatusCode, String),
    #[error("gave an unusable answer: {0}")]
    Unusable(String),
}

impl Client {
    pub fn new(
        entry: &gateway_config::Extender,
        remote: &Remote,
        max_body_size: u64,
        metrics: Arc<Metrics>,
    ) -> Result<Self, ClientError> {
        let fail = |error: &dyn Error| ClientError { name: entry.name.clone(), why: root_cause(error) };
        let mut base = Url::parse(&entry.url_prefix).map_err(|error| fail(&error))?;
        let builder = match base.scheme() {
            "https" => secure(&mut base, &remote.tls).map_err(|error| fail(&*error))?,
            _ => http_client::without_roots(),
        };
        let mut verbs = BTreeMap::new();
        for (verb, path) in &remote.verbs {
            let url =
                Url::parse(&format!("{}/{path}", base.as_str().trim_end_matches('/'))).map_err(|error| fail(&error))?;
            verbs.insert(*verb, (url, Breaker::default()));
        }
        let http = builder.build().map_err(|error| fail(&error))?;
        Ok(Self {
            name: entry.name.clone(),
            timeout: remote.http_timeout,
            http,
            verbs,
            max_body_size: max_body_size as usize,
            metrics,
            errors: Throttle::default(),
        })
    }

    pub fn has(&self, verb: Verb) -> bool {
        self.verbs.contains_key(&verb)
    }

    /// Posts the body and reads the answer; None if the remote lacks the verb. The body is built
    /// only if the call is made. A call with no deadline is part of a commit, and is always tried.
    pub async fn call<T>(
        &self,
        verb: Verb,
        deadline: Option<Instant>,
        body: impl FnOnce() -> Bytes,
        read: impl FnOnce(&[u8]) -> Result<T, Box<dyn Error>>,
    ) -> Result<Option<T>, Failure> {
        let Some((url, breaker)) = self.verbs.get(&verb) else { return Ok(None) };
        let started = Instant::now();
        let give_up = deadline.map_or(started + self.timeout, |deadline| deadline.min(started + self.timeout));
        let answer = if deadline.is_some() && (give_up <= started || !breaker.admits(self.timeout)) {
            Err(CallError::Resting)
        } else {
            let exchange = self.exchange(url, body()).instrument(extender_span(&self.name, verb));
            let answer = timeout_at(give_up, exchange).await;
            // The last calls of a long fan-out get little time, which says nothing about the remote.
            if answer.is_ok() || give_up - started >= self.timeout.min(FAIR_TRIAL) {
                breaker.record(answer.is_err());
            }
            answer.unwrap_or(Err(CallError::Timeout))
        };
        let outcome =
            answer.and_then(|answer| read(&answer).map_err(|error| CallError::Unusable(quote(&error.to_string()))));
        self.metrics.extender_called(&self.name, verb, started.elapsed(), outcome.as_ref().err().map(CallError::cause));
        outcome.map(Some).map_err(|error| {
            if self.errors.is_due() {
                tracing::warn!(extender = self.name, verb = verb.name(), %error, "a call to a remote extender failed");
            }
            let cause = if matches!(error, CallError::Timeout | CallError::Resting) {
                Cause::Timeout
            } else {
                Cause::CallFailed
            };
            Denial::new(
                Denier::Remote(self.name.as_str().into()),
                cause,
                Outlook::Failed,
                format_args!("{} {error}", verb.name()),
            )
        })
    }

    /// The remote said no, in these words.
    pub fn refusal(&self, outlook: Outlook, why: &str) -> Arc<Denial> {
        Denial::new(Denier::Remote(self.name.as_str().into()), Cause::Refused, outlook, quote(why))
    }

    async fn exchange(&self, url: &Url, body: Bytes) -> Result<Bytes, CallError> {
        let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        inject_context(&mut headers);
        let asked = body.len();
        let request = self.http.post(url.clone()).headers(headers).body(body);
        let response = request.send().await.map_err(|error| CallError::Transport(root_cause(&error.without_url())))?;
        let status = response.status();
        let let_go = CancellationToken::new();
        let body = let_go.run_until_cancelled(self.read_answer(response, asked, &let_go)).await;
        let body =
            body.unwrap_or_else(|| Err(CallError::Unusable("too many long answers are arriving at once".into())))?;
        if status == StatusCode::OK {
            Ok(body)
        } else {
            Err(CallError::Status(status, quote(&String::from_utf8_lossy(&body[..body.len().min(4 * QUOTE_LIMIT)]))))
        }
    }

    /// The limit follows the request's size, since no valid answer is much longer.
    async fn read_answer(
        &self,
        mut response: Response,
        asked: usize,
        let_go: &CancellationToken,
    ) -> Result<Bytes, CallError> {
        let limit = self.max_body_size.min(2 * asked + ANSWER_MARGIN);
        let (mut body, mut share) = (Vec::new(), None);
        while let Some(chunk) = response.chunk().await.map_err(|error| CallError::Unusable(root_cause(&error)))? {
            if body.len() + chunk.len() > limit {
                return Err(CallError::Unusable(format!("it is longer than the limit of {limit} bytes")));
            }
            body.extend_from_slice(&chunk);
            if let Some(excess) = body.len().checked_sub(2 * asked + FREE_MARGIN) {
                share.get_or_insert_with(|| LONG_ANSWERS.share(0, let_go.clone())).resize(excess);
            }
        }
        Ok(body.into())
    }
}

impl CallError {
    fn cause(&self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Resting => "skipped",
            Self::Transport(_) => "unreachable",
            Self::Status(..) => "status",
            Self::Unusable(_) => "unusable",
        }
    }
}

pub fn quote(text: &str) -> String {
    text.trim().chars().take(QUOTE_LIMIT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// The innermost error says what happened, and holds no URL with a password in it.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn secure(base: &mut Url, tls: &Tls) -> Result<ClientBuilder, Box<dyn Error>> {
    let mut builder = match &tls.ca {
        Some(ca) => http_client::without_roots().tls_certs_only(Certificate::from_pem_bundle(ca)?),
        None if tls.insecure => http_client::without_roots(),
        None => http_client::with_system_roots(),
    };
    builder = builder.tls_danger_accept_invalid_certs(tls.insecure);
    if let Some(identity) = &tls.identity {
        builder = builder.identity(Identity::from_pem(identity)?);
    }
    if let Some(server_name) = &tls.server_name {
        // reqwest verifies the URL's host, so the URL names the certificate and DNS is redirected.
        let authority = &base[url::Position::BeforeHost..url::Position::AfterPort];
        let host = HeaderMap::from_iter([(header::HOST, HeaderValue::from_str(authority)?)]);
        let address =
            format!("{}:{}", base.host_str().unwrap_or_default(), base.port_or_known_default().unwrap_or(443));
        builder = builder.default_headers(host).dns_resolver(Redirected(address));
        base.set_host(Some(server_name))?;
    }
    Ok(builder)
}

struct Redirected(String);

impl Resolve for Redirected {
    fn resolve(&self, _: Name) -> Resolving {
        let address = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host(address).await?) as Addrs) })
    }
}
