//! Undoes what could disguise a match: invisible characters, and other forms of ASCII ones.

use super::Match;

/// Stands for an invisible character when it is read as a break. No finder matches across it.
const BREAK: char = '\u{1}';

/// The zeros of the decimal scripts in common use: Arabic, Persian, the Indic ones, Thai, Lao,
/// Tibetan, Myanmar and Khmer.
const ZEROS: [u32; 16] = [
    0x660, 0x6F0, 0x966, 0x9E6, 0xA66, 0xAE6, 0xB66, 0xBE6, 0xC66, 0xCE6, 0xD66, 0xE50, 0xED0,
    0xF20, 0x1040, 0x17E0,
];

/// Runs `search` on each way to read `text`, and adds its matches to `found` with offsets in
/// `text`. `search` must return them in order and not overlapping.
///
/// An invisible character may sit inside a match, or be all that parts it from the next word, so
/// a text that has one is read both ways.
pub(super) fn each_reading(
    text: &str,
    found: &mut Vec<Match>,
    search: impl Fn(&str) -> Vec<Match>,
) {
    if text.is_ascii() || text.chars().all(|c| plain(c) == c) {
        *found = search(text);
        return;
    }
    for keep_breaks in [false, true] {
        let read = |c| Some(plain(c)).filter(|&c| keep_breaks || c != BREAK);
        let reading: String = text.chars().filter_map(read).collect();
        let mut matches = search(&reading);
        restore_offsets(text, read, &mut matches);
        found.append(&mut matches);
        if !text.chars().any(|c| plain(c) == BREAK) {
            break;
        }
    }
}

fn restore_offsets(text: &str, read: impl Fn(char) -> Option<char>, matches: &mut [Match]) {
    let mut matches = matches.iter_mut().peekable();
    let (mut folded, mut start) = (0, 0);
    for (at, original) in text.char_indices() {
        let Some(next) = matches.peek() else { return };
        let Some(c) = read(original) else { continue };
        if folded == next.range.start {
            start = at;
        }
        folded += c.len_utf8();
        if let Some(ended) = matches.next_if(|next| next.range.end == folded) {
            ended.range = start..at + original.len_utf8();
        }
    }
}

/// The text without its disguises.
pub(super) fn undisguised(text: &str) -> String {
    text.chars().map(plain).filter(|&c| c != BREAK).collect()
}

/// The ASCII character that `c` passes for, [`BREAK`] if it is invisible, or else `c`.
fn plain(c: char) -> char {
    let code = u32::from(c);
    let ascii = |code: u32| char::from(code as u8);
    match code {
        0..0xA0 => c,
        0xAD | 0x34F | 0x61C | 0x180E | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x206F => {
            BREAK
        }
        0x20E3 | 0xFE00..=0xFE0F | 0xFEFF | 0xE0000..=0xE01EF => BREAK,
        0xA0 | 0x2000..=0x200A | 0x202F | 0x205F | 0x3000 => ' ',
        0x2010..=0x2013 | 0x2212 | 0xFE63 => '-',
        0xFE6B => '@',
        0xFF01..=0xFF5E => ascii(code - 0xFEE0),
        0x1D7CE..=0x1D7FF => ascii(0x30 + (code - 0x1D7CE) % 10),
        0x660..0x17EA => ZEROS
            .iter()
            .find(|&&zero| (zero..zero + 10).contains(&code))
            .map_or(c, |zero| ascii(0x30 + code - zero)),
        _ => c,
    }
}
