//! Email addresses, and the things in code that only look like them.

use super::Category;
use super::context::is_letter;
use super::cue::Cue;
use super::scan::{Found, Text};

/// Endings of file and unit names that are no top-level domain, as in `logo@2x.png`.
const FILE_TYPES: [&str; 22] = [
    "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "js", "mjs", "ts", "css", "json",
    "html", "txt", "yaml", "yml", "tgz", "patch", "service", "socket", "timer",
];

pub(super) fn find(text: Text, found: &mut Found) {
    // No address reaches back past an earlier sign, which keeps the scan linear.
    let mut floor = 0;
    let mut from = 0;
    while let Some(sign) = text.seek(from, |byte| matches!(byte, b'@' | b'%')) {
        from = sign + 1;
        if text.text[sign..].starts_with("%40") {
            from += 2;
        } else if text.at(sign) == b'%' {
            continue;
        }
        let start = sign - local_part(&text.text[floor..sign]).len();
        // The letter of an escape such as `\n` is not part of the address.
        let start = start + usize::from(start + 1 < sign && text.is_escape_letter(start));
        floor = from;
        if start < sign
            && let Some(domain) = domain(&text.text[from..])
            && !is_code(text, start, sign, from + domain.len())
        {
            found.add(Category::Email, start..from + domain.len());
        }
    }
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_digit() || is_letter(c)
}

fn local_part(head: &str) -> &str {
    let rest = head
        .trim_end_matches(|c| is_word_char(c) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\''));
    let local = &head[rest.len()..];
    let after_ellipsis = local.rsplit("...").next().unwrap_or(local);
    after_ellipsis.trim_start_matches(|c| !is_word_char(c))
}

/// The longest domain name that starts `tail`.
fn domain(tail: &str) -> Option<&str> {
    let rest = tail.trim_start_matches(|c| is_word_char(c) || matches!(c, '.' | '-'));
    let run = &tail[..tail.len() - rest.len()];
    let mut at = 0;
    let mut last = None;
    for label in run.split('.').take_while(|label| !label.is_empty()) {
        let letters = label.len() - label.trim_start_matches(is_letter).len();
        let ending = if label.starts_with("xn--") {
            label
        } else {
            &label[..letters]
        };
        // "example.com.Thanks" lacks a space after its full stop.
        let new_sentence = last
            .is_some_and(|(_, ending): (usize, &str)| matches!(ending, "com" | "org" | "net"))
            && label.starts_with(char::is_uppercase);
        if new_sentence {
            break;
        }
        if at > 0 && ending.len() >= 2 {
            last = Some((at + ending.len(), ending));
        }
        at += label.len() + 1;
    }
    let (end, ending) = last?;
    let is_file = FILE_TYPES
        .iter()
        .any(|name| ending.eq_ignore_ascii_case(name));
    // "react@18.0.0-rc.next" and "action@v1.2.beta" are versions.
    let mut labels = run[..end].trim_start_matches('v').split('.');
    let is_version = labels
        .next()
        .is_some_and(|first| first.parse::<u16>().is_ok())
        && labels
            .next()
            .is_some_and(|second| second.starts_with(|c: char| c.is_ascii_digit()));
    (!is_file && !is_version).then(|| &run[..end])
}

/// A URL's credentials, a Git or SSH remote, or a matrix product.
fn is_code(text: Text, start: usize, sign: usize, end: usize) -> bool {
    let head = &text.text[text.text.ceil_char_boundary(start.saturating_sub(128))..start];
    let in_url = head.rsplit_once("://").is_some_and(|(_, user)| {
        (user.is_empty() || user.contains(':'))
            && user
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && !b"/?#,\"".contains(&byte))
    });
    let remote = &text.text[start..sign] == "git"
        || text.at(end) == b':' && matches!(text.at(end + 1), b'/' | b'~');
    let product = ["@self.", "@np.", "@torch."]
        .iter()
        .any(|operand| text.text[sign..].starts_with(operand));
    in_url || remote || product || text.nearby(start).names(Cue::Login)
}
