//! The built-in embedder: all-MiniLM-L6-v2, run in this process.

mod download;
mod model;
mod queue;
#[cfg(test)]
mod tests;
mod workers;

use std::{num::NonZero, path::Path, sync::Arc, thread};

use anyhow::Context;

use download::{Hub, PinnedFile};
use model::Model;
/// The loaded model, and the threads that run it.
pub(super) struct Builtin {
    model: Arc<Model>,
    pub workers: workers::Workers,
}

impl Builtin {
    pub fn fluency(&self, text: &str) -> f32 {
        self.model.fluency(text)
    }
}

/// The model's repository and revision on the hub.
const SOURCE: &str = "Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9";

const WEIGHTS: PinnedFile = PinnedFile {
    name: "model.onnx",
    hub_path: "onnx/model.onnx",
    size: 90_387_606,
    sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
};

const TOKENIZER: PinnedFile = PinnedFile {
    name: "tokenizer.json",
    hub_path: "tokenizer.json",
    size: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};

/// Fetches what `dir` lacks, loads the model and starts a worker for each core.
pub(super) async fn start(dir: &Path) -> anyhow::Result<Builtin> {
    let hub = Hub::from_env(SOURCE);
    let tokenizer = hub.ensure(&TOKENIZER, dir).await?;
    let weights = hub.ensure(&WEIGHTS, dir).await?;
    let model =
        tokio::task::spawn_blocking(move || Model::load(&weights, &tokenizer).map(Arc::new))
            .await?
            .with_context(|| format!("cannot load the embedding model in {}", dir.display()))?;
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let (model, shared) = (model.clone(), model);
    let workers =
        workers::Workers::start(cores, Arc::new(move |text, pool| shared.embed(text, pool)))
            .context("cannot start the embedder's threads")?;
    Ok(Builtin { model, workers })
}
