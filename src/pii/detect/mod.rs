//! Finds and redacts structured personal data and secrets in text.
//!
//! Text is folded to undo disguises, each finder proposes spans by shape, and a checksum or the
//! nearby words confirm them. A finder reads only a bounded distance around a candidate, or moves
//! past all it has read, so time is linear in the text.

mod card;
mod category;
mod context;
mod cookie;
mod cue;
mod email;
mod fold;
mod iban;
mod ip;
mod number;
mod password;
mod phone;
mod scan;
mod secret;
mod sought;
mod ssn;
#[cfg(test)]
mod tests;
mod url;

use std::borrow::Cow;
use std::ops::Range;

pub use category::{Categories, Category};
pub use sought::{ExemptLists, Exemptions, Sought, canonical};

/// Raised whenever the detector catches more, so that rows screened earlier are screened again.
/// A new value comes with a migration that calls `rescan_every_org` with it.
pub const VERSION: i16 = 2;

/// How many times [`redact`] replaces matches before it gives up on keeping the text between them.
const MAX_PASSES: usize = 8;

/// One piece of personal data in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    /// What kind of data it is.
    pub category: Category,
    /// Where it is, in bytes of the original text.
    pub range: Range<usize>,
}

/// What [`detect_pii`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct Detection {
    /// Whether anything matched.
    pub detected: bool,
    /// The categories that matched, once each, most severe first.
    pub categories: Vec<Category>,
    /// The highest severity among them, or 0.
    pub risk_score: f64,
    /// The matches, in order and not overlapping.
    pub matches: Vec<Match>,
}

/// What [`redact_pii`] made of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redaction {
    /// The text, with `[REDACTED-<category>]` in place of every match.
    pub text: String,
    /// The categories that were replaced, once each, most severe first.
    pub categories: Vec<Category>,
}

/// Reports the personal data in `text`. Private addresses do not count.
pub fn detect_pii(text: &str) -> Detection {
    let matches = find(text, "", Categories::SENSITIVE);
    let found = categories_of(&matches);
    Detection {
        detected: !matches.is_empty(),
        categories: found.by_severity(),
        risk_score: found.iter().map(Category::severity).fold(0.0, f64::max),
        matches,
    }
}

/// Replaces what [`detect_pii`] finds. Doing so again changes nothing.
pub fn redact_pii(text: &str) -> Redaction {
    let (text, found) = redact(text, "", Categories::SENSITIVE);
    Redaction {
        text: text.into_owned(),
        categories: found.by_severity(),
    }
}

/// The matches of the `wanted` categories, in order and not overlapping.
///
/// `label` is the key that the text sits under, or `""`. It reads as the words just before the
/// text. Overlapping matches become one, named after the outermost; an unwanted category hides
/// nothing inside it. A text with no match for a set has none for any subset of it.
pub fn find(text: &str, label: &str, wanted: impl Into<Sought>) -> Vec<Match> {
    let (wanted, mut found): (Sought, _) = (wanted.into(), Vec::new());
    if wanted.categories.is_empty() {
        return found;
    }
    fold::each_reading(text, &mut found, |reading| {
        let mut matches = scan::candidates(reading, label);
        matches.retain(|found| wanted.includes(found.category, &reading[found.range.clone()]));
        merge(&mut matches);
        matches
    });
    merge(&mut found);
    found
}

/// Replaces the matches of the `wanted` categories, and says which categories those were.
///
/// [`find`] has no match in the result, given the same `label` and `wanted`.
pub fn redact<'a>(
    text: &'a str,
    label: &str,
    wanted: impl Into<Sought>,
) -> (Cow<'a, str>, Categories) {
    redact_within(MAX_PASSES, text, label, &wanted.into())
}

/// A replacement can expose a match that was glued to it, hence the passes. A text built to expose
/// one more on every pass would take quadratic time, so it is replaced whole.
fn redact_within<'a>(
    passes: usize,
    text: &'a str,
    label: &str,
    wanted: &Sought,
) -> (Cow<'a, str>, Categories) {
    let mut text = Cow::Borrowed(text);
    let mut replaced = Categories::NONE;
    for pass in 0..=passes {
        let matches = find(&text, label, wanted);
        let Some(first) = matches.first() else { break };
        replaced = replaced.union(categories_of(&matches));
        text = if pass < passes {
            Cow::Owned(replace(&text, &matches))
        } else {
            Cow::Borrowed(first.category.placeholder())
        };
    }
    (text, replaced)
}

/// Writes `[REDACTED-<category>]` in place of each match.
///
/// Matches may come in any order and may overlap, as they do when two detectors' are combined.
///
/// # Panics
/// If a range is not within `text`, on character boundaries.
pub fn replace(text: &str, matches: &[Match]) -> String {
    let mut matches = matches.to_vec();
    merge(&mut matches);
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for Match { category, range } in matches {
        result.push_str(&text[copied..range.start]);
        result.push_str(category.placeholder());
        copied = range.end;
    }
    result + &text[copied..]
}

fn categories_of(matches: &[Match]) -> Categories {
    matches.iter().map(|found| found.category).collect()
}

/// Sorts matches and joins those that overlap. Each finder's are already in order, and the stable
/// sort merges such runs in linear time.
fn merge(matches: &mut Vec<Match>) {
    matches.sort_by_key(|m| (m.range.start, usize::MAX - m.range.end, m.category));
    matches.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
}
