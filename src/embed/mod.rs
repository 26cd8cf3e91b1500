//! Turns text into vectors, with the built-in model or an OpenAI-compatible endpoint.
//!
//! Both share their capacity between tenants: each has a bounded share of the queue, and
//! neither a search nor a single write waits for a bulk write to finish.

mod builtin;
mod lane;
mod remote;
mod vector;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lane::Lane;
use uuid::Uuid;

use crate::error::{Code, Error};

pub use remote::{Dialect, RemoteSettings};
pub use vector::{BadVector, Embedding};

/// Which model made a vector. Vectors of different models cannot be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelInfo {
    /// The model's name.
    pub name: String,
    /// How many numbers each of its vectors has.
    pub dimension: usize,
}

impl std::fmt::Display for ModelInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({} dimensions)", self.name, self.dimension)
    }
}

/// Why a text got no vector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EmbedError {
    /// This tenant is past its share of the queue.
    #[error("too many of this org's texts are waiting to be embedded")]
    Busy,
    /// The embedder failed. The cause is safe to show: it holds no text, key or response body.
    #[error("{0}")]
    Unavailable(String),
    /// As `Unavailable`, and the service has said how long to wait.
    #[error("{0}")]
    Deferred(String, Duration),
    /// The service turns down every request, and will until a setting is mended.
    #[error("{0}")]
    Misconfigured(String),
    /// The service takes other texts, but not this one, however much it is shortened.
    #[error("the embedding service refuses this text")]
    Refused,
}

/// A handle to an embedding model. Clones share the model and its queue.
#[derive(Clone)]
pub struct Embedder {
    model: Arc<ModelInfo>,
    backend: Arc<Backend>,
}

enum Backend {
    Builtin(builtin::Builtin),
    Remote(Box<remote::Remote>),
}

impl Embedder {
    /// The name of the built-in model.
    pub const BUILTIN_MODEL: &str = "all-MiniLM-L6-v2";
    /// The dimension of the built-in model.
    pub const BUILTIN_DIMENSION: usize = 384;

    /// Loads the built-in model from `model_dir`, first fetching any file that is missing or
    /// damaged. It runs on its own threads, so the handle works in any async runtime.
    pub async fn builtin(model_dir: &Path) -> anyhow::Result<Self> {
        let builtin = builtin::start(model_dir).await?;
        Ok(Self {
            model: Arc::new(ModelInfo {
                name: Self::BUILTIN_MODEL.to_owned(),
                dimension: Self::BUILTIN_DIMENSION,
            }),
            backend: Arc::new(Backend::Builtin(builtin)),
        })
    }

    /// Uses an OpenAI-compatible endpoint. Checks the settings, but sends nothing yet.
    pub fn remote(settings: RemoteSettings) -> anyhow::Result<Self> {
        let remote = remote::Remote::new(&settings)?;
        Ok(Self {
            model: Arc::new(ModelInfo {
                name: settings.dialect.model_name(&settings.model),
                dimension: settings.dimension,
            }),
            backend: Arc::new(Backend::Remote(Box::new(remote))),
        })
    }

    /// The model behind this embedder.
    pub fn model(&self) -> &ModelInfo {
        &self.model
    }

    /// Whether texts leave this process.
    pub fn is_remote(&self) -> bool {
        matches!(*self.backend, Backend::Remote(_))
    }

    /// From 0 to 1: how well the model reads this text's language. Of a remote one that is not known.
    pub fn fluency(&self, text: &str) -> Option<f32> {
        match &*self.backend {
            Backend::Builtin(builtin) => Some(builtin.fluency(text)),
            Backend::Remote(_) => None,
        }
    }

    /// Embeds a search query, ahead of waiting documents.
    pub async fn embed_query(&self, tenant: Uuid, text: &str) -> Result<Embedding, EmbedError> {
        let mut vectors = self.embed(tenant, Lane::Query, vec![text.into()]).await?;
        vectors.pop().flatten().ok_or(EmbedError::Refused)
    }

    /// Embeds texts to be stored, and returns their vectors in the same order.
    /// Dropping the future drops the work that has not begun.
    pub async fn embed_documents(
        &self,
        tenant: Uuid,
        texts: Vec<String>,
    ) -> Result<Vec<Embedding>, EmbedError> {
        let vectors = self.embed_accepted(tenant, texts).await?;
        vectors
            .into_iter()
            .map(|vector| vector.ok_or(EmbedError::Refused))
            .collect()
    }

    /// As [`Self::embed_documents`], with `None` for each text that the service refuses.
    pub async fn embed_accepted(
        &self,
        tenant: Uuid,
        texts: Vec<String>,
    ) -> Result<Vec<Option<Embedding>>, EmbedError> {
        match texts.len() {
            0 => Ok(Vec::new()),
            1 => self.embed(tenant, Lane::Single, texts).await,
            _ => self.embed(tenant, Lane::Bulk, texts).await,
        }
    }

    async fn embed(
        &self,
        tenant: Uuid,
        lane: Lane,
        texts: Vec<String>,
    ) -> Result<Vec<Option<Embedding>>, EmbedError> {
        match &*self.backend {
            Backend::Builtin(builtin) => Ok(builtin
                .workers
                .embed(tenant, lane, texts)
                .await?
                .into_iter()
                .map(Some)
                .collect()),
            Backend::Remote(remote) => remote.embed(tenant, lane, &texts).await,
        }
    }
}

impl From<EmbedError> for Error {
    fn from(error: EmbedError) -> Self {
        match error {
            EmbedError::Busy => Code::RateLimited
                .error("this org has too much text waiting to be embedded; retry shortly"),
            EmbedError::Unavailable(cause) | EmbedError::Deferred(cause, _) => {
                Code::Unavailable.error(cause)
            }
            EmbedError::Misconfigured(cause) => {
                tracing::error!(cause, "the embedder's settings are wrong");
                Code::Internal.error(cause)
            }
            EmbedError::Refused => Code::BadInput.error(error.to_string()),
        }
    }
}
