//! Terms as hashes, and the ways in which two terms can be alike without being equal.
//!
//! A memory's term is filed under its own key, and under those of its beginnings and endings. A
//! query's term looks for those, for its own beginnings and endings, and for its likely misspellings.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// A hashed term, or part of one. Every gateway makes the same.
pub(super) type Key = u32;

/// The fewest characters in a part. Shorter ones match by chance: car, carpet.
const PART: usize = 4;
/// The fewest characters in a term that may be misspelt. Shorter ones are mostly other words.
const MISSPELT: usize = 5;
/// No word is longer.
const LONGEST: usize = 24;

/// How a query's term matches a memory's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    Same,
    /// One begins or ends with the other: postgres and PostgreSQL, Allergie and Erdnussallergie.
    Part,
    /// A letter is added, missing, changed or swapped with the next.
    Typo,
}

pub(super) fn key(term: &str) -> Key {
    (FxBuildHasher.hash_one(term) >> 16) as Key
}

/// The key that a term is filed under for having this part.
fn part_key(part: &str) -> Key {
    !key(part)
}

/// Numbers and codes match only themselves.
fn is_word(term: &str) -> bool {
    term.len() > PART && !term.contains(|c: char| c.is_numeric() || c.is_ascii_punctuation())
}

/// Calls `visit` with each beginning that leaves two characters or more, and each ending that leaves three.
fn each_part<'t>(term: &'t str, mut visit: impl FnMut(&'t str)) {
    let length = term.chars().count();
    if length > LONGEST || !is_word(term) {
        return;
    }
    for (before, (at, _)) in term.char_indices().enumerate() {
        if before >= PART && length - before >= 2 {
            visit(&term[..at]);
        }
        if before >= 3 && length - before >= PART {
            visit(&term[at..]);
        }
    }
}

/// Calls `visit` with each key that a memory's term is filed under.
pub(super) fn each_filed(term: &str, mut visit: impl FnMut(Key)) {
    visit(key(term));
    each_part(term, |part| visit(part_key(part)));
}

/// Calls `visit` with each other whole term that is like this one.
pub(super) fn each_alike(term: &str, mut visit: impl FnMut(&str, Likeness)) {
    each_part(term, |part| visit(part, Likeness::Part));
    let starts = Vec::from_iter(term.char_indices().map(|(at, _)| at).chain([term.len()]));
    let length = starts.len() - 1;
    if !is_word(term) || !(MISSPELT..=LONGEST).contains(&length) {
        return;
    }
    // The letters of the term's own script. Each has them within 128 code points.
    let block = term
        .chars()
        .next()
        .map_or(0, |first| u32::from(first) & !0x7F);
    let letters = (block..block + 0x80).filter_map(char::from_u32);
    let letters = Vec::from_iter(letters.filter(|c| c.is_alphabetic() && !c.is_uppercase()));
    let mut typo = String::with_capacity(term.len() + 4);
    // People seldom get the first letter wrong, and a change there mostly makes another word.
    for at in 1..=length {
        let piece =
            |from: usize, to: usize| &term[starts[from.min(length)]..starts[to.min(length)]];
        let (head, this, rest) = (piece(0, at), piece(at, at + 1), piece(at + 1, length));
        typo.clear();
        typo.push_str(head);
        let mut spell = |letter: Option<char>, ending: [&str; 2]| {
            typo.truncate(head.len());
            typo.extend(letter);
            ending
                .iter()
                .filter(|piece| !piece.is_empty())
                .for_each(|piece| typo.push_str(piece));
            if typo != term {
                visit(&typo, Likeness::Typo);
            }
        };
        spell(None, [rest, ""]);
        spell(rest.chars().next(), [this, piece(at + 2, length)]);
        let onward = piece(at, length);
        for letter in &letters {
            spell(Some(*letter), [onward, ""]);
            spell(Some(*letter), [rest, ""]);
        }
    }
}

/// Calls `visit` with each key that a query's term looks for.
pub(super) fn each_sought(term: &str, mut visit: impl FnMut(Key, Likeness)) {
    visit(key(term), Likeness::Same);
    visit(part_key(term), Likeness::Part);
    each_alike(term, |other, likeness| visit(key(other), likeness));
}
