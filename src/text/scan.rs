//! Splits cleaned text into tokens.
//!
//! Words tied by `-`, `_`, `.` or an apostrophe form a compound. It yields each part, and the
//! parts written as one: `QX-4417` gives `qx`, `4417` and `qx4417`. Only a text with the whole
//! identifier has that last term, and so outranks one that merely has the parts. A change of case
//! splits a word in the same way.

use super::MAX_TERM_BYTES;
use heck::ToSnakeCase;
use std::sync::LazyLock;

use regex::Regex;

use super::{
    Language, ngrams,
    normalize::fold,
    stem::stem,
    stop_words::{is_acronym, is_stop_word},
};

/// Scripts that put no spaces between words, or (Korean) none before particles.
const UNSPACED: &str =
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー〆]";

/// What English hangs on a word after an apostrophe.
const CLITICS: [&str; 6] = ["s", "m", "d", "re", "ve", "ll"];

static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let word = format!(r"[\pL\pN--{UNSPACED}][\pL\pN\pM--{UNSPACED}]*");
    let run = format!(r"[{UNSPACED}&&[\pL\pN]][[{UNSPACED}&&[\pL\pN]]\pM]*");
    let emoji = r"\p{Regional_Indicator}{1,2}|\p{Extended_Pictographic}";
    Regex::new(&format!("{word}|{run}|{emoji}")).expect("the pattern is valid")
});

static STARTS_UNSPACED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("^{UNSPACED}")).expect("the pattern is valid"));

/// Whether a text is being stored or searched for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Document,
    Query,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Word,
    /// A word too common to be worth a row.
    Stop,
    /// Another way to find words that are counted already.
    Variant,
}

pub(super) struct Token {
    pub term: String,
    pub role: Role,
}

pub(super) fn scan(text: &str, language: Language, side: Side) -> Vec<Token> {
    let mut scanner = Scanner {
        language,
        has_lower_case: text.chars().any(char::is_lowercase),
        compound: Vec::new(),
        tokens: Vec::new(),
    };
    let mut end = 0;
    for found in PIECE.find_iter(text) {
        let (piece, gap) = (found.as_str(), &text[end..found.start()]);
        if !piece.is_ascii() && STARTS_UNSPACED.is_match(piece) {
            scanner.end_compound();
            ngrams::split(piece, side, &mut scanner.tokens);
        } else if piece.starts_with(char::is_alphanumeric) {
            scanner.word(piece, gap, end > 0 && gap == " ", &text[found.end()..]);
        } else {
            scanner.end_compound();
            scanner.push(piece.to_owned(), Role::Word);
        }
        end = found.end();
    }
    scanner.end_compound();
    scanner.tokens
}

struct Scanner {
    language: Language,
    has_lower_case: bool,
    compound: Vec<Part>,
    tokens: Vec<Token>,
}

struct Part {
    folded: String,
    /// The words of a name such as `fetchInvoiceTotals`.
    humps: Vec<String>,
    /// Written in capitals that mean something: "IT", "vitamin A".
    is_name: bool,
    /// Has a capital in the middle of a sentence, as the words of a title do: "saw The Who".
    is_titled: bool,
    /// Follows a point between digits. The point stays, or 3.14 would match 314.
    after_point: bool,
}

impl Scanner {
    /// Takes a word, given the `gap` since the last piece and the `rest` of the text.
    fn word(&mut self, word: &str, gap: &str, mid_sentence: bool, rest: &str) {
        let mut folded = fold(word);
        let mut tied = false;
        let mut between_digits = false;
        if let Some(last) = self.compound.last_mut() {
            if gap == "'" && CLITICS.contains(&folded.as_str()) {
                return;
            }
            if gap == "'" && folded == "t" && last.folded.ends_with('n') {
                return last.folded.push('t');
            }
            between_digits =
                last.folded.ends_with(char::is_numeric) && word.starts_with(char::is_numeric);
            tied = match gap {
                "-" | "_" | "__" | "." => true,
                "," => between_digits && word.len() == 3,
                // These set off an article or a suffix, not a piece of a name.
                "'" => !matches!(
                    self.language,
                    Language::French | Language::Italian | Language::Turkish
                ),
                _ => false,
            };
        }
        if !tied {
            self.end_compound();
        }

        if folded.len() == 1 && folded.starts_with(char::is_alphabetic) {
            folded.extend(["++", "#"].into_iter().find(|sign| rest.starts_with(sign)));
        }
        let in_capitals =
            !word.chars().any(char::is_lowercase) && word.starts_with(char::is_uppercase);
        let stands_out = match word.chars().count() {
            1 => self.has_lower_case && mid_sentence && word != "I",
            _ => self.has_lower_case || is_acronym(&folded),
        };
        if !folded.is_empty() {
            self.compound.push(Part {
                folded,
                humps: humps(word),
                is_name: in_capitals && stands_out,
                is_titled: mid_sentence && !in_capitals && word.starts_with(char::is_uppercase),
                after_point: tied && between_digits && gap == ".",
            });
        }
    }

    fn end_compound(&mut self) {
        let parts = std::mem::take(&mut self.compound);
        for (index, part) in parts.iter().enumerate() {
            let is_stop = !part.is_name && is_stop_word(&part.folded, self.language);
            let role = match (is_stop, part.is_titled) {
                (false, _) => Role::Word,
                (true, true) => Role::Variant,
                (true, false) => Role::Stop,
            };
            self.push_word(&part.folded, role);
            let halves = halves(&part.folded).into_iter().flatten();
            for half in halves.chain(part.humps.iter().map(String::as_str)) {
                if half.len() > 1 && !is_stop_word(half, self.language) {
                    self.push_word(half, Role::Variant);
                }
            }
            // An identifier inside a longer name, as in `QX-4417-fix-login`.
            if parts.len() > 2
                && let Some(before) = parts[..index].last()
                && !before.folded.ends_with(char::is_numeric)
                && part.folded.starts_with(char::is_numeric)
            {
                self.push_word(&format!("{}{}", before.folded, part.folded), Role::Variant);
            }
        }
        if parts.len() > 1 {
            let pieces = (parts.iter())
                .flat_map(|part| [if part.after_point { "." } else { "" }, &part.folded]);
            self.push_word(&pieces.collect::<String>(), Role::Variant);
        }
    }

    fn push_word(&mut self, folded: &str, role: Role) {
        self.push(stem(folded, self.language), role);
    }

    fn push(&mut self, term: String, role: Role) {
        self.tokens.push(Token { term, role });
    }
}

/// A word's parts where its case changes, folded. A long run of mixed case is a key, not a name.
fn humps(word: &str) -> Vec<String> {
    let is_mixed =
        word.chars().skip(1).any(char::is_uppercase) && word.chars().any(char::is_lowercase);
    if !is_mixed || word.len() > MAX_TERM_BYTES {
        return Vec::new();
    }
    let parts = Vec::from_iter(word.to_snake_case().split('_').map(fold));
    if parts.len() > 1 { parts } else { Vec::new() }
}

/// The letters and the number of a word such as `qx4417` or `500mg`. A word that changes between
/// them more than once, as a hash does, has no halves worth a row; nor has `mp3`.
fn halves(word: &str) -> Option<[&str; 2]> {
    let starts_with_digit = word.starts_with(char::is_numeric);
    let (first, second) = word.split_at(word.find(|c: char| c.is_numeric() != starts_with_digit)?);
    let (number, letters) = if starts_with_digit {
        (first, second)
    } else {
        (second, first)
    };
    if number.len() < 2
        || !number.chars().all(char::is_numeric)
        || letters.contains(char::is_numeric)
    {
        return None;
    }
    let is_ordinal = starts_with_digit && ["st", "nd", "rd", "th"].contains(&letters);
    Some(if is_ordinal {
        [number, ""]
    } else {
        [first, second]
    })
}
