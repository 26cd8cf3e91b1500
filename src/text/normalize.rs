//! Removes the differences of spelling that a search should not see.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use unicode_normalization::{UnicodeNormalization, char::decompose_canonical};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)\[REDACTED-([a-z0-9_-]+)\]").expect("the pattern is valid")
});

/// Soft hyphens, joiners, direction marks, variation selectors and skin tones.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}]+")
        .expect("the pattern is valid")
});

/// Prepares a text for splitting: NFKC, one apostrophe, one hyphen, nothing invisible, and each
/// placeholder reduced to its kind. Case is kept, since it tells an acronym from a stop word.
pub(super) fn clean(text: &str) -> Cow<'_, str> {
    let text = PLACEHOLDER.replace_all(text, " $1 ");
    if text.is_ascii() {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '’' | '‘' | 'ʼ' | 'ʻ' | '´' => plain.push('\''),
            '\u{2010}'..='\u{2013}' | '\u{2212}' => plain.push('-'),
            '♯' => plain.push('#'),
            // NFKC would make letters or digits of these, and attach them to the word before.
            '™' | '℠' | '©' | '®' | '\u{200B}' => plain.push(' '),
            '¼'..='¾' | '⅐'..='⅞' => plain.extend([' ', c]),
            // Digits of any script.
            _ if c.is_numeric() && !c.is_ascii() => match deunicode::deunicode_char(c) {
                Some(digit) if matches!(digit.as_bytes(), [b'0'..=b'9']) => plain.push_str(digit),
                _ => plain.push(c),
            },
            _ => plain.push(c),
        }
    }
    Cow::Owned(INVISIBLE.replace_all(&plain, "").nfkc().collect())
}

/// A word in lower case and without accents. Marks that make another letter stay: dakuten,
/// Indic and Thai vowels, the breve of й.
pub(super) fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(word.len());
    for c in word.chars().flat_map(char::to_lowercase) {
        match c {
            // Latin, Greek and Arabic.
            '\0'..='\u{3FF}' | '\u{600}'..='\u{6FF}' | '\u{1E00}'..='\u{1FFF}' => {
                decompose_canonical(c, |part| push_plain(&mut folded, part));
            }
            _ => push_plain(&mut folded, c),
        }
    }
    folded
}

fn push_plain(word: &mut String, c: char) {
    match c {
        // Accents, and the frame of a keycap.
        '\u{300}'..='\u{36F}'
        | '\u{1AB0}'..='\u{1AFF}'
        | '\u{1DC0}'..='\u{1DFF}'
        | '\u{20D0}'..='\u{20FF}' => {}
        // Hebrew and Arabic vowel points, which most writing leaves out, and the Arabic stretch mark.
        '\u{591}'..='\u{5C7}' | '\u{64B}'..='\u{65F}' | '\u{670}' | '\u{640}' => {}
        // Letters that Unicode does not decompose.
        'ß' => word.push_str("ss"),
        'æ' => word.push_str("ae"),
        'œ' => word.push_str("oe"),
        'þ' => word.push_str("th"),
        'đ' | 'ð' => word.push('d'),
        'ħ' => word.push('h'),
        'ı' => word.push('i'),
        'ł' => word.push('l'),
        'ø' => word.push('o'),
        'ŧ' => word.push('t'),
        'ς' => word.push('σ'),
        'ё' | 'ѐ' => word.push('е'),
        'ѝ' => word.push('и'),
        // Persian and Urdu keyboards give other forms of the same letters.
        'ک' | 'ڪ' => word.push('ك'),
        'ی' | 'ى' | 'ے' => word.push('ي'),
        'ة' | 'ہ' | 'ە' => word.push('ه'),
        'ٱ' => word.push('ا'),
        // Hindi is written with and without the nukta, and with either nasal mark.
        '\u{93C}' => {}
        '\u{901}' => word.push('\u{902}'),
        _ => word.push(c),
    }
}
