//! One request to the service, and the checks on its answer.
//!
//! No error here quotes the URL or the response: either could hold a key or a memory's text.

use anyhow::{Context, ensure};
use reqwest::{
    Client, Response,
    header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect,
};
use serde::{Deserialize, Serialize};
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
}

#[derive(Serialize)]
struct Question<'a> {
    model: &'a str,
    input: &'a [&'a str],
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
            let mut bearer = HeaderValue::try_from(format!("Bearer {key}"))
                .context("the embedder's API key holds a character that cannot go in a header")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let client = Client::builder()
            .user_agent(concat!("memward/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // Text goes only where the operator said.
            .redirect(redirect::Policy::none())
            .timeout(settings.timeout)
            .build()
            .context("cannot set up the embedder's HTTP client")?;
        Ok(Self {
            client,
            url,
            model: settings.model.clone(),
            dimension: settings.dimension,
        })
    }

    /// Makes one attempt to embed `texts`.
    pub(super) async fn request(&self, texts: &[&str]) -> Result<Vec<Embedding>, Failure> {
        let question = Question {
            model: &self.model,
            input: texts,
            // This family is trained to be shortened. Other models refuse the field, or are cut
            // to size at a silent cost in quality.
            dimensions: (self.model.contains("text-embedding-3")).then_some(self.dimension),
        };
        let request = self.client.post(self.url.clone()).json(&question);
        let mut response = request.send().await.map_err(transport_failure)?;
        if !response.status().is_success() {
            return Err(refusal(&response));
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
        self.vectors(&body, texts.len()).map_err(Failure::Lasting)
    }

    fn vectors(&self, body: &[u8], count: usize) -> Result<Vec<Embedding>, EmbedError> {
        let Answer { mut data } = serde_json::from_slice(body)
            .map_err(|_| unavailable("sent something other than a list of embeddings"))?;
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

fn refusal(response: &Response) -> Failure {
    let status = response.status();
    let advice = match status.as_u16() {
        300..=399 => ": redirects are not followed, so check its URL",
        401 | 403 => ": check its API key",
        404 => ": check its URL and model name",
        _ => "",
    };
    let error = unavailable(format!("answered HTTP {}{advice}", status.as_u16()));
    if matches!(status.as_u16(), 408 | 429 | 500 | 502..) {
        let header = response.headers().get(RETRY_AFTER);
        let wait =
            header.and_then(|value| retry::retry_after(value.to_str().ok()?, chrono::Utc::now()));
        Failure::Passing(error, wait)
    } else {
        Failure::Lasting(error)
    }
}
