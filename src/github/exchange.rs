//! One request to GitHub, its reply, and how that can be a refusal.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use http::{HeaderMap, Method, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde_json::Value;

const JSON: &str = "application/vnd.github+json";
/// GitHub serves no larger file.
const LARGEST_REPLY: usize = 100 << 20;

/// GitHub answered, and the answer was no. Any other error leaves open what happened.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GitHub refused: {}", self.message)?;
        match self.status.as_u16() {
            401 => f.write_str(" (401); check the token"),
            403 => f.write_str(" (403); check the job's `permissions`"),
            200 => Ok(()),
            status => write!(f, " ({status})"),
        }
    }
}

impl std::error::Error for Refusal {}

/// Turns "not found" into `None`.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if Refusal::of(&error).is_some_and(|r| r.status == 404) => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone, Copy)]
pub enum Host {
    Rest,
    Graphql,
    /// Where a download is redirected to. It never sees the token.
    Storage,
}

pub struct Request<'a> {
    pub host: Host,
    pub method: Method,
    pub target: String,
    pub accept: &'a str,
    pub body: Option<&'a Value>,
    pub limit: usize,
}

impl<'a> Request<'a> {
    pub fn new(host: Host, method: Method, target: String, body: Option<&'a Value>) -> Self {
        Self {
            host,
            method,
            target,
            accept: JSON,
            body,
            limit: LARGEST_REPLY,
        }
    }

    /// Whether a second one is harmless when the first one's reply was lost.
    pub fn is_repeatable(&self) -> bool {
        self.method != Method::POST || matches!(self.host, Host::Graphql)
    }

    /// A download's address is signed, so it stays out of messages.
    pub fn label(&self) -> String {
        match self.host {
            Host::Storage => "downloading from GitHub's storage".to_owned(),
            _ => format!("{} {}", self.method, self.target),
        }
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).context("GitHub's reply is not what its API describes")
    }

    pub fn refusal(&self) -> Refusal {
        let body: Value = self.json().unwrap_or_default();
        let message = body["message"].as_str().or(self.status.canonical_reason());
        Refusal {
            status: self.status,
            message: message.unwrap_or_default().to_owned(),
        }
    }

    pub fn header(&self, name: header::HeaderName) -> &str {
        let value = self.headers.get(name).and_then(|value| value.to_str().ok());
        value.unwrap_or_default()
    }
}

pub async fn read<B>(response: http::Response<B>, limit: usize) -> Result<Reply>
where
    B: BodyExt<Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
{
    let (parts, body) = response.into_parts();
    let (status, headers) = (parts.status, parts.headers);
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(Reply {
            status,
            headers,
            body: body.to_bytes().into(),
        }),
        Err(error) if error.is::<LengthLimitError>() => bail!(Refusal {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            message: format!("the reply is larger than {} MiB", limit >> 20),
        }),
        Err(error) => Err(cause(&*error)),
    }
}

/// The innermost error. octocrab's wrappers add only a backtrace.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> anyhow::Error {
    match error.source() {
        Some(source) => cause(source),
        None if error.to_string().contains("certificate") => {
            anyhow!("{error}; for a private authority, set SSL_CERT_FILE")
        }
        None => anyhow!("no reply from GitHub: {error}"),
    }
}
