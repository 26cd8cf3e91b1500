//! Email addresses, and the things in code that only look like them.

use unicode_normalization::char::is_combining_mark;

use super::Category;
use super::context::{is_letter, is_phrase_letter};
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
        let head = &text.text[floor..sign];
        floor = from;
        let Some(domain) = domain(&text.text[from..]) else {
            continue;
        };
        // Straight after such letters, `@john.doe` is a mention.
        let start = if start == sign && has_common_ending(domain) {
            sign - local_part_in_other_script(head).len()
        } else {
            start
        };
        if start < sign
            && !is_product(text, start, sign, domain)
            && !is_algorithm(&text.text[start..sign], domain)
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
    let is_part = |c| is_word_char(c) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\'' | '’');
    let mut rest = head.trim_end_matches(is_part);
    // Markdown escapes an underscore.
    while rest.ends_with('\\') && head[rest.len()..].starts_with('_') {
        rest = rest.trim_end_matches('\\').trim_end_matches(is_part);
    }
    let local = &head[rest.len()..];
    let after_ellipsis = local.rsplit("...").next().unwrap_or(local);
    after_ellipsis.trim_start_matches(|c| !is_word_char(c))
}

fn is_in_other_script(c: char) -> bool {
    is_phrase_letter(c) || is_combining_mark(c)
}

/// Japanese has no spaces, but the particle before a name is in hiragana and the name seldom is.
fn local_part_in_other_script(head: &str) -> &str {
    let is_hiragana = |c| matches!(c, 'ぁ'..='ゖ');
    let ends_in_hiragana = head.ends_with(is_hiragana);
    let rest =
        head.trim_end_matches(|c| is_in_other_script(c) && is_hiragana(c) == ends_in_hiragana);
    &head[rest.len()..]
}

/// Whether the domain ends as most do: in a country's two letters, or in one of the first endings.
fn has_common_ending(domain: &str) -> bool {
    let ending = domain.rsplit('.').next().unwrap_or(domain);
    let is_country = matches!(
        ending.as_bytes(),
        [b'a'..=b'z' | b'A'..=b'Z', b'a'..=b'z'] | [b'A'..=b'Z', b'A'..=b'Z']
    );
    is_country
        || ["com", "org", "net", "edu", "gov"]
            .iter()
            .any(|name| ending.eq_ignore_ascii_case(name))
}

/// The longest domain name that starts `tail`.
fn domain(tail: &str) -> Option<&str> {
    let rest = tail
        .trim_start_matches(is_in_other_script)
        .trim_start_matches(|c| is_word_char(c) || matches!(c, '.' | '-'));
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

/// A matrix product: `x@self.weight`, `q@k.transpose(1, 2)`, `W@x.data`.
fn is_product(text: Text, start: usize, sign: usize, domain: &str) -> bool {
    let of_library = ["self.", "np.", "torch."]
        .iter()
        .any(|operand| domain.starts_with(operand));
    let of_letters = sign - start == 1 && domain.find('.') == Some(1);
    let end = sign + 1 + domain.len();
    let is_call = text.at(end) == b'(' && !text.at(end + 1).is_ascii_alphabetic();
    of_library || (of_letters || is_call) && !has_common_ending(domain)
}

/// SSH names its extensions after their makers' domains: `aes256-gcm@openssh.com`.
fn is_algorithm(name: &str, domain: &str) -> bool {
    let makers = [
        "openssh.com",
        "libssh.org",
        "ssh.com",
        "lysator.liu.se",
        "putty.projects.tartarus.org",
    ];
    makers.contains(&domain)
        && (name == "zlib" || name.contains(|c: char| c == '-' || c.is_ascii_digit()))
}

/// A URL's credentials, or a Git or SSH remote.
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
    in_url || remote || text.nearby(start).names(Cue::Login)
}
