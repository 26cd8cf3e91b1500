//! One text in, one vector out, as sentence-transformers computes it.

use std::{path::Path, sync::Arc};

use anyhow::anyhow;
use rten::{ModelOptions, NodeId, RunOptions, ThreadPool, ValueView};
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};

use crate::embed::{Embedder, Embedding};

/// Where sentence-transformers cuts a text for this model. `tokenizer.json` says 128.
const MAX_TOKENS: usize = 256;
/// About how much of a long text to try first. In prose, it holds well over [`MAX_TOKENS`].
const HEAD_BYTES: usize = 2048;

pub(super) struct Model {
    tokenizer: Tokenizer,
    encoding: EncodeOptions,
    network: rten::Model,
    inputs: [NodeId; 3],
    output: NodeId,
}

impl Model {
    pub(super) fn load(weights: &Path, tokenizer: &Path) -> anyhow::Result<Self> {
        let network = ModelOptions::with_all_ops()
            .prepack_weights(true)
            .load_file(weights)?;
        Ok(Self {
            tokenizer: tokenizers::from_file(tokenizer).map_err(|error| anyhow!(error))?,
            encoding: EncodeOptions::default()
                .without_padding()
                .with_truncation(TruncationParams::new(MAX_TOKENS)),
            inputs: [
                network.node_id("input_ids")?,
                network.node_id("attention_mask")?,
                network.node_id("token_type_ids")?,
            ],
            output: network.node_id("last_hidden_state")?,
            network,
        })
    }

    /// Each text runs alone and unpadded, so its vector depends on nothing else.
    pub(super) fn embed(&self, text: &str, pool: &Arc<ThreadPool>) -> anyhow::Result<Embedding> {
        let ids = self.leading_tokens(text)?;
        let (mask, types) = (vec![1; ids.len()], vec![0; ids.len()]);
        let mut inputs = Vec::with_capacity(self.inputs.len());
        for (node, values) in self.inputs.into_iter().zip([&ids, &mask, &types]) {
            inputs.push((node, ValueView::from_shape([1, ids.len()], values)?.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(pool.clone()));
        let [states] = self.network.run_n(inputs, [self.output], Some(options))?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;

        // Mean pooling: once scaled to unit length, the sum is the mean.
        let mut sum = vec![0.0; width];
        for state in states.chunks_exact(width) {
            for (total, value) in sum.iter_mut().zip(state) {
                *total += value;
            }
        }
        Ok(Embedding::new(sum, Embedder::BUILTIN_DIMENSION)?)
    }

    /// No token spans a space, so a head that ends at one starts with the whole text's tokens.
    fn leading_tokens(&self, text: &str) -> anyhow::Result<Vec<i32>> {
        if let Some(gap) = text.bytes().skip(HEAD_BYTES).position(|byte| byte == b' ') {
            let ids = self.tokens(&text[..HEAD_BYTES + gap])?;
            if ids.len() == MAX_TOKENS {
                return Ok(ids);
            }
        }
        self.tokens(text)
    }

    fn tokens(&self, text: &str) -> anyhow::Result<Vec<i32>> {
        // The tokenizer's own message could quote the text.
        let encodings = (self.tokenizer.encode(text, &self.encoding).wait())
            .map_err(|_| anyhow!("the tokenizer refused a text"))?;
        let ids = encodings.iter().flat_map(|encoding| encoding.ids());
        Ok(ids.map(|id| id.cast_signed()).collect())
    }
}
