//! A client of the API, and what is done through it.

pub mod audit;
pub mod export;
pub mod import;

use crate::networks::is_loopback;
use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use uuid::Uuid;

/// With the pauses doubling, these span about 8 seconds, or more if the gateway asks for it.
const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Past the gateway's own deadline, so that its answer is heard.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A request that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    /// The gateway's error code, if it was the gateway that answered.
    pub code: Option<String>,
    /// The item of the batch at fault.
    pub item: Option<usize>,
    /// Whether the attempt may have taken effect all the same.
    in_doubt: bool,
    is_transient: bool,
    retry_after: Option<Duration>,
}

impl Failure {
    /// A failure that says nothing about whether the request took effect.
    fn unanswered(message: String) -> Self {
        Self {
            message,
            code: None,
            item: None,
            in_doubt: true,
            is_transient: true,
            retry_after: None,
        }
    }

    /// Whether the gateway answered with this code.
    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

#[derive(Deserialize)]
struct Answer<T> {
    data: Option<T>,
    #[serde(default)]
    errors: Vec<Reported>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: Option<T>,
}

#[derive(Deserialize)]
struct Reported {
    message: String,
    #[serde(default)]
    extensions: Extensions,
}

#[derive(Default, Deserialize)]
struct Extensions {
    code: Option<String>,
    item: Option<usize>,
}

#[derive(Serialize)]
struct Request<'a, V> {
    query: &'a str,
    variables: V,
}

#[derive(Deserialize)]
struct Identified {
    id: Uuid,
}

/// A gateway that has accepted the credential.
pub struct Client {
    http: reqwest::Client,
    url: Url,
    patience: Duration,
}

impl Client {
    /// The same, for a request that may take minutes.
    pub fn patient(&self) -> Self {
        Self {
            http: self.http.clone(),
            url: self.url.clone(),
            patience: 6 * TIMEOUT,
        }
    }

    /// Checks the credential, so that it does not fail halfway through a job.
    pub async fn check(&self) -> Result<(), Failure> {
        let probe = br#"{"query":"{ result: viewer { scopes } }"}"#;
        match self.attempt::<serde::de::IgnoredAny>(probe).await {
            // The gateway is there but busy, and later requests are retried.
            Err(failure)
                if failure.is_transient && (failure.code.is_some() || failure.in_doubt) =>
            {
                Ok(())
            }
            answer => answer.map(drop),
        }
    }

    pub fn new(url: &str, key: &str, http: reqwest::ClientBuilder) -> anyhow::Result<Self> {
        let parsed = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url =
            parsed.context("--url: must be a URL that starts with http:// or https://")?;
        if !url.username().is_empty() || url.password().is_some() {
            bail!("--url: must not hold a user or a password; the credential goes in --key");
        }
        let base = url.path().trim_end_matches('/');
        let path = format!("{}/graphql", base.strip_suffix("/graphql").unwrap_or(base));
        url.set_path(&path);

        let bearer = HeaderValue::from_str(&format!("Bearer {}", key.trim()));
        let mut bearer = bearer.context("--key: holds characters that no key has")?;
        bearer.set_sensitive(true);
        let headers = [
            (AUTHORIZATION, bearer),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ];
        let mut http = http
            .default_headers(HeaderMap::from_iter(headers))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        // A proxy named in the environment cannot reach this machine's loopback, and would see the key.
        if url.host_str().is_some_and(is_loopback) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            url,
            patience: TIMEOUT,
        })
    }

    /// Runs an operation whose one root field has the alias `result`. It must be safe to repeat.
    pub async fn call<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: impl Serialize,
    ) -> Result<Option<T>, Failure> {
        self.call_noting_doubt(query, variables).await.0
    }

    /// As [`Self::call`], and whether an attempt that failed may have taken effect all the same.
    pub async fn call_noting_doubt<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: impl Serialize,
    ) -> (Result<Option<T>, Failure>, bool) {
        let (data, in_doubt) = self.send::<Data<T>>(query, variables).await;
        (data.map(|data| data.result), in_doubt)
    }

    /// The data of a query with any root fields.
    pub async fn call_for_all(
        &self,
        query: &str,
        variables: impl Serialize,
    ) -> Result<serde_json::Value, Failure> {
        self.send(query, variables).await.0
    }

    async fn send<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: impl Serialize,
    ) -> (Result<T, Failure>, bool) {
        let body =
            serde_json::to_vec(&Request { query, variables }).expect("variables are plain JSON");
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_times(RETRIES);
        let mut in_doubt = false;
        let outcome = (|| self.attempt(&body))
            .retry(backoff)
            .when(|failure| {
                in_doubt |= failure.in_doubt;
                failure.is_transient
            })
            .adjust(|failure, backoff| {
                backoff.map(|pause| failure.retry_after.unwrap_or(pause).min(LONGEST_PAUSE))
            })
            .await;
        (outcome, in_doubt)
    }

    async fn attempt<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Failure> {
        let origin = self.url.origin().ascii_serialization();
        let lost = |error: reqwest::Error| {
            let in_doubt = !error.is_connect();
            let cause = anyhow::Error::new(error.without_url());
            Failure {
                in_doubt,
                ..Failure::unanswered(format!("no answer from {origin}: {}", cause.root_cause()))
            }
        };
        let response = self
            .http
            .post(self.url.clone())
            .timeout(self.patience)
            .body(body.to_vec())
            .send()
            .await
            .map_err(lost)?;
        let status = response.status();
        let retry_after = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = retry_after.map(Duration::from_secs);
        let answer = serde_json::from_slice::<Answer<T>>(&response.bytes().await.map_err(lost)?);
        let (data, error) = answer.map_or((None, None), |answer| {
            (answer.data, answer.errors.into_iter().next())
        });
        match (data, error) {
            (
                _,
                Some(Reported {
                    message,
                    extensions: Extensions { code, item },
                }),
            ) => {
                let name = code.as_deref().unwrap_or_default();
                // A deadline or a lost database can strike while the commit is on its way.
                let in_doubt = matches!(name, "UNAVAILABLE" | "INTERNAL")
                    || (name == "LIMIT_EXCEEDED" && item.is_none());
                let is_transient = matches!(name, "UNAVAILABLE" | "RATE_LIMITED");
                Err(Failure {
                    message,
                    code,
                    item,
                    in_doubt,
                    is_transient,
                    retry_after,
                })
            }
            (Some(data), None) => Ok(data),
            (None, None) => Err(Failure {
                in_doubt: status.is_server_error() || status.is_success(),
                is_transient: matches!(status.as_u16(), 429 | 502..=504),
                retry_after,
                ..Failure::unanswered(format!(
                    "{origin}{} answered {status}, and not as memward does",
                    self.url.path()
                ))
            }),
        }
    }

    /// The id of the agent with this name, if the credential can reach one.
    pub async fn find_agent(&self, name: &str) -> Result<Option<Uuid>, Failure> {
        let query = "query($name: String!) { result: agent(name: $name) { id } }";
        Ok(self
            .call::<Identified>(query, json!({ "name": name }))
            .await?
            .map(|agent| agent.id))
    }

    /// Creates the agent, unless somebody has just done so.
    pub async fn create_agent(&self, name: &str) -> anyhow::Result<Uuid> {
        let query =
            "mutation($name: String!) { result: createAgent(input: { name: $name }) { id } }";
        let created = match self
            .call::<Identified>(query, json!({ "name": name }))
            .await
        {
            Err(failure) if failure.is("CONFLICT") => self.find_agent(name).await,
            created => created.map(|agent| agent.map(|agent| agent.id)),
        };
        let failed = || format!("there is no agent named {name:?}, and it could not be created");
        created.with_context(failed)?.with_context(failed)
    }
}
