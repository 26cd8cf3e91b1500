//! Whether two short texts give different values to one thing, judged by their words.
//!
//! Vectors cannot tell: to a sentence model, a statement is as near to its denial as to its
//! paraphrase. They only confirm that the two texts are about the same matter.

use std::{collections::HashMap, sync::LazyLock};

use crate::memory::Memory;
use crate::text::{self, Language};

/// The cosine below which two statements are about different matters, whatever their words.
const SIMILARITY: f64 = 0.55;
/// The same if one tells of a change. "Moved to Porto" is not much like "Lives in Lisbon".
pub(super) const LEAST_SIMILARITY: f64 = 0.35;
/// The bytes of a claim that its owner and its first term take.
pub(super) const OPENING_BYTES: usize = 10;
const MAX_BYTES: usize = 300;
const MAX_TERMS: usize = 12;
/// The most terms in a value, such as "New York City".
const MAX_VALUE_TERMS: usize = 3;

/// What a word does to the statement that holds it.
#[derive(Clone, Copy)]
enum Effect {
    Denies,
    /// Says nothing of the matter itself.
    Fills,
    /// Marks talk, rather than a statement.
    Chats,
    /// Takes many values at once: to speak Spanish is not to speak no French.
    Adds,
    Likes,
    Dislikes,
    Lives,
    /// Says that something is new.
    Changes,
    /// Ends the subject.
    Links,
}

#[rustfmt::skip]
const WORDS: [(Effect, &str); 9] = [
    (Effect::Denies, "not no never cannot cant dont doesnt didnt isnt arent wasnt werent hasnt havent wont quit stopped \
        nicht kein keine keinen nie ne pas jamais não nunca non niet geen не"),
    (Effect::Fills, "now longer anymore currently still really actually very can"),
    (Effect::Chats, "thanks thank bye hi hey hello wow yeah yep agreed congrats"),
    (Effect::Adds, "also too speak speaks play plays know knows own owns want wants allergic interested learning \
        visited went bought met saw watched attended born"),
    (Effect::Likes, "like likes love loves enjoy enjoys"),
    (Effect::Dislikes, "dislike dislikes hate hates"),
    (Effect::Lives, "moved moving relocated resides"),
    (Effect::Changes, "just recently started"),
    (Effect::Links, "is are was were has have had will"),
];

static EFFECTS: LazyLock<HashMap<&str, Effect>> = LazyLock::new(|| {
    let each = |(effect, words): (Effect, &'static str)| {
        words.split_whitespace().map(move |word| (word, effect))
    };
    WORDS.into_iter().flat_map(each).collect()
});

const NUMBERS: [&str; 10] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
];

/// One short declarative sentence, reduced to its terms in order.
#[derive(Clone, Debug)]
pub struct Statement {
    terms: Vec<String>,
    is_denial: bool,
    takes_many_values: bool,
    tells_of_change: bool,
    /// How many of the terms come before "is", "was" or the like, if it has such a word.
    subject: Option<usize>,
}

impl Statement {
    /// `None` for a long text, several sentences, a question or small talk.
    pub fn read(content: &str, language: Language) -> Option<Self> {
        if content.len() > MAX_BYTES || content.contains(['?', '？']) {
            return None;
        }
        let words: Vec<&str> = content.split_whitespace().collect();
        // A shorter word before a full stop is more often "Dr." or "St." than a sentence's end.
        let ends_sentence = |word: &str| word.len() > 4 && word.ends_with('.');
        if words.iter().rev().skip(1).any(|word| ends_sentence(word)) {
            return None;
        }
        let (mut denies, mut dislikes, mut takes_many_values) = (false, false, false);
        let (mut tells_of_change, mut subject) = (false, None);
        let (mut kept, mut previous) = (Vec::new(), String::new());
        for word in words {
            let mut plain = word.to_lowercase();
            plain.retain(char::is_alphanumeric);
            takes_many_values |= matches!((&*previous, &*plain), ("has" | "have", "a" | "an"));
            match EFFECTS.get(&*plain) {
                None => kept.push(word),
                Some(Effect::Chats) => return None,
                Some(Effect::Denies) => denies = true,
                Some(Effect::Fills) => {}
                Some(Effect::Changes) => tells_of_change = true,
                Some(Effect::Lives) => {
                    tells_of_change = true;
                    kept.push("lives");
                }
                Some(Effect::Links) => {
                    subject = subject
                        .or_else(|| Some(text::query_terms(&kept.join(" "), language).len()));
                    kept.push(word);
                }
                Some(Effect::Adds) => {
                    takes_many_values = true;
                    kept.push(word);
                }
                Some(feeling @ (Effect::Likes | Effect::Dislikes)) => {
                    takes_many_values = true;
                    dislikes |= matches!(feeling, Effect::Dislikes);
                    kept.push("likes");
                }
            }
            previous = plain;
        }
        // An exclamation is small talk, unless it is one sentence of news.
        let marks = ['!', '！'];
        if content.contains(marks)
            && (!tells_of_change || content.trim_end().trim_end_matches(marks).contains(marks))
        {
            return None;
        }
        let terms = text::query_terms(&kept.join(" "), language);
        (1..=MAX_TERMS).contains(&terms.len()).then_some(Self {
            terms,
            is_denial: denies != dislikes,
            tells_of_change,
            subject,
            takes_many_values,
        })
    }

    /// Its `claim` and `claim_reversed`: checksums of the memory's owner, and then of each term.
    pub(crate) fn claims(&self, memory: &Memory) -> [Vec<u8>; 2] {
        let owner = [
            memory.agent_id.as_bytes(),
            memory.actor_id.as_deref().unwrap_or_default().as_bytes(),
        ]
        .map(|part| crc32fast::hash(part).to_be_bytes());
        let terms = Vec::from_iter(
            self.terms
                .iter()
                .map(|term| (crc32fast::hash(term.as_bytes()) as u16).to_be_bytes()),
        );
        let reversed = Vec::from_iter(terms.iter().rev().copied());
        [terms, reversed].map(|terms| [owner.concat(), terms.concat()].concat())
    }

    /// Whether one denies the other, or they are the same but for a value. `similarity` is their cosine.
    pub fn disagrees_with(&self, other: &Self, similarity: f64) -> bool {
        if similarity
            < if self.tells_of_change || other.tells_of_change {
                LEAST_SIMILARITY
            } else {
                SIMILARITY
            }
        {
            return false;
        }
        let (a, b) = (&self.terms[..], &other.terms[..]);
        if self.is_denial != other.is_denial {
            let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
            return short.iter().all(|term| long.contains(term))
                && long.len() - short.len() <= usize::from(short.len() > 1);
        }
        if self.is_denial || self.takes_many_values || other.takes_many_values {
            return false;
        }
        let head = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        let (a, b) = (&a[head..], &b[head..]);
        let from_the_end = a.iter().rev().zip(b.iter().rev());
        let tail = from_the_end.take_while(|(a, b)| a == b).count();
        let (a, b) = (&a[..a.len() - tail], &b[..b.len() - tail]);
        // A text that only adds to the other does not dispute it.
        if a.is_empty() || b.is_empty() || a.len().max(b.len()) > MAX_VALUE_TERMS {
            return false;
        }
        let both = |test: fn(&str) -> bool| {
            [a, b]
                .iter()
                .all(|value| value.iter().any(|term| test(term)))
        };
        // A number in the subject, or a code that nothing is said to be, tells which thing is meant.
        let names_a_thing = match self.subject {
            Some(subject) => {
                head > 0 && head < subject && both(|term| term.contains(char::is_numeric))
            }
            None => both(is_code),
        };
        match (head, tail) {
            _ if names_a_thing => false,
            // Different openings are different subjects, unless they are amounts: "34 years old".
            (0, _) => tail > 0 && a.len() + b.len() == 2 && both(is_amount),
            // A long number right after the first word names the subject: "ticket 4417 is open".
            (1, 1..) if both(|term| term.len() > 2 && is_digits(term)) => self.ends_in_unit(),
            // With a term in common, only a swap is a change of value: "tea over coffee".
            _ => a.iter().all(|term| !b.contains(term)) || a.iter().eq(b.iter().rev()),
        }
    }

    fn ends_in_unit(&self) -> bool {
        let units = ["euro", "dollar", "pound", "eur", "usd", "gbp", "cm", "kg"];
        (self.terms.last()).is_some_and(|term| units.contains(&term.as_str()))
    }
}

fn is_digits(term: &str) -> bool {
    term.bytes().all(|byte| byte.is_ascii_digit())
}

/// Letters and then a long number, as in INV-1001.
fn is_code(term: &str) -> bool {
    term.starts_with(char::is_alphabetic) && term.matches(char::is_numeric).count() > 2
}

fn is_amount(term: &str) -> bool {
    is_digits(term) || NUMBERS.contains(&term)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disagree(a: &str, b: &str) -> bool {
        let read = |text| Statement::read(text, Language::English);
        read(a).zip(read(b)).is_some_and(|(a, b)| {
            assert_eq!(a.disagrees_with(&b, 1.0), b.disagrees_with(&a, 1.0));
            a.disagrees_with(&b, 1.0)
        })
    }

    #[test]
    fn another_value_or_a_denial_disagrees() {
        for (a, b) in [
            ("lives in Lisbon", "lives in Porto"),
            ("Dr. Silva lives in Lisbon.", "Dr. Silva moved to Porto."),
            ("likes tea", "doesn’t like tea"),
            ("Loves tea", "Hates tea"),
            ("Prefers dark mode", "Prefers light mode"),
            ("Prefers tea over coffee", "Prefers coffee over tea"),
            ("Is 34 years old", "Is 35 years old"),
            ("The budget is 5000 euros", "The budget is 8000 euros"),
        ] {
            assert!(disagree(a, b), "{a} / {b}");
        }
    }

    #[test]
    fn another_subject_an_addition_or_small_talk_does_not() {
        for (a, b) in [
            ("Alice lives in Lisbon", "Bob lives in Lisbon"),
            ("Lives in Lisbon", "Lives in Lisbon, Portugal"),
            ("likes tea", "likes coffee"),
            ("likes tea", "doesn't like coffee"),
            ("Hates tea", "Does not like tea"),
            ("Order 1001 has shipped", "Order 1002 has shipped"),
            ("Ana lives in Lisbon?", "Ana lives in Porto?"),
            ("Jon: thanks, Gina", "Jon: thanks, Mel"),
            ("not", "no"),
        ] {
            assert!(!disagree(a, b), "{a} / {b}");
        }
    }
}
