//! Runs the finders that a text could concern, and gives them a common view of it.

use super::{cookie, password};
use std::ops::Range;

use super::context::Nearby;
use super::{Category, Match, email, ip, number, secret, url};

const DIGIT: u8 = 1;
const DOT: u8 = 2;
const COLON: u8 = 4;
const AT: u8 = 8;
const TOKEN: u8 = 16;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => DIGIT | TOKEN,
            b'.' => DOT | TOKEN,
            b':' => COLON,

            b'@' | b'%' => AT,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'-' | b'+' | b'/' | b'~' => TOKEN,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// Whether `byte` can be part of a key or token.
pub(super) fn is_token_byte(byte: u8) -> bool {
    CLASSES[usize::from(byte)] & TOKEN != 0
}

/// Every match of every category, unsorted and perhaps overlapping.
///
/// What a span is does not depend on what the caller wants: an IBAN's digits are never a card.
pub(super) fn candidates(text: &str, label: &str) -> Vec<Match> {
    let present = text
        .bytes()
        .fold(0, |all, byte| all | CLASSES[usize::from(byte)]);
    let has = |classes| present & classes == classes;
    let text = Text { text, label };
    let mut found = Found(Vec::new());
    secret::find(text, &mut found);
    password::find(text, &mut found);
    if has(DIGIT) {
        cookie::find(text, &mut found);
    }
    if has(DIGIT) {
        number::find(text, &mut found);
    }
    if has(DIGIT | DOT) {
        ip::find_v4(text, &mut found);
    }
    if has(COLON) {
        ip::find_v6(text, &mut found);
        url::find(text, &mut found);
    }
    if has(AT | DOT) {
        email::find(text, &mut found);
    }
    found.0
}

/// Where finders put their matches.
pub(super) struct Found(Vec<Match>);

impl Found {
    pub fn add(&mut self, category: Category, range: Range<usize>) {
        self.0.push(Match { category, range });
    }
}

/// A folded text and its label. Bytes outside the text read as 0, so its ends need no special case.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub text: &'a str,
    pub label: &'a str,
}

impl Text<'_> {
    pub fn at(self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    /// The byte `distance` places before `at`.
    pub fn before(self, at: usize, distance: usize) -> u8 {
        self.at(at.wrapping_sub(distance))
    }

    /// The first position from `from` on whose byte passes `test`.
    fn next(self, from: usize, test: impl Fn(u8) -> bool) -> Option<usize> {
        let rest = self.text.as_bytes().get(from..)?;
        rest.iter().position(|&byte| test(byte)).map(|n| from + n)
    }

    /// As [`next`](Self::next), for bytes that are far apart: whole blocks are tested without
    /// branches, which the compiler turns into vector instructions.
    pub fn seek(self, mut from: usize, test: impl Fn(u8) -> bool) -> Option<usize> {
        let (blocks, _) = self.text.as_bytes().get(from..)?.as_chunks::<32>();
        let misses = |block: &&[u8; 32]| !block.iter().fold(false, |any, &byte| any | test(byte));
        from += 32 * blocks.iter().take_while(misses).count();
        self.next(from, test)
    }

    /// The end of the run of bytes from `from` that pass `test`.
    pub fn run_end(self, from: usize, test: impl Fn(u8) -> bool) -> usize {
        self.next(from, |byte| !test(byte))
            .unwrap_or(self.text.len())
    }

    /// The start of the run of bytes up to `to` that pass `test`.
    pub fn run_start(self, to: usize, test: impl Fn(u8) -> bool) -> usize {
        let head = &self.text.as_bytes()[..to];
        head.iter()
            .rposition(|&byte| !test(byte))
            .map_or(0, |n| n + 1)
    }

    /// Whether a letter or digit comes just before `at`. The end of an escape such as `\n` or
    /// `%20` does not count: logs and URLs are full of them.
    pub fn continues_word(self, at: usize) -> bool {
        let (last, second) = (self.before(at, 1), self.before(at, 2));
        let escaped = self.is_escape_letter(at.wrapping_sub(1))
            || self.before(at, 3) == b'%' && matches!(second, b'0' | b'2' | b'3');
        last.is_ascii_alphanumeric() && !escaped
    }

    /// Whether the byte at `at` is the letter of `\n`, `\r` or `\t`.
    pub fn is_escape_letter(self, at: usize) -> bool {
        self.before(at, 1) == b'\\' && matches!(self.at(at), b'n' | b'r' | b't')
    }

    /// The line up to `at`, or as much of its end as fits in `limit` bytes.
    pub fn line_before(&self, at: usize, limit: usize) -> &str {
        let head = &self.text[self.text.ceil_char_boundary(at.saturating_sub(limit))..at];
        head.rsplit('\n').next().unwrap_or(head)
    }

    /// What the words before `at` say of the value that starts there.
    pub fn nearby(self, at: usize) -> Nearby {
        Nearby::before(&self.text[..at], self.label)
    }
}
