//! Session cookies, which let whoever holds one act as the user.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::scan::{Found, Text, is_token_byte};
use super::{Category, secret::looks_random, url::is_literal};

/// Endings of names that frameworks give nothing but their session cookie.
const KNOWN: [&str; 7] = [
    "sessionid",
    "sessid",
    ".sid",
    "_session",
    "session-token",
    "session.id",
    "psid",
];
/// Parts of names that mean a session where cookies are spoken of.
const LIKELY: [&str; 8] = [
    "sess",
    "sid",
    "auth",
    "token",
    "jwt",
    "remember",
    "logged_in",
    "cookie",
];
const MIN_LENGTH: usize = 8;

/// What stands between a cookie's name and its value.
static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"=|["']: ?["']|ookie(?: is|:) "#).expect("the pattern is valid"));

pub(super) fn find(text: Text, found: &mut Found) {
    if text.text.len() < MIN_LENGTH {
        return;
    }
    let label = text.label.to_ascii_lowercase();
    let is_likely = |name: &str| LIKELY.iter().any(|part| name.contains(part));
    if label.contains("cookie")
        && label.rsplit(' ').next().is_some_and(is_likely)
        && let Some(value) = value_at(text, 0).filter(|value| value.end == text.text.len())
    {
        found.add(Category::ApiKey, value);
    }
    let mut from = 0;
    while let Some(link) = LINK.find_at(text.text, from) {
        from = link.end();
        let Some(value) = value_at(text, from) else {
            continue;
        };
        let name = &text.text[text.run_start(link.start(), is_token_byte)..link.start()];
        let lower = name.to_ascii_lowercase();
        let line = || text.line_before(link.start(), 512).to_ascii_lowercase();
        let is_cookie = match link.as_str() {
            said if said.starts_with('o') => {
                text.at(value.end) != b'=' && looks_random(&text.text[value.clone()])
            }
            // In logs and code, `sessionId` is as often a conversation's.
            "=" if name != "sessionId" && KNOWN.iter().any(|known| lower.ends_with(known)) => true,
            "=" if value.len() >= 20
                && looks_random(&text.text[value.clone()])
                && line().contains("cookie:") =>
            {
                true
            }
            _ => {
                is_likely(&lower)
                    && (label.contains("cookie")
                        || ["cookie", " -b "].iter().any(|word| line().contains(word)))
            }
        };
        if is_cookie {
            from = text.run_end(value.end, |byte| byte == b'=');
            found.add(Category::ApiKey, value.start..from);
        }
    }
}

fn value_at(text: Text, start: usize) -> Option<Range<usize>> {
    let end = text.run_end(start, |byte| is_token_byte(byte) || b"%:|".contains(&byte));
    let value = text.text[start..end].trim_end_matches(['.', ':']);
    (value.len() >= MIN_LENGTH && value.contains(|c: char| c.is_ascii_digit()) && is_literal(value))
        .then(|| start..start + value.len())
}
