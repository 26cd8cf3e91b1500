//! An embedder behind an OpenAI-compatible `/embeddings` endpoint.

mod endpoint;
mod gate;
mod retry;
#[cfg(test)]
mod tests;

use self::retry::Failure;
use std::{fmt, time::Duration};

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use url::Url;
use uuid::Uuid;

use super::{EmbedError, Embedding, Lane};
use endpoint::Endpoint;
use gate::Gate;

/// A token is at least a byte, so this much always fits the usual limit of 8,191 tokens.
const MAX_TEXT_BYTES: usize = 8000;
/// Self-hosted servers often refuse larger batches.
const MAX_BATCH_TEXTS: usize = 32;
const MAX_BATCH_BYTES: usize = 64 * 1024;
/// No model is too small for a text of this size, so its refusal has another cause.
const SHORT_BYTES: usize = 128;

/// Where a remote embedder is, and what to expect of it.
#[derive(Clone)]
pub struct RemoteSettings {
    /// The API's base, such as `http://host/v1`, with or without `/embeddings`.
    pub url: Url,
    /// The model to ask for.
    pub model: String,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// The size of the model's vectors.
    pub dimension: usize,
    /// The time allowed for each attempt at a request.
    pub timeout: Duration,
    pub dialect: Dialect,
}

/// What some models and services need beyond OpenAI's protocol.
#[derive(Clone, Default)]
pub struct Dialect {
    /// Put before each query.
    pub query_prefix: String,
    /// Put before each stored text.
    pub passage_prefix: String,
    /// The header that carries the key as it is, in place of a bearer token.
    pub key_header: Option<String>,
}

impl Dialect {
    /// The name that a database records. Another passage prefix gives other vectors.
    pub fn model_name(&self, model: &str) -> String {
        match self.passage_prefix.as_str() {
            "" => model.into(),
            prefix => format!("{model} with the passage prefix {prefix:?}"),
        }
    }
}

/// Leaves out the key, and the URL, which may hold one.
impl fmt::Debug for RemoteSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteSettings")
            .field("model", &self.model)
            .field("dimension", &self.dimension)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

pub(super) struct Remote {
    endpoint: Endpoint,
    dialect: Dialect,
    queries: Gate,
    singles: Gate,
    bulk: Gate,
    /// How long a batch may wait to be sent, so that an outage does not build a backlog.
    patience: Duration,
}

impl Remote {
    pub(super) fn new(settings: &RemoteSettings) -> anyhow::Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(settings)?,
            dialect: settings.dialect.clone(),
            queries: Gate::new(Lane::Query, 16),
            singles: Gate::new(Lane::Single, 8),
            bulk: Gate::new(Lane::Bulk, 4),
            patience: settings.timeout.saturating_mul(retry::ATTEMPTS),
        })
    }

    pub(super) async fn embed(
        &self,
        tenant: Uuid,
        lane: Lane,
        texts: &[String],
    ) -> Result<Vec<Option<Embedding>>, EmbedError> {
        let gate = match lane {
            Lane::Query => &self.queries,
            Lane::Single => &self.singles,
            Lane::Bulk => &self.bulk,
        };
        let prefix = if lane == Lane::Query {
            &self.dialect.query_prefix
        } else {
            &self.dialect.passage_prefix
        };
        let ticket = &gate.admit(tenant, texts.len())?;
        let send = |(position, batch): (usize, Vec<_>)| async move {
            let _slot = tokio::time::timeout(self.patience, ticket.slot())
                .await
                .map_err(|_| unavailable("is not keeping up"))?;
            let vectors = self.embed_batch(prefix, batch).await?;
            Ok::<_, EmbedError>((position, vectors))
        };
        // Unordered, so that the first failure ends the call and cancels the other batches.
        let requests: FuturesUnordered<_> =
            batches(texts).into_iter().enumerate().map(send).collect();
        let mut answers: Vec<_> = requests.boxed().try_collect().await?;
        answers.sort_by_key(|(position, _)| *position);
        Ok(answers
            .into_iter()
            .flat_map(|(_, vectors)| vectors)
            .collect())
    }

    async fn request(&self, prefix: &str, texts: &[&str]) -> Result<Vec<Embedding>, Failure> {
        let texts = Vec::from_iter(texts.iter().map(|text| format!("{prefix}{text}")));
        retry::retrying(|| self.endpoint.request(&texts)).await
    }

    /// Servers word their refusal of a long text in many ways, and name no text. So a refused batch
    /// is split, and a refused text shortened, once a word has shown that the request itself is fine.
    async fn embed_batch(
        &self,
        prefix: &str,
        batch: Vec<&str>,
    ) -> Result<Vec<Option<Embedding>>, EmbedError> {
        let (mut pending, mut vectors, mut is_sound) = (vec![batch], Vec::new(), false);
        while let Some(mut texts) = pending.pop() {
            match self.request(prefix, &texts).await {
                Ok(answer) => {
                    vectors.extend(answer.into_iter().map(Some));
                    continue;
                }
                Err(Failure::Rejected(_)) if is_sound => {}
                Err(Failure::Rejected(_)) => {
                    is_sound = self.request(prefix, &["memward"]).await.map(|_| true)?
                }
                Err(failure) => return Err(failure.into()),
            }
            match texts[..] {
                [text] if text.len() <= SHORT_BYTES => vectors.push(None),
                [text] => pending.push(vec![&text[..text.floor_char_boundary(text.len() * 2 / 3)]]),
                _ => pending.extend([texts.split_off(texts.len() / 2), texts]),
            }
        }
        Ok(vectors)
    }
}

/// Cuts the texts to size and groups them into requests, in order.
fn batches(texts: &[String]) -> Vec<Vec<&str>> {
    let mut batches: Vec<Vec<&str>> = Vec::new();
    let mut bytes = 0;
    for text in texts {
        let text = match &text[..text.floor_char_boundary(MAX_TEXT_BYTES)] {
            // OpenAI refuses a whole batch for one empty input.
            "" => " ",
            head => head,
        };
        bytes += text.len();
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_BATCH_TEXTS && bytes <= MAX_BATCH_BYTES => {
                batch.push(text)
            }
            _ => {
                batches.push(vec![text]);
                bytes = text.len();
            }
        }
    }
    batches
}

/// `what` completes a sentence about the service.
fn unavailable(what: impl fmt::Display) -> EmbedError {
    EmbedError::Unavailable(format!("the embedding service {what}"))
}
