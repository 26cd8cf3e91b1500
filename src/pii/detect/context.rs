//! Reads the few words around a candidate.

use super::category::strip_placeholder;
use super::cue::{self, Cue};

const WINDOW_WORDS: usize = 7;
const WINDOW_BYTES: usize = 96;
/// No word of the vocabulary is longer.
const WORD_BYTES: usize = 20;

/// What the words before a value say of it.
#[derive(Clone, Copy)]
pub(super) struct Nearby {
    seen: u32,
    /// The closest cue, or `Unknown`.
    pub nearest: Cue,
    /// Only fillers, links and other values lie between `nearest` and the value.
    tight: bool,
    /// Only fillers lie between, in one clause: `nearest` is the value's name.
    names: bool,
    /// A link lies between.
    pub linked: bool,
    /// An `=` lies between: in code, the words around a number say little about it.
    pub assigned: bool,
}

impl Nearby {
    /// Reads backwards from the end of `head`, and on into `label`.
    pub fn before(head: &str, label: &str) -> Self {
        let mut nearby = Self {
            seen: 0,
            nearest: Cue::Unknown,
            tight: true,
            names: true,
            linked: false,
            assigned: false,
        };
        for (word, gap) in words_before(head, label).take(WINDOW_WORDS) {
            nearby.note(&word, gap);
        }
        if nearby.names(Cue::Reference)
            && let Some(cue) = before_purpose(words_before(head, label))
        {
            nearby.nearest = cue;
            nearby.seen |= 1 << cue as u16;
        }
        nearby
    }

    fn note(&mut self, word: &Word, gap: Gap) {
        let cue = word.cue;
        self.seen |= 1 << cue as u16;
        if self.nearest != Cue::Unknown {
            return;
        }
        let abbreviated = matches!(
            word.as_str(),
            "no" | "nr" | "num" | "ref" | "ver" | "rev" | "v"
        );
        self.names &= !(gap.value || gap.pause || gap.period && !abbreviated);
        self.assigned |= gap.equals;
        self.tight &= !(gap.value && gap.new_line);
        match cue {
            Cue::Filler => {}
            Cue::Link => (self.names, self.linked) = (false, true),
            Cue::Unknown | Cue::Unit => (self.names, self.tight) = (false, false),
            _ => self.nearest = cue,
        }
    }

    /// Whether `cue` is anywhere in the window.
    pub fn has(self, cue: Cue) -> bool {
        self.seen & (1 << cue as u16) != 0
    }

    /// Whether `cue` leads up to the value, as in "call me at".
    pub fn leads(self, cue: Cue) -> bool {
        self.nearest == cue && self.tight
    }

    /// Whether `cue` is the value's name, as in "order number:".
    pub fn names(self, cue: Cue) -> bool {
        self.nearest == cue && self.names
    }

    /// Whether the value is named as some other kind of number.
    pub fn is_other_number(self) -> bool {
        self.names(Cue::Reference) || self.names(Cue::Version)
    }
}

/// The words before a value, last first. The second word of a pair has the pair's cue.
fn words_before<'a>(head: &'a str, label: &'a str) -> impl Iterator<Item = (Word, Gap)> + 'a {
    let mut words = Backwards {
        rest: head,
        label,
        budget: WINDOW_BYTES,
    }
    .peekable();
    std::iter::from_fn(move || {
        let (mut word, gap) = words.next()?;
        let pair = words
            .peek()
            .and_then(|(first, _)| cue::of_pair(first.as_str(), word.as_str()));
        word.cue = pair.unwrap_or(word.cue);
        Some((word, gap))
    })
}

/// The value's real name in "card number for this order: 4…", where the order is only its purpose.
fn before_purpose(words: impl Iterator<Item = (Word, Gap)>) -> Option<Cue> {
    let mut words = words
        .take_while(|(_, gap)| !(gap.value || gap.pause || gap.period))
        .map(|(word, _)| word)
        .skip_while(|word| matches!(word.as_str(), "is" | "was"));
    // In "for the order number 4…" the number is the order's after all.
    words
        .next()
        .filter(|word| word.cue == Cue::Reference && word.as_str() != "id")?;
    words.by_ref().take(2).find(|word| {
        matches!(
            word.as_str(),
            "the" | "this" | "that" | "my" | "your" | "his" | "her" | "our" | "their"
        )
    })?;
    words
        .next()
        .filter(|word| matches!(word.as_str(), "for" | "on"))?;
    let name = words.find(|word| word.cue != Cue::Filler)?;
    matches!(name.cue, Cue::Card | Cue::Ssn | Cue::Phone).then_some(name.cue)
}

/// The cue that closes a phrase at the start of `tail`: " (fax)", " is my SSN.", " bytes".
///
/// A cue that runs on, as in " mobile users", or opens the next field, as in " Fax:", is not one.
pub(super) fn after(tail: &str) -> Cue {
    let mut rest = &tail[..tail.floor_char_boundary(WINDOW_BYTES)];
    let mut previous = Word::new("");
    for _ in 0..4 {
        rest = rest.trim_start_matches([' ', '-', '(']);
        let (word, tail) = rest.split_at(rest.find(|c| !is_letter(c)).unwrap_or(rest.len()));
        let word = Word::new(word);
        let cue = cue::of_pair(previous.as_str(), word.as_str()).unwrap_or(word.cue);
        let runs_on = tail
            .trim_start_matches(' ')
            .starts_with(|c| is_letter(c) || c == ':' || c == '=');
        let copula = previous.len > 0;
        match cue {
            Cue::Unit if !copula => return cue,
            _ if matches!(
                word.as_str(),
                "is" | "my" | "his" | "her" | "our" | "the" | "social"
            ) => {}
            Cue::Phone | Cue::Place | Cue::Card | Cue::Ssn if copula || !runs_on => return cue,
            _ => break,
        }
        (previous, rest) = (word, tail);
    }
    Cue::Unknown
}

/// Whether `c` is a letter of a script that puts spaces between words and has case.
pub(super) fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic()
        || matches!(c, '\u{BA}'..'\u{530}' | '\u{1E00}'..'\u{2000}') && c.is_alphabetic()
}

/// Whether `c` is a letter of any other script.
pub(super) fn is_phrase_letter(c: char) -> bool {
    c >= '\u{530}' && !is_letter(c) && c.is_alphabetic()
}

/// A word in lower case, on the stack.
struct Word {
    bytes: [u8; WORD_BYTES],
    len: usize,
    cue: Cue,
}

impl Word {
    fn new(text: &str) -> Self {
        let mut word = Self {
            bytes: [0; WORD_BYTES],
            len: 0,
            cue: Cue::Unknown,
        };
        for c in text.chars().flat_map(char::to_lowercase) {
            if word.len + c.len_utf8() > WORD_BYTES {
                return word;
            }
            word.len += c.encode_utf8(&mut word.bytes[word.len..]).len();
        }
        word.cue = cue::of(word.as_str());
        word
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).unwrap_or_default()
    }
}

/// What lies between a word and the next.
#[derive(Clone, Copy, Default)]
struct Gap {
    /// Digits or a placeholder. They count alike, so redacting one value does not change how the
    /// next is read.
    value: bool,
    pause: bool,
    period: bool,
    new_line: bool,
    equals: bool,
}

/// The words of `rest` and then of `label`, last first, each with the gap that follows it.
struct Backwards<'a> {
    rest: &'a str,
    label: &'a str,
    budget: usize,
}

impl Backwards<'_> {
    fn keep(&mut self, len: usize) {
        self.budget = self.budget.saturating_sub(self.rest.len() - len);
        self.rest = &self.rest[..len];
    }

    /// Where the word that ends `rest` starts. `homePhone` and `APIKey` are two words each.
    fn word_start(&self, is_part: fn(char) -> bool) -> usize {
        let mut start = self.rest.len();
        let (mut upper, mut lower) = (false, false);
        for (at, c) in self.rest.char_indices().rev().take(WINDOW_BYTES) {
            let is_escape = matches!(c, 'n' | 'r' | 't') && self.rest[..at].ends_with('\\');
            if !is_part(c)
                || upper && (lower || c.is_lowercase())
                || is_escape && start < self.rest.len()
            {
                break;
            }
            upper |= c.is_uppercase();
            lower |= c.is_lowercase();
            start = at;
        }
        start
    }
}

impl Iterator for Backwards<'_> {
    type Item = (Word, Gap);

    fn next(&mut self) -> Option<Self::Item> {
        let mut gap = Gap::default();
        while self.budget > 0 {
            if self.rest.is_empty() {
                self.rest = std::mem::take(&mut self.label);
            }
            let (at, c) = self.rest.char_indices().next_back()?;
            if c == ']'
                && let Some(head) = strip_placeholder(self.rest)
            {
                gap.value = true;
                self.keep(head.len());
            } else if is_letter(c) {
                let start = self.word_start(is_letter);
                let word = Word::new(&self.rest[start..]);
                self.keep(start);
                return Some((word, gap));
            } else if is_phrase_letter(c) {
                let start = self.word_start(is_phrase_letter);
                // Korean puts a space after "my".
                let head = ["제 ", "내 "]
                    .iter()
                    .find_map(|my| self.rest[..start].strip_suffix(my));
                let word = Word {
                    cue: cue::of_phrase(&self.rest[head.map_or(start, str::len)..]),
                    ..Word::new("")
                };
                self.keep(start);
                return Some((word, gap));
            } else {
                gap.value |= c.is_ascii_digit();
                gap.pause |= matches!(c, ',' | ';' | '!' | '?' | '\n' | '。' | '、');
                gap.period |= c == '.';
                gap.equals |= c == '=';
                gap.new_line |= c == '\n';
                self.keep(at);
            }
        }
        None
    }
}
