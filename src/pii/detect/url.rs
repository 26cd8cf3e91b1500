//! URLs that grant access by a token or a webhook's path, and the passwords in others.

use super::Category;
use super::category::strip_placeholder;
use super::scan::{Found, Text};
use super::secret::looks_random;

/// Whoever knows the rest of such a path can post to it.
const WEBHOOKS: [&str; 6] = [
    "hooks.slack.com/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "webhook.office.com/",
    "hooks.zapier.com/",
    "api.telegram.org/bot",
];

pub(super) fn find(text: Text, found: &mut Found) {
    let mut from = 0;
    while let Some(colon) = text.seek(from, |byte| byte == b':') {
        from = colon + 1;
        if !text.text[from..].starts_with("//") {
            continue;
        }
        let scheme = text.run_start(colon, |byte| byte.is_ascii_alphanumeric() || byte == b'+');
        from = text.run_end(colon, |byte| {
            byte.is_ascii_graphic() && !b"\"'<>`\\|".contains(&byte)
        });
        let url = without_closing_punctuation(&text.text[scheme..from]);
        let mut has_user_token = false;
        for (at, separator) in url.match_indices("://").filter(|_| scheme < colon) {
            let start = scheme + at + separator.len();
            let credentials = credentials(&url[at + separator.len()..]);
            match credentials.split_once(':') {
                Some((user, password)) if is_literal(password) => found.add(
                    Category::Password,
                    start + user.len() + 1..start + credentials.len(),
                ),
                Some(_) => {}
                None => {
                    has_user_token |= credentials.len() >= 20
                        && !credentials.contains('?')
                        && looks_random(credentials)
                }
            }
        }
        if scheme < colon && (has_user_token || has_token(url) || is_webhook(url)) {
            found.add(Category::UrlWithToken, scheme..scheme + url.len());
        }
    }
}

fn without_closing_punctuation(url: &str) -> &str {
    let (round, square, curly) = (url.contains('('), url.contains('['), url.contains('{'));
    url.trim_end_matches(|c| match c {
        ')' => !round,
        ']' => !square,
        '}' => !curly,
        _ => matches!(c, '.' | ',' | ';' | ':' | '!' | '?' | '*'),
    })
}

/// What stands before the host, or nothing.
fn credentials(after_scheme: &str) -> &str {
    let authority = after_scheme.split('/').next().unwrap_or_default();
    let credentials = authority
        .rsplit_once('@')
        .map_or("", |(credentials, _)| credentials);
    // `host:80?to=a@b` is a port and a query.
    if credentials.contains('?') && credentials.contains('=') {
        ""
    } else {
        credentials
    }
}

fn has_token(url: &str) -> bool {
    let parameters = url.split(['?', '&', '#', ';']).skip(1);
    parameters
        .filter_map(|pair| pair.split_once('='))
        .any(|(name, value)| {
            let ends_with = |words: &[&str]| {
                words.iter().any(|word| {
                    name.len() >= word.len()
                        && name[name.len() - word.len()..].eq_ignore_ascii_case(word)
                })
            };
            let is = |words: &[&str]| words.iter().any(|word| name.eq_ignore_ascii_case(word));
            let cursor = ["page", "next", "continuation", "sync"].iter().any(|word| {
                name.get(..word.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(word))
            });
            if cursor || !is_literal(value) {
                false
            } else if ends_with(&[
                "token",
                "secret",
                "password",
                "passwd",
                "signature",
                "apikey",
                "api_key",
                "api-key",
                "access_key",
                "subscription-key",
            ]) || is(&["pwd", "pass", "jwt", "sig"])
            {
                let is_ticker = is(&["token"])
                    && value.len() <= 6
                    && value.bytes().all(|byte| byte.is_ascii_alphabetic());
                !is_ticker && !matches!(value, "true" | "false" | "null" | "0" | "1")
            } else if is(&[
                "key",
                "auth",
                "session",
                "sessionid",
                "session_id",
                "sid",
                "jsessionid",
                "phpsessid",
            ]) {
                let mixed = value.bytes().all(|byte| byte.is_ascii_alphanumeric())
                    && value.contains(|c: char| c.is_ascii_digit())
                    && value.contains(|c: char| c.is_ascii_alphabetic());
                value.len() >= 6 && mixed || looks_random(value)
            } else {
                is(&["code", "ticket"]) && value.len() >= 16 && looks_random(value)
            }
        })
}

fn is_webhook(url: &str) -> bool {
    WEBHOOKS
        .iter()
        .filter_map(|prefix| url.split_once(prefix))
        .any(|(_, path)| path.len() >= 20 && path.contains(|c: char| c.is_ascii_digit()))
}

/// Whether `value` is a real value, rather than a variable, a mask or a placeholder.
pub(super) fn is_literal(mut value: &str) -> bool {
    while let Some(rest) = strip_placeholder(value) {
        value = rest;
    }
    let shouted = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let variable = value.starts_with('{')
        || value.strip_prefix('$').is_some_and(|name| {
            name.starts_with(['{', '('])
                || name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        })
        || value == "%s"
        || shouted(value)
            && ["_", "TOKEN", "KEY", "PASS", "SECRET", "REDACTED"]
                .iter()
                .any(|word| value.contains(word));
    !variable && !value.bytes().all(|byte| b"*xX.".contains(&byte))
}
