//! A flat scan of GraphQL or JSON text that skips strings and comments.
//!
//! It agrees with async-graphql's grammar on where each string and comment ends, for as long as
//! that grammar accepts the text. Past a syntax error the two may differ, but the parser has
//! stopped by then.

/// The parts of the text that the guard cares about.
pub(super) enum Token<'a> {
    Open,
    Close,
    At,
    Name(&'a str),
    Number(&'a str),
    /// A string that is no block string, from its opening quote.
    Text(std::ops::Range<usize>),
    /// A `"""` at this offset that is never closed. The parser would read it again as an empty
    /// string and a quote, and go on to parse what the scan took for its content.
    OpenBlockString(usize),
}

/// Yields the tokens of `source`, in linear time.
pub(super) fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = source.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            let byte = *bytes.get(start)?;
            at += 1;
            match byte {
                b'{' | b'[' | b'(' => return Some(Token::Open),
                b'}' | b']' | b')' => return Some(Token::Close),
                b'@' => return Some(Token::At),
                b'#' => at = skip(bytes, at, |b| b != b'\n' && b != b'\r'),
                b'"' if bytes[at..].starts_with(b"\"\"") => match block_string_end(bytes, at + 2) {
                    Some(end) => at = end,
                    None => {
                        at = bytes.len();
                        return Some(Token::OpenBlockString(start));
                    }
                },
                b'"' => {
                    at = string_end(bytes, at);
                    return Some(Token::Text(start..at.min(bytes.len())));
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                    at = skip(bytes, at, |b| b.is_ascii_alphanumeric() || b == b'_');
                    return Some(Token::Name(&source[start..at]));
                }
                b'-' | b'0'..=b'9' => {
                    if let Some(end) = number_end(bytes, start) {
                        at = end;
                        return Some(Token::Number(&source[start..at]));
                    }
                }
                _ => {}
            }
        }
    })
}

fn skip(bytes: &[u8], mut at: usize, keep_going: impl Fn(u8) -> bool) -> usize {
    while at < bytes.len() && keep_going(bytes[at]) {
        at += 1;
    }
    at
}

fn string_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = skip(bytes, at, |b| b != b'"' && b != b'\\');
        match bytes.get(at) {
            Some(b'\\') => at += 2,
            _ => return at + 1,
        }
    }
}

/// The only escape in a block string is `\"""`; a backslash does not escape a backslash.
fn block_string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match &bytes[at..] {
            [] => return None,
            [b'\\', b'"', b'"', b'"', ..] => at += 4,
            [b'"', b'"', b'"', ..] => return Some(at + 3),
            _ => at += 1,
        }
    }
}

fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from| Some(skip(bytes, from, |b| b.is_ascii_digit())).filter(|&end| end > from);
    let first = start + usize::from(bytes[start] == b'-');
    let mut end = if bytes.get(first) == Some(&b'0') {
        first + 1
    } else {
        digits(first)?
    };
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1).unwrap_or(end);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let sign = usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end = digits(end + 1 + sign).unwrap_or(end);
    }
    Some(end)
}
