//! International bank account numbers: a country, its length and the ISO 7064 checksum.

use std::ops::Range;

use super::scan::Text;

/// The IBAN whose check digits start at `digit`, written solid or in groups.
pub(super) fn around(text: Text, digit: usize) -> Option<Range<usize>> {
    let start = digit.checked_sub(2)?;
    let head = [0, 1, 2, 3].map(|offset| text.at(start + offset).to_ascii_uppercase());
    let len = length_in(&head[..2])?;
    let labelled = text
        .text
        .get(start.saturating_sub(4)..start)
        .is_some_and(|word| word.eq_ignore_ascii_case("iban"));
    if !head[3].is_ascii_digit() || text.continues_word(start) && !labelled {
        return None;
    }
    let mut end = start + head.len();
    let mut remainder = 0;
    for _ in head.len()..len {
        end += usize::from(matches!(text.at(end), b' ' | b'-' | b'.' | b'\n'));
        remainder = append(remainder, text.at(end))?;
        end += 1;
    }
    let remainder = head.into_iter().try_fold(remainder, append)?;
    let in_uuid = text.text[start..end].contains('-')
        && (text.before(start, 1) == b'-' || text.at(end) == b'-');
    (remainder == 1 && !in_uuid && !text.at(end).is_ascii_alphanumeric()).then_some(start..end)
}

/// The remainder modulo 97 after one more character, where A is 10 and Z is 35.
fn append(remainder: u32, byte: u8) -> Option<u32> {
    let value = char::from(byte).to_digit(36)?;
    Some((remainder * if value < 10 { 10 } else { 100 } + value) % 97)
}

fn length_in(country: &[u8]) -> Option<usize> {
    Some(match country {
        b"NO" => 15,
        b"BE" => 16,
        b"DK" | b"FI" | b"FK" | b"FO" | b"GL" | b"NL" | b"SD" => 18,
        b"MK" | b"SI" => 19,
        b"AT" | b"BA" | b"EE" | b"KZ" | b"LT" | b"LU" | b"MN" | b"XK" => 20,
        b"CH" | b"HR" | b"LI" | b"LV" => 21,
        b"BG" | b"BH" | b"CR" | b"DE" | b"GB" | b"GE" | b"IE" | b"ME" | b"RS" | b"VA" => 22,
        b"AE" | b"GI" | b"IL" | b"IQ" | b"OM" | b"SO" | b"TL" => 23,
        b"AD" | b"CZ" | b"ES" | b"MD" | b"PK" | b"RO" | b"SA" | b"SE" | b"SK" | b"TN" | b"VG" => 24,
        b"LY" | b"PT" | b"ST" => 25,
        b"IR" | b"IS" | b"TR" => 26,
        b"BI" | b"DJ" | b"FR" | b"GR" | b"IT" | b"MC" | b"MR" | b"SM" => 27,
        b"AL" | b"AZ" | b"BY" | b"CY" | b"DO" | b"GT" | b"HN" | b"HU" | b"LB" | b"NI" | b"PL"
        | b"SV" => 28,
        b"BR" | b"EG" | b"PS" | b"QA" | b"UA" => 29,
        b"JO" | b"KW" | b"MU" | b"YE" => 30,
        b"MT" | b"SC" => 31,
        b"LC" => 32,
        b"RU" => 33,
        _ => return None,
    })
}
