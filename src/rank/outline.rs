//! What a search needs to know of a text, in the form in which it is stored beside it.
//!
//! That is its terms with their frequencies, and then some marks, whose frequency is 0.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{self, Language};

/// Begins each term of the name before a colon, as in "Ana: hello".
pub(super) const SPEAKER: char = '@';
/// Begins a checksum that copies of a text share.
pub(super) const COPY: char = '=';
/// The text has a question in it.
pub(super) const ASKS: &str = "?";

/// Its speaker tells of themselves.
pub(super) const FIRST_PERSON: &str = "!self";
/// It gives a number.
pub(super) const COUNTS: &str = "!number";
/// It says when something happened.
pub(super) const DATES: &str = "!time";
/// A model said it, and not a person.
pub(super) const BY_ASSISTANT: &str = "!assistant";

static NAMED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\pL[\pL\pM.'-]{0,19}(?: \pL[\pL\pM.'-]{0,19}){0,2}): "));
static OF_SELF: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b"));
static OF_TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:yesterday|tomorrow|tonight|ago|(?:last|next|this) (?:night|week|weekend|month|year|summer|winter)|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may \d+|june|july|august|september|october|november|december|(?:19|20)\d\d)\b",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// A text's terms and marks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub terms: Vec<String>,
    /// One for each of the terms.
    pub frequencies: Vec<i32>,
    /// The text's length in words that count.
    pub length: i32,
}

impl Outline {
    /// `extra` are terms that the text is found by although it does not hold them.
    pub fn of(content: &str, language: Language, extra: impl IntoIterator<Item = String>) -> Self {
        let found = text::terms(content, language);
        let words = found
            .counts
            .into_iter()
            .map(|(term, count)| (term, i32::from(count)));
        let marks = marks(content, language).into_iter().map(|mark| (mark, 0));
        let (terms, frequencies) = words
            .chain(extra.into_iter().map(|term| (term, 1)))
            .chain(marks)
            .unzip();
        Self {
            terms,
            frequencies,
            length: found.length.cast_signed(),
        }
    }

    /// Makes it a turn by a person, or by a machine whatever its name.
    pub fn mark_role(&mut self, is_person: bool) {
        if let Some(at) = self.terms.iter().position(|term| term == BY_ASSISTANT) {
            self.terms.remove(at);
            self.frequencies.remove(at);
        }
        if !is_person {
            self.terms.push(BY_ASSISTANT.into());
            self.frequencies.push(0);
        }
    }
}

fn marks(content: &str, language: Language) -> Vec<String> {
    let speaker = NAMED
        .captures(content)
        .map_or("", |named| named.get(1).map_or("", |name| name.as_str()));
    let said = &content[speaker.len()..];
    let asks = said.contains(['?', '？', '؟']);
    let is_assistant = ["assistant", "ai", "bot", "model"]
        .iter()
        .any(|role| speaker.eq_ignore_ascii_case(role));
    let flags = [
        (ASKS, asks),
        (FIRST_PERSON, OF_SELF.is_match(said)),
        (BY_ASSISTANT, is_assistant),
        (COUNTS, said.contains(char::is_numeric)),
        (DATES, OF_TIME.is_match(said)),
    ];
    let mut marks = Vec::from_iter(
        flags
            .into_iter()
            .filter(|flag| flag.1)
            .map(|flag| flag.0.to_owned()),
    );
    marks.extend(
        text::query_terms(speaker, language)
            .iter()
            .map(|term| format!("{SPEAKER}{term}")),
    );
    // The second half makes any change of the text a change of its outline, which a trigger relies on.
    let plain = Vec::from_iter(
        content
            .trim_end_matches(['.', '!', '?', ' ', '\n'])
            .split_whitespace(),
    )
    .join(" ")
    .to_lowercase();
    let [copy, exact] = [&plain, content].map(|text| crc32fast::hash(text.as_bytes()));
    marks.push(format!("{COPY}{copy:08x}{exact:08x}"));
    marks
}
