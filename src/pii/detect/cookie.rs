//! Session cookies, which let whoever holds one act as the user.

use super::scan::{Found, Text, is_token_byte};
use super::{Category, url::is_literal};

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
const LIKELY: [&str; 6] = ["sess", "sid", "auth", "token", "jwt", "remember"];
const MIN_LENGTH: usize = 8;

pub(super) fn find(text: Text, found: &mut Found) {
    let mut from = 0;
    while let Some(equals) = text.seek(from, |byte| byte == b'=') {
        from = text.run_end(equals + 1, |byte| {
            is_token_byte(byte) || b"%:|".contains(&byte)
        });
        let value = text.text[equals + 1..from].trim_end_matches(['.', ':']);
        if value.len() < MIN_LENGTH
            || !value.contains(|c: char| c.is_ascii_digit())
            || !is_literal(value)
        {
            continue;
        }
        let name = &text.text[text.run_start(equals, is_token_byte)..equals];
        let lower = name.to_ascii_lowercase();
        // In logs and code, `sessionId` is as often a conversation's.
        let is_known = name != "sessionId" && KNOWN.iter().any(|known| lower.ends_with(known));
        let among_cookies = || {
            [text.line_before(equals, 512), text.label]
                .iter()
                .any(|words| words.to_ascii_lowercase().contains("cookie"))
        };
        if is_known || LIKELY.iter().any(|part| lower.contains(part)) && among_cookies() {
            from = text.run_end(equals + 1 + value.len(), |byte| byte == b'=');
            found.add(Category::ApiKey, equals + 1..from);
        }
    }
}
