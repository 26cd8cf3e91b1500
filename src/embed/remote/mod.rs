//! An embedder behind an OpenAI-compatible `/embeddings` endpoint.

mod endpoint;
mod gate;
mod retry;
#[cfg(test)]
mod tests;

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
    ) -> Result<Vec<Embedding>, EmbedError> {
        let gate = match lane {
            Lane::Query => &self.queries,
            Lane::Single => &self.singles,
            Lane::Bulk => &self.bulk,
        };
        let ticket = &gate.admit(tenant, texts.len())?;
        let send = |(position, batch): (usize, Vec<_>)| async move {
            let _slot = tokio::time::timeout(self.patience, ticket.slot())
                .await
                .map_err(|_| unavailable("is not keeping up"))?;
            let vectors = retry::retrying(|| self.endpoint.request(&batch)).await?;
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
