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
/// Tokens a word, in a text that the model reads well and in one that it cannot read.
const READABLE: f32 = 1.3;
const UNREADABLE: f32 = 1.9;
/// How many words that is judged by.
const FLUENCY_WORDS: usize = 24;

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

    /// The model knows most English words whole, and has to spell out those of other languages.
    /// Names and codes are spelt out in any language, so they do not count.
    pub(super) fn fluency(&self, text: &str) -> f32 {
        let words = text
            .split_whitespace()
            .take(FLUENCY_WORDS)
            .map(|word| word.trim_end_matches(['.', ',', '?', '!', ':', ';']));
        let is_plain = |word: &&str| {
            word.starts_with(|first: char| first.is_alphabetic() && !first.is_uppercase())
                && !word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_punctuation())
        };
        let words = Vec::from_iter(words.filter(is_plain));
        // The two tokens that frame any text stand for two words read whole, so one rare word says little.
        let tokens = self
            .leading_tokens(&words.join(" "))
            .map_or(0, |ids| ids.len());
        ((UNREADABLE - tokens as f32 / (words.len() + 2) as f32) / (UNREADABLE - READABLE))
            .clamp(0.1, 1.0)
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
