//! Where a password ends. It may hold any symbol, so only what surrounds it can end it early.

use std::ops::Range;

use super::value::{Form, is_password};
use crate::pii::detect::context::is_phrase_letter;
use crate::pii::detect::scan::Text;

/// A value is judged by this much of it, which keeps a text of many names linear.
const JUDGED_BYTES: usize = 256;
const QUOTES: [(&str, &str); 7] = [
    ("\\\"", "\\\""),
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("“", "”"),
    ("‘", "’"),
    ("「", "」"),
];

/// What code puts before a literal without changing it.
const WRAPPERS: [&str; 6] = [
    "b",
    "r",
    "Some(",
    "String::from(",
    "SecretStr(",
    "new String(",
];

/// The password that starts at `start`, if one does. `head` is the line before its name.
pub(super) fn value_at(text: Text, start: usize, head: &str, form: Form) -> Option<Range<usize>> {
    let all = text.text.get(start..)?;
    let judged = &all[..all.floor_char_boundary(JUDGED_BYTES)];
    let wrapper = WRAPPERS.iter().find(|wrapper| {
        judged
            .strip_prefix(**wrapper)
            .is_some_and(|rest| rest.starts_with('"'))
    });
    if let Some(wrapper) = wrapper.filter(|_| form != Form::Quoted) {
        return value_at(text, start + wrapper.len(), head, Form::Quoted);
    }
    if let Some(inside) = quoted(judged) {
        let form = if form == Form::Beside && judged.starts_with('`') {
            form
        } else {
            Form::Quoted
        };
        return is_password(&judged[inside.clone()], form, true)
            .then(|| start + inside.start..start + inside.end);
    }
    if form == Form::Quoted {
        return None;
    }
    let is_argument = head.matches('(').count() > head.matches(')').count();
    let form = if form == Form::Setting
        && (is_argument
            || head.trim_start().is_empty()
                && !head.is_empty()
                && judged
                    .lines()
                    .next()
                    .is_some_and(|line| line.ends_with(',')))
    {
        Form::Code
    } else {
        form
    };
    let value = unquoted(judged, head, form);
    let rest = judged[value.len()..].trim_start_matches([' ', '\t']);
    // What stands between a colon and an equals sign is a type.
    if form == Form::Field && rest.starts_with("= ") {
        return None;
    }
    let is_last = rest.starts_with("and ")
        || rest.starts_with("but ")
        || !rest.starts_with(|c: char| {
            c.is_alphanumeric() && !is_phrase_letter(c) || "=|>".contains(c)
        });
    is_password(value, form, is_last).then(|| start..start + unquoted(all, head, form).len())
}

/// What is between the quotes that the text starts with.
fn quoted(text: &str) -> Option<Range<usize>> {
    let (open, close) = QUOTES
        .into_iter()
        .find(|(open, _)| text.starts_with(open))?;
    let line = text[open.len()..].lines().next()?;
    // A quote with more of the word after it is part of the password.
    let closes = |&(at, _): &(usize, &str)| {
        !line[..at].ends_with('\\')
            && !line[at + close.len()..]
                .starts_with(|c: char| c.is_ascii_graphic() && !",;.)]}>:/\\\"'`".contains(c))
    };
    line.match_indices(close)
        .find(closes)
        .map(|(at, _)| open.len()..open.len() + at)
}

fn unquoted<'t>(text: &'t str, head: &str, form: Form) -> &'t str {
    let ends_word = |c: char| c.is_whitespace() || is_phrase_letter(c) || "。、".contains(c);
    let before = head.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    let open_quote = ['"', '\'', '`'].into_iter().find(|&quote| {
        let opening = head
            .rfind(quote)
            .filter(|_| head.matches(quote).count() % 2 == 1);
        // An apostrophe opens nothing.
        opening.is_some_and(|at| !head[..at].ends_with(char::is_alphanumeric))
    });
    let ends = |(at, c): &(usize, char)| {
        let rest = &text[*at..];
        ends_word(*c)
            || Some(*c) == open_quote
            || match c {
                ';' => {
                    before.trim_end().ends_with(';')
                        || form == Form::Setting && starts_a_setting(&rest[1..])
                }
                '&' => before.ends_with(['?', '&']),
                '<' => before.ends_with('<') && rest.starts_with("</"),
                '\\' => open_quote.is_some() && rest[1..].starts_with(['n', 'r', '"']),
                _ => false,
            }
    };
    let word = &text[..text
        .char_indices()
        .find(ends)
        .map_or(text.len(), |(at, _)| at)];
    let is_open =
        |open: char, close: char| head.matches(open).count() > head.matches(close).count();
    let is_followed = word.len() < text.len();
    word.trim_end_matches(|c| match c {
        ')' => is_open('(', ')'),
        ']' => is_open('[', ']'),
        '}' => is_open('{', '}'),
        ',' => is_followed || form == Form::Code,
        ';' => form == Form::Code,
        '.' => !matches!(form, Form::Setting | Form::Argument),
        _ => false,
    })
}

/// Whether the text goes on as a connection string does, with `Name=`.
fn starts_a_setting(text: &str) -> bool {
    let name = text
        .bytes()
        .take(32)
        .take_while(u8::is_ascii_alphabetic)
        .count();
    name >= 3 && text[name..].starts_with('=')
}
