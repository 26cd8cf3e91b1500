//! The escapes for characters beyond U+FFFF, which the specification has and the parser refuses.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::tokens::{Token, tokens};
use super::{Refusal, syntax::position_after};

/// An escaped backslash, a pair of surrogates, half of one, or a code point in braces.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\\\|\\u(?i-u:(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|(d[89a-f][0-9a-f]{2})|\{([0-9a-f]+)\})").expect("the pattern is valid")
});

/// The document, with those escapes in a form that the parser reads.
pub(super) fn resolve(query: &str) -> Result<Cow<'_, str>, Refusal> {
    if !query.contains("\\u") {
        return Ok(query.into());
    }
    let (mut resolved, mut copied, mut field) = (String::new(), 0, "");
    for token in tokens(query) {
        let text = match token {
            Token::Name(name) => {
                field = name;
                continue;
            }
            Token::Text(text) => text,
            _ => continue,
        };
        for escape in ESCAPE
            .captures_iter(&query[text.clone()])
            .filter(|escape| &escape[0] != "\\\\")
        {
            let start = text.start + escape.get_match().start();
            let numbers = escape
                .iter()
                .skip(1)
                .flatten()
                .map(|hex| u32::from_str_radix(hex.as_str(), 16).unwrap_or(u32::MAX));
            let point =
                numbers.reduce(|high, low| 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00));
            let Some(character) = point.and_then(char::from_u32) else {
                return Err(Refusal::invalid(
                    format!("{field}: {HALF}"),
                    [position_after(&query[..start])],
                ));
            };
            resolved += &query[copied..start];
            // A quote or a line break must stay escaped.
            if character.is_ascii() {
                resolved += &format!("\\u{:04x}", u32::from(character));
            } else {
                resolved.push(character);
            }
            copied = start + escape[0].len();
        }
    }
    Ok((resolved + &query[copied..]).into())
}

/// What is wrong with text that was cut between UTF-16 units.
pub const HALF: &str = "has half of a character, as when text is cut in the middle of an emoji";
