//! Requests to GitHub: timeouts, retries, paging and downloads, behind a blocking interface.
//!
//! Only octocrab's generic calls are used. Its typed ones misread permissions and use the wrong
//! verb for editing a comment, and its own retry would repeat a POST.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::{Method, StatusCode, header};
use octocrab::Octocrab;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::exchange::{Host, Refusal, Reply, Request, cause, read};
use super::{retry, variable};
use crate::util::console;

const MOST_PAGES: u32 = 100;

/// Its paths start at one repository, as `pulls/1` does.
pub struct Client {
    root: String,
    rest: Octocrab,
    graphql: Octocrab,
    graphql_url: String,
    tokenless: reqwest::Client,
    token: String,
    runtime: tokio::runtime::Runtime,
}

impl Client {
    /// Connects as the runner's variables say, which covers GitHub Enterprise Server.
    pub fn from_environment(repository: &str) -> Result<Self> {
        let token = variable("GITHUB_TOKEN")?.trim().to_owned();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "GITHUB_TOKEN is blank or holds characters that no token has"
        );
        let api_url = variable("GITHUB_API_URL")?;
        let graphql_url = variable("GITHUB_GRAPHQL_URL").unwrap_or_else(|_| {
            format!(
                "{}/graphql",
                api_url.trim_end_matches('/').trim_end_matches("/v3")
            )
        });
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let _inside = runtime.enter();
        let api = http_client(reqwest::redirect::Policy::none())?;
        let octocrab = |url: &str| -> Result<Octocrab> {
            let builder = Octocrab::builder().personal_token(token.clone());
            let builder = builder
                .base_uri(url)
                .map_err(|_| anyhow!("{url} is not a URL"))?;
            Ok(builder.build_with_reqwest(api.clone())?)
        };
        Ok(Self {
            root: format!("/repos/{repository}"),
            rest: octocrab(&api_url)?,
            graphql: octocrab(&graphql_url)?,
            graphql_url,
            tokenless: http_client(reqwest::redirect::Policy::limited(5))?,
            token,
            runtime,
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    fn request<'a>(&self, method: Method, path: &str, body: Option<&'a Value>) -> Request<'a> {
        Request::new(Host::Rest, method, format!("{}/{path}", self.root), body)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(&self.request(Method::GET, path, None))?.json()
    }

    /// A file's bytes, which the JSON form leaves out above 1 MB.
    pub fn get_raw(&self, path: &str) -> Result<Vec<u8>> {
        let mut request = self.request(Method::GET, path, None);
        request.accept = "application/vnd.github.raw+json";
        Ok(self.send(&request)?.body)
    }

    /// Every page of a list, which some replies wrap in a `field`.
    pub fn list<T: DeserializeOwned>(&self, path: &str, field: Option<&str>) -> Result<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        // Counting pages, instead of following `Link`, keeps the token on this host.
        for page in 1..=MOST_PAGES {
            let path = format!("{path}{joint}per_page=100&page={page}");
            let request = self.request(Method::GET, &path, None);
            let reply = self.send(&request)?;
            let mut value: Value = reply.json()?;
            if let Some(field) = field {
                value = value.get_mut(field).map(Value::take).unwrap_or_default();
            }
            items.extend(serde_json::from_value::<Vec<T>>(value).context(request.target)?);
            if !reply.header(header::LINK).contains(r#"rel="next""#) {
                return Ok(items);
            }
        }
        bail!("{}/{path} has more than {MOST_PAGES} pages", self.root)
    }

    pub fn patch(&self, path: &str, body: &Value) -> Result<()> {
        self.send(&self.request(Method::PATCH, path, Some(body)))
            .map(drop)
    }

    /// Creates something once: after a lost reply, `exists` says whether it arrived.
    pub fn post(&self, path: &str, body: &Value, exists: impl Fn() -> Result<bool>) -> Result<()> {
        let mut attempt = 0;
        loop {
            let error = match self.send(&self.request(Method::POST, path, Some(body))) {
                Ok(_) => return Ok(()),
                Err(error) if Refusal::of(&error).is_some() => return Err(error),
                Err(error) => error,
            };
            pause(&format!("{error:#}"), retry::backoff(attempt));
            if exists()? {
                return Ok(());
            }
            attempt += 1;
            if attempt == retry::ATTEMPTS {
                return Err(error);
            }
        }
    }

    /// Runs a query, or a mutation that is safe to repeat, and returns its `data`.
    pub fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        let body = json!({"query": query, "variables": variables});
        let url = self.graphql_url.clone();
        let reply = self.send(&Request::new(Host::Graphql, Method::POST, url, Some(&body)))?;
        let value: Value = reply.json()?;
        if let Some(message) = value["errors"][0]["message"].as_str() {
            bail!(Refusal {
                status: reply.status,
                message: message.to_owned()
            });
        }
        Ok(value["data"].clone())
    }

    /// Fetches what `path` redirects to, up to `limit` bytes.
    pub fn download(&self, path: &str, limit: usize) -> Result<Vec<u8>> {
        let mut request = self.request(Method::GET, path, None);
        request.limit = limit;
        let reply = self.send(&request)?;
        if !reply.status.is_redirection() {
            return Ok(reply.body);
        }
        request.host = Host::Storage;
        request.target = reply.header(header::LOCATION).to_owned();
        Ok(self.send(&request)?.body)
    }

    fn send(&self, request: &Request) -> Result<Reply> {
        self.send_with_retries(request)
            .with_context(|| request.label())
    }

    fn send_with_retries(&self, request: &Request) -> Result<Reply> {
        let mut attempt = 0;
        loop {
            let backoff = request.is_repeatable().then(|| retry::backoff(attempt));
            let (error, wait) = match self.runtime.block_on(self.exchange(request)) {
                Err(error) if Refusal::of(&error).is_some() => (error, None),
                Err(error) => (error, backoff),
                Ok(reply) if reply.status.is_server_error() => {
                    (anyhow!("GitHub answered {}", reply.status), backoff)
                }
                Ok(reply) => match rate_limit(&reply, attempt) {
                    Some(wait) => (rate_limited(wait), Some(wait)),
                    None if reply.status.is_client_error() => bail!(reply.refusal()),
                    None => return Ok(reply),
                },
            };
            attempt += 1;
            match wait.filter(|&wait| attempt < retry::ATTEMPTS && wait <= retry::LONGEST_WAIT) {
                Some(wait) => pause(&format!("{}: {error:#}", request.label()), wait),
                None => return Err(error.context("giving up; run this job again later")),
            }
        }
    }

    async fn exchange(&self, request: &Request<'_>) -> Result<Reply> {
        let octocrab = match request.host {
            Host::Rest => &self.rest,
            Host::Graphql => &self.graphql,
            Host::Storage => {
                let response = self.tokenless.get(&request.target).send().await;
                let response = response.map_err(reqwest::Error::without_url)?;
                return read(http::Response::from(response), request.limit).await;
            }
        };
        let builder = http::Request::builder()
            .method(request.method.clone())
            .uri(&request.target)
            .header(header::ACCEPT, request.accept);
        let response = octocrab
            .execute(octocrab.build_request(builder, request.body)?)
            .await;
        read(response.map_err(|error| cause(&error))?, request.limit).await
    }
}

/// Proxies come from `HTTPS_PROXY` and `NO_PROXY`, and certificates from the system.
fn http_client(redirects: reqwest::redirect::Policy) -> Result<reqwest::Client> {
    // This fails only when a provider is in place already.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far quicker to build than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let seconds = variable("REGGUARD_GITHUB_TIMEOUT").map_or(Ok(30), |text| text.parse());
    let timeout = Duration::from_secs(seconds.context("REGGUARD_GITHUB_TIMEOUT is in seconds")?);
    reqwest::Client::builder()
        .user_agent(concat!("regguard/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .connect_timeout(timeout)
        .read_timeout(timeout)
        .timeout(timeout.saturating_mul(10))
        .build()
        .context("cannot set up HTTPS; are the system's CA certificates installed?")
}

fn rate_limit(reply: &Reply, attempt: u32) -> Option<Duration> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    retry::rate_limit(reply.status, &reply.headers, &reply.body, attempt, now)
}

fn rate_limited(wait: Duration) -> anyhow::Error {
    anyhow!(Refusal {
        status: StatusCode::TOO_MANY_REQUESTS,
        message: format!("its rate limit holds for another {} s", wait.as_secs()),
    })
}

fn pause(reason: &str, wait: Duration) {
    console::note(format_args!("{reason}; waiting {} s", wait.as_secs()));
    std::thread::sleep(wait);
}
