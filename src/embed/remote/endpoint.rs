//! One request to the service, and the checks on its answer.
//!
//! No error here quotes the URL or the response: either could hold a key or a memory's text.

use crate::networks::is_loopback;
use anyhow::{Context, ensure};
use reqwest::header::HeaderName;
use reqwest::{
    Client, Response,
    header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect,
};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use url::Url;

use super::{
    RemoteSettings,
    retry::{self, Failure},
    unavailable,
};
use crate::embed::{EmbedError, Embedding};

/// Room for one number in indented JSON.
const BYTES_A_NUMBER: usize = 48;
/// A response may be as large as this dimension needs, so that a wrong setting is reported as that.
const LARGE_DIMENSION: usize = 4096;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    model: String,
    dimension: usize,
    /// Whether the model's own vectors are longer. Models of one size refuse to be asked for it.
    is_shortened: AtomicBool,
}

#[derive(Serialize)]
struct Question<'a> {
    model: &'a str,
    input: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    dimensions: Option<usize>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Servers built on protocol buffers leave out a zero.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    pub(super) fn new(settings: &RemoteSettings) -> anyhow::Result<Self> {
        let mut url = settings.url.clone();
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the embedder's URL must start with http:// or https://"
        );
        ensure!(
            !settings.model.trim().is_empty(),
            "the embedder's model name is empty"
        );
        ensure!(
            settings.dimension > 0,
            "the embedder's dimension must be at least 1"
        );
        ensure!(
            !settings.timeout.is_zero(),
            "the embedder's timeout must be more than zero"
        );
        let base = settings.url.path().trim_end_matches('/');
        url.set_path(&format!(
            "{}/embeddings",
            base.strip_suffix("/embeddings").unwrap_or(base)
        ));

        let mut headers = HeaderMap::new();
        if let Some(key) = settings.api_key.as_deref().map(str::trim)
            && !key.is_empty()
        {
            let (name, value) = match &settings.dialect.key_header {
                Some(name) => (
                    HeaderName::try_from(name)
                        .context("the embedder's key header is not a header's name")?,
                    key.to_owned(),
                ),
                // Azure takes a key in its own header, and one of its sign-in tokens, a JWT, as a bearer's.
                None if is_azure(&url) && !key.starts_with("eyJ") => {
                    (HeaderName::from_static("api-key"), key.to_owned())
                }
                None => (AUTHORIZATION, format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value)
                .context("the embedder's API key holds a character that cannot go in a header")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let mut client = Client::builder()
            .user_agent(concat!("memward/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // Text goes only where the operator said.
            .redirect(redirect::Policy::none())
            .timeout(settings.timeout);
        // A proxy named in the environment would see the text and the key.
        if url.host_str().is_some_and(is_loopback) {
            client = client.no_proxy();
        }
        let client = client
            .build()
            .context("cannot set up the embedder's HTTP client")?;
        Ok(Self {
            client,
            url,
            model: settings.model.clone(),
            dimension: settings.dimension,
            is_shortened: settings.model.contains("text-embedding-3").into(),
        })
    }

    /// Makes one attempt to embed `texts`.
    pub(super) async fn request(&self, texts: &[String]) -> Result<Vec<Embedding>, Failure> {
        let is_shortened = self.is_shortened.load(Relaxed);
        let mut data = self.ask(texts, is_shortened).await?;
        if !is_shortened
            && data
                .iter()
                .any(|item| item.embedding.len() > self.dimension)
        {
            data = self.ask(texts, true).await?;
            self.is_shortened.store(true, Relaxed);
        }
        self.vectors(data, texts.len()).map_err(Failure::Lasting)
    }

    async fn ask(&self, texts: &[String], is_shortened: bool) -> Result<Vec<Item>, Failure> {
        let question = Question {
            model: &self.model,
            input: texts,
            dimensions: is_shortened.then_some(self.dimension),
        };
        let request = self.client.post(self.url.clone()).json(&question);
        let mut response = request.send().await.map_err(transport_failure)?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }

        let limit =
            (self.dimension.max(LARGE_DIMENSION)).saturating_mul(BYTES_A_NUMBER * texts.len());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_failure)? {
            if body.len() + chunk.len() > limit {
                return Err(Failure::Lasting(unavailable("sent too large a response")));
            }
            body.extend_from_slice(&chunk);
        }
        let answer = serde_json::from_slice(&body).map(|Answer { data }| data);
        answer.map_err(|_| {
            Failure::Lasting(unavailable(
                "sent something other than a list of embeddings",
            ))
        })
    }

    fn vectors(&self, mut data: Vec<Item>, count: usize) -> Result<Vec<Embedding>, EmbedError> {
        if data.len() != count {
            return Err(unavailable(format!(
                "sent {} vectors for {count} texts",
                data.len()
            )));
        }
        data.sort_by_key(|item| item.index);
        if !data.iter().map(|item| item.index).eq(0..count) {
            return Err(unavailable(
                "sent vectors whose indexes repeat or are out of range",
            ));
        }
        data.into_iter()
            .map(|item| Embedding::new(item.embedding, self.dimension))
            .collect::<Result<_, _>>()
            .map_err(|cause| unavailable(format!("sent an unusable vector: {cause}")))
    }
}

fn transport_failure(error: reqwest::Error) -> Failure {
    let what = if error.is_timeout() {
        "did not answer in time"
    } else if error.is_connect() {
        "cannot be reached"
    } else {
        "broke off the connection"
    };
    let cause = anyhow::Error::new(error.without_url());
    tracing::warn!("the embedding service {what}: {cause:#}");
    Failure::Passing(unavailable(what), None)
}

fn is_azure(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    [".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"]
        .iter()
        .any(|domain| host.ends_with(domain))
        || url.query_pairs().any(|(name, _)| name == "api-version")
}

async fn refusal(mut response: Response) -> Failure {
    let status = response.status().as_u16();
    let answered = format!("the embedding service answered HTTP {status}");
    let advice = match status {
        400 | 413 | 422 => return Failure::Rejected(answered),
        500 if blames_the_length(&mut response).await => return Failure::Rejected(answered),
        408 | 429 | 500 | 502.. => {
            let header = response.headers().get(RETRY_AFTER);
            let wait = header
                .and_then(|value| retry::retry_after(value.to_str().ok()?, chrono::Utc::now()));
            return Failure::Passing(EmbedError::Unavailable(answered), wait);
        }
        300..=399 => "redirects are not followed, so check its URL",
        401..=403 => "check its API key",
        _ => "check its URL and model name",
    };
    Failure::Lasting(EmbedError::Misconfigured(format!("{answered}: {advice}")))
}

/// llama.cpp and Ollama report a text that is too long as their own failure.
async fn blames_the_length(response: &mut Response) -> bool {
    let start = response.chunk().await.ok().flatten().unwrap_or_default();
    let start = String::from_utf8_lossy(&start);
    ["too large", "too long", "context length", "context size"]
        .iter()
        .any(|words| start.contains(words))
}
