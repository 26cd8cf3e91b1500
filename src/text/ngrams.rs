//! Terms for scripts that do not mark where words end.
//!
//! A document is indexed under every character and every adjacent pair, so any word in it can be
//! found, names included. A dictionary would cut a query and a document in different places.
//! A query uses its pairs, and single characters only where one is likely to be a word.

use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::scan::{Role, Side, Token};

static HAN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\p{Han}").expect("the pattern is valid"));

const KOREAN_PARTICLES: [&str; 18] = [
    "은", "는", "이", "가", "을", "를", "에", "의", "도", "만", "와", "과", "로", "으로", "에서",
    "에게", "까지", "부터",
];

/// Adds the tokens of one unbroken run. A character is a grapheme: a letter with its marks.
pub(super) fn split(run: &str, side: Side, tokens: &mut Vec<Token>) {
    let characters: Vec<&str> = run.graphemes(true).collect();
    for (index, character) in characters.iter().enumerate() {
        if side == Side::Document || may_be_a_word(run, &characters, index) {
            tokens.push(Token {
                term: (*character).to_owned(),
                role: Role::Word,
            });
        }
        if let Some(next) = characters.get(index + 1) {
            tokens.push(Token {
                term: format!("{character}{next}"),
                role: Role::Variant,
            });
        }
    }
}

fn may_be_a_word(run: &str, characters: &[&str], index: usize) -> bool {
    let is_han = |character: &&&str| HAN.is_match(character);
    if HAN.is_match(characters[index]) {
        // Exactly two Han characters are nearly always one word: 京都 should not find 東京.
        let before = characters[..index].iter().rev().take(2).take_while(is_han);
        let after = characters[index + 1..].iter().take(2).take_while(is_han);
        return before.count() + after.count() != 1;
    }
    index == 0 && (characters.len() == 1 || KOREAN_PARTICLES.contains(&&run[characters[0].len()..]))
}
