//! Cuts a long text into parts, so that all of it has a vector.

use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};

/// A passage ends at the largest break that gives it this many bytes. The built-in model reads
/// about 1,000 bytes of English, but the vector of that much says little of any one sentence.
const BYTES: std::ops::RangeInclusive<usize> = 300..=600;

/// In scripts where a character is a token, it also takes several bytes.
struct Bytes;

impl ChunkSizer for Bytes {
    fn size(&self, chunk: &str) -> usize {
        chunk.len()
    }
}

/// Whether a text is more than one passage.
pub fn is_long(text: &str) -> bool {
    text.trim().len() > *BYTES.end()
}

/// The text's passages, in order. A short text is its own only passage.
pub fn passages(text: &str) -> Vec<&str> {
    if !is_long(text) {
        return vec![text];
    }
    let splitter = TextSplitter::new(ChunkConfig::new(BYTES).with_sizer(Bytes));
    splitter.chunks(text).collect()
}
