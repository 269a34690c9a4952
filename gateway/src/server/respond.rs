//! The one place where a failure becomes a response, in the form that its caller survives.

use bytes::Bytes;
use gateway_config::Protocol;
use http::{HeaderValue, StatusCode, header};

use super::endpoint::Endpoint;
use crate::protocol::{kube::kube_failure, volcano::volcano_failure};

pub type Response = http::Response<Bytes>;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the credential is missing or wrong")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("{0}")]
    NotFound(String),
    #[error("use {0} here")]
    WrongMethod(&'static str),
    #[error("the body is larger than the limit of {limit} bytes (maxBodySize)")]
    TooLarge { limit: u64 },
    #[error("the request is malformed: {0}")]
    Malformed(String),
    /// With as much of the body as we have, which shows what form of answer its sender can decode.
    #[error("{0}")]
    Of(Box<Refusal>, Bytes),
    #[error("the request timed out")]
    TimedOut,
    #[error("too many requests are unfinished, and this was the oldest or the slowest")]
    Crowded,
    #[error("{0}")]
    Unavailable(String),
    /// Only for a call that another replica forwarded; it looks for the leader again.
    #[error("this replica does not lead")]
    Misdirected,
    #[error("{0}")]
    Internal(String),
}

pub fn with_type(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(body: impl Into<Bytes>) -> Response {
    with_type("application/json", body)
}

pub fn text(line: impl std::fmt::Display) -> Response {
    let mut response = with_type("text/plain; charset=utf-8", format!("{line}\n"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Refusal {
    pub fn malformed(why: impl ToString, body: &Bytes) -> Self {
        Self::Malformed(format!("{:.400}", why.to_string())).of(body.clone())
    }

    pub fn of(self, body: impl Into<Bytes>) -> Self {
        Self::Of(self.into(), body.into())
    }

    pub fn cause(&self) -> &'static str {
        self.classify().0
    }

    pub fn into_response(self, endpoint: Endpoint) -> Response {
        tracing::debug!(endpoint = %endpoint.name(), refusal = %self, "request refused");
        let why = format!("extender-gateway: {self}");
        match (endpoint, &self) {
            (Endpoint::Scheduler(Protocol::Volcano, verb), Self::Of(_, body)) => {
                json(volcano_failure(verb, &why, body))
            }
            (Endpoint::Scheduler(protocol, verb), refusal) if !matches!(refusal, Self::Misdirected) => {
                json(match protocol {
                    Protocol::Volcano => volcano_failure(verb, &why, b""),
                    Protocol::Kube => kube_failure(verb, &why),
                })
            }
            _ => {
                let mut response = text(&self);
                *response.status_mut() = self.classify().1;
                if response.status() == StatusCode::UNAUTHORIZED {
                    response.headers_mut().insert(
                        header::WWW_AUTHENTICATE,
                        HeaderValue::from_static(r#"Basic realm="extender-gateway""#),
                    );
                }
                response
            }
        }
    }

    fn classify(&self) -> (&'static str, StatusCode) {
        match self {
            Self::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
            Self::Forbidden(_) => ("forbidden", StatusCode::FORBIDDEN),
            Self::NotFound(_) => ("not_found", StatusCode::NOT_FOUND),
            Self::WrongMethod(_) => ("wrong_method", StatusCode::METHOD_NOT_ALLOWED),
            Self::TooLarge { .. } => ("too_large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::Malformed(_) => ("malformed", StatusCode::BAD_REQUEST),
            Self::Of(refusal, _) => refusal.classify(),
            Self::TimedOut => ("timeout", StatusCode::REQUEST_TIMEOUT),
            Self::Crowded => ("crowded", StatusCode::TOO_MANY_REQUESTS),
            Self::Unavailable(_) => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
            Self::Misdirected => ("misdirected", StatusCode::MISDIRECTED_REQUEST),
            Self::Internal(_) => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}
