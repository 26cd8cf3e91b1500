//! Turns text into the terms of the text index, and a query into the terms to look up.
//!
//! A text is cleaned and its words folded (`normalize`), split into words, identifiers, emoji and
//! runs of unspaced script (`scan`, `ngrams`), and stemmed (`stem`). Stored terms outlive a
//! release: a change to any step means that existing memories must be indexed again.
//!
//! A term has 1 to 64 bytes, none of them a control character.

mod language;
mod ngrams;
mod normalize;
mod passages;
mod scan;
mod stem;
mod stop_words;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};

pub use language::Language;
pub use passages::{is_long, passages, passages_of_document};
use scan::{Role, Side, Token};

/// The most bytes in a term.
pub const MAX_TERM_BYTES: usize = 64;
/// The most terms taken from a query.
pub const MAX_QUERY_TERMS: usize = 64;

/// What the index holds for one text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// Each distinct term and how often it occurs, sorted by the term's bytes.
    pub counts: Vec<(String, u16)>,
    /// The text's length for BM25: its indexed words, not counting other spellings of them.
    pub length: u32,
}

/// The terms under which `text` is indexed.
pub fn terms(text: &str, language: Language) -> Terms {
    let mut counts = BTreeMap::<String, u16>::new();
    let mut length = 0u32;
    for token in tokens(text, language, Side::Document) {
        length = length.saturating_add(u32::from(token.role != Role::Variant));
        let count = counts.entry(shorten(token.term)).or_default();
        *count = count.saturating_add(1);
    }
    Terms {
        counts: counts.into_iter().collect(),
        length,
    }
}

/// The first [`MAX_QUERY_TERMS`] distinct terms of a query, in order of appearance.
/// No character is syntax.
pub fn query_terms(text: &str, language: Language) -> Vec<String> {
    let mut terms = Vec::new();
    for token in tokens(text, language, Side::Query) {
        let term = shorten(token.term);
        if !terms.contains(&term) {
            terms.push(term);
        }
        if terms.len() == MAX_QUERY_TERMS {
            break;
        }
    }
    terms
}

/// Whether a text has words that only a sentence would: "what is her job", but not "job title".
pub fn has_stop_words(text: &str, language: Language) -> bool {
    let tokens = scan::scan(&normalize::clean(text), language, Side::Query);
    tokens.iter().any(|token| token.role == Role::Stop)
}

/// The text's tokens without its stop words, unless it has nothing else.
fn tokens(text: &str, language: Language, side: Side) -> Vec<Token> {
    let mut tokens = scan::scan(&normalize::clean(text), language, side);
    if tokens.iter().any(|token| token.role == Role::Word) {
        tokens.retain(|token| token.role != Role::Stop);
    }
    tokens
}

/// Replaces the tail of an over-long term with a digest, so that it still matches only itself.
fn shorten(term: String) -> String {
    if term.len() <= MAX_TERM_BYTES {
        return term;
    }
    let tail = hex::encode(&digest(&SHA256, term.as_bytes()).as_ref()[..8]);
    let head = &term[..term.floor_char_boundary(MAX_TERM_BYTES - tail.len() - 1)];
    format!("{head}~{tail}")
}
