//! What is being asked, in the form that a scan uses.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use regex::RegexSet;
use std::sync::LazyLock;

use super::{keys, time::Period};
use crate::text::{self, Language};

/// The age, in microseconds, at which recency has fallen to a half.
const HALF_AGE: f32 = 30.0 * 86_400e6;

/// A query, ready to be ranked for.
#[derive(Clone, Default)]
pub struct Question {
    /// Of unit length. Absent in a search by words alone.
    pub vector: Option<Vec<f32>>,
    /// From 0 to 1: how well the model that made the vector reads the query's language, if that is known.
    pub fluency: Option<f32>,
    /// Empty in a search by vector alone.
    pub terms: Vec<String>,
    /// It is a list of words to find, and not a sentence.
    pub is_keywords: bool,
    pub wants: Wants,
    pub period: Period,
    pub recency: Recency,
}

impl Question {
    /// A question by words alone. `now` is what its relative dates count from.
    pub fn read(query: &str, language: Language, now: DateTime<Tz>) -> Self {
        let (period, rest) = Period::named_in(query, now);
        let mut terms = text::query_terms(&rest, language);
        if terms.is_empty() {
            terms = text::query_terms(query, language);
        }
        Self {
            terms,
            is_keywords: period.stretches().is_empty() && !text::has_stop_words(query, language),
            wants: Wants::of(query),
            period,
            ..Self::default()
        }
    }

    /// The other terms that match this one of its terms, beside those that it is a part of.
    pub fn terms_like(term: &str) -> Vec<String> {
        let mut alike = Vec::new();
        keys::each_alike(term, |other, _| alike.push(other.to_owned()));
        alike
    }
}

/// What the form of an English question says of its answer.
#[derive(Clone, Copy, Default)]
pub struct Wants {
    pub(super) number: bool,
    pub(super) time: bool,
    /// Something that the assistant said.
    pub(super) reply: bool,
    /// Every model reads English.
    pub(super) is_english: bool,
}

impl Wants {
    fn of(query: &str) -> Self {
        static FORMS: LazyLock<RegexSet> = LazyLock::new(|| {
            let forms = [
                "how (?:many|much|old|long)|percentage|amount|price|cost",
                "^when|(?:what|which) (?:date|day|month|year|time)|how long|how many (?:days|weeks|months|years)|deadline",
                "(?:did|have|had) you|you (?:said|told|gave|wrote|made|[a-z]+ed)|your (?:answer|advice|reply|suggestions?|recommendations?)",
                "the|what|which|how|when|where|who|why|did|does|you|my|and|with",
            ];
            RegexSet::new(forms.map(|form| format!(r"(?i-u)\b(?:{form})\b")))
                .expect("the patterns are valid")
        });
        let found = FORMS.matches(query);
        Self {
            number: found.matched(0),
            time: found.matched(1),
            reply: found.matched(2),
            is_english: found.matched(3),
        }
    }
}

/// A code or a long number, but not a year.
pub(super) fn is_identifier(term: &str) -> bool {
    term.len() >= 4
        && term.contains(|c: char| c.is_ascii_digit())
        && !matches!(term.parse(), Ok(1900..=2099))
}

/// The caller's wish for recent memories.
#[derive(Clone, Copy, Default)]
pub struct Recency {
    /// From 0 to 1.
    pub weight: f64,
    /// What ages count from.
    pub now: DateTime<Utc>,
}

impl Recency {
    /// Its part of the score of each memory, by when that was observed.
    pub(super) fn credit(self) -> impl Fn(i64) -> f64 {
        let now = self.now.timestamp_micros();
        move |time| {
            self.weight / (1.0 + now.saturating_sub(time).max(0) as f64 / f64::from(HALF_AGE))
        }
    }
}
