//! Phone numbers. They have no checksum, so the less telling the layout, the more the words must say.

use super::cue::Cue;
use super::number::{Number, Setting, value};

pub(super) fn is_phone(number: &Number, setting: &Setting) -> bool {
    let before = setting.before;
    let named = before.leads(Cue::Phone) || setting.after == Cue::Phone;
    if number.plus {
        return is_international(number, named || before.leads(Cue::Dial));
    }
    let digits = number.digits();
    let longest = if digits.starts_with(b"00") || number.sizes().len() == 1 {
        15
    } else {
        13
    };
    if digits.len() > longest || value(digits) == 0 || is_date(number) || is_dotted_value(number) {
        return false;
    }
    if has_bracketed_area_code(number) {
        return true;
    }
    if is_north_american(number, setting) || is_national(number) && !setting.crowded {
        return named || before.has(Cue::Phone) || !before.is_other_number();
    }
    if before.is_other_number() || number.sizes()[1..].contains(&1) && !named {
        return false;
    }
    let dialled = before.leads(Cue::Dial);
    let placed = before.names(Cue::Place) || setting.after == Cue::Place;
    let mentioned =
        matches!(before.nearest, Cue::Phone | Cue::Dial) && (dialled || !before.assigned);
    if named {
        !(digits.len() == 13 && is_timestamp(digits) && number.sizes().len() == 1)
    } else if number.sizes().len() == 1 {
        let short_or_foreign = dialled && before.linked && digits.len() <= 13;
        !is_timestamp(digits)
            && !is_date_ending_in_year(digits)
            && (short_or_foreign || (mentioned || placed) && is_dialable(digits))
    } else if is_round(number) || is_span_of_years_or_hours(number) {
        false
    } else {
        dialled || placed || mentioned && !setting.crowded && !is_in_thousands(number)
    }
}

fn is_international(number: &Number, called: bool) -> bool {
    let (digits, sizes) = (number.digits(), number.sizes());
    // A trunk zero after the country code, as in +44 (0)20, is not dialled.
    let trunk = usize::from(sizes.len() > 1 && digits[sizes[0]] == b'0');
    let len = digits.len() - trunk;
    let usual = usual_length(digits);
    let mut read = 0;
    let swallows_next_number = sizes.iter().zip(number.joints()).any(|(size, &joint)| {
        read += size;
        joint == b' ' && Some(read.saturating_sub(trunk)) == usual
    });
    if len > 15 || swallows_next_number || is_date(number) {
        return false;
    }
    if called {
        return true;
    }
    let decimal = number.joints().ends_with(b".")
        && number
            .joints()
            .iter()
            .filter(|&&joint| joint == b'.')
            .count()
            == 1;
    let amount = (sizes.len() == 1 || is_in_thousands(number)) && digits.ends_with(b"00000")
        || is_in_thousands(number) && len < 10;
    let shortest = match (sizes, usual) {
        ([_], Some(10)) => 10,
        ([_], _) => 11,
        _ => 8,
    };
    match digits[0] {
        b'0' => false,
        b'1' | b'7' => len == 11 && !amount && (!decimal || sizes == [1, 10]),
        _ => len >= shortest && !amount && !decimal,
    }
}

/// The length, with the country code, of nearly every number in a country that has such a length.
fn usual_length(digits: &[u8]) -> Option<usize> {
    match value(&digits[..2]) {
        45 | 47 | 65 => Some(10),
        10..=19 | 70..=79 | 27 | 31 | 33 | 34 | 41 | 48 | 61 => Some(11),
        44 | 52 | 81 | 90 | 91 => Some(12),
        55 | 86 => Some(13),
        _ => None,
    }
}

/// `(555) 123-4567`, `(020) 7946 0958`, `8 (495) 123-45-67`; not the citation `(2019) 1234-1256`.
fn has_bracketed_area_code(number: &Number) -> bool {
    let (digits, sizes) = (number.digits(), number.sizes());
    match (number.bracketed, sizes) {
        (Some(0), [3, 3, 4, _, ..]) => false,
        (Some(0), [2 | 3, 3..=8, ..]) if digits[0] != b'0' => {
            matches!(digits.len(), 10 | 11) && !number.joints()[1..].contains(&b'.')
                || sizes == [3, 3, 4]
        }
        (Some(0), [2..=5, 2..=8, ..]) => digits[0] == b'0' && (9..=12).contains(&digits.len()),
        (Some(1), [1, 3, ..]) => matches!(digits[0], b'1' | b'8') && digits.len() == 11,
        _ => false,
    }
}

fn is_north_american(number: &Number, setting: &Setting) -> bool {
    let digits = number.digits();
    let prefixed = match number.sizes() {
        [3, 3, 4] => true,
        [1, 3, 3, 4] => digits[0] == b'1',
        [3, 3, 3, 4] => digits.starts_with(b"001"),
        _ => false,
    };
    if !prefixed {
        return false;
    }
    if number.joints().ends_with(b" ") {
        // Spaces alone could be three values, so the area code must be a possible one.
        digits[digits.len() - 10] >= b'2'
            && number.joined_by(b' ')
            && !setting.crowded
            && !is_round(number)
    } else {
        number.joints() != b" ." && !(is_round(number) && digits[digits.len() - 10] < b'2')
    }
}

/// A grouped number that starts with a trunk zero, as in most of the world, or a Chinese mobile.
fn is_national(number: &Number) -> bool {
    let (digits, sizes) = (number.digits(), number.sizes());
    if sizes == [3, 4, 4] && matches!(digits, [b'1', b'3'..=b'9', ..]) {
        return !is_round(number);
    }
    // Lottery draws and byte dumps are pairs too.
    let listed = number.joined_by(b' ')
        && sizes.iter().all(|&size| size == 2)
        && (number.values().is_sorted() || number.values().filter(|&pair| pair < 10).count() > 2);
    let lengths = if digits.starts_with(b"00") {
        12..=15
    } else {
        10..=11
    };
    matches!(
        digits,
        [b'0', b'1'..=b'9', ..] | [b'0', b'0', b'2'..=b'9', ..]
    ) && lengths.contains(&digits.len())
        && matches!(sizes, [2..=5, _, ..])
        && !sizes.contains(&1)
        && !listed
}

/// Whether ungrouped digits are as long as a whole national number, and start as one may.
fn is_dialable(digits: &[u8]) -> bool {
    matches!(
        (digits[0], digits.len()),
        (b'0', 10..=12) | (b'1', 11) | (b'2'..=b'9', 10)
    ) && !digits.ends_with(b"00000")
        && !is_near_power_of_two(value(digits))
}

/// Limits and bit masks, such as 2147483647.
fn is_near_power_of_two(value: u64) -> bool {
    value.is_power_of_two() || (value + 1).is_power_of_two()
}

/// Unix time in seconds or milliseconds from 2011 to 2033, or `YYYYMMDD` and perhaps a time.
fn is_timestamp(digits: &[u8]) -> bool {
    match digits.len() {
        10 | 13 => (13..20).contains(&value(&digits[..2])),
        8 | 12 | 14 => {
            is_year(value(&digits[..4]))
                && is_month_and_day(value(&digits[4..6]), value(&digits[6..8]))
        }
        _ => false,
    }
}

/// `DDMMYYYY` or `MMDDYYYY`.
fn is_date_ending_in_year(digits: &[u8]) -> bool {
    digits.len() == 8 && is_year(value(&digits[4..])) && {
        let (a, b) = (value(&digits[..2]), value(&digits[2..4]));
        is_month_and_day(a, b) || is_month_and_day(b, a)
    }
}

fn is_date(number: &Number) -> bool {
    let mut values = number.values();
    let [a, b, c] = [(); 3].map(|()| values.next().unwrap_or(0));
    let either_order = is_month_and_day(a, b) || is_month_and_day(b, a);
    match (number.sizes(), number.joints()) {
        ([4, 1 | 2, 1 | 2, ..], _) => is_year(a) && is_month_and_day(b, c),
        ([1 | 2, 1 | 2, 4, ..], _) => is_year(c) && either_order,
        ([2, 2, 2, ..], [b'-' | b'.', b'-' | b'.', b' ', ..]) => either_order,
        ([8, ..], [_, ..]) => is_timestamp(&number.digits()[..8]),
        _ => false,
    }
}

fn is_year(value: u64) -> bool {
    (1900..2100).contains(&value)
}

fn is_month_and_day(month: u64, day: u64) -> bool {
    (1..=12).contains(&month) && (1..=31).contains(&day)
}

/// A decimal, a version or an IPv4 address.
fn is_dotted_value(number: &Number) -> bool {
    let dots = number
        .joints()
        .iter()
        .filter(|&&joint| joint == b'.')
        .count();
    match dots {
        0 => false,
        1 => number.bracketed.is_none(),
        _ => {
            let quad = number.sizes().len() == 4 && number.values().all(|part| part < 256);
            quad || number.sizes()[1..]
                .iter()
                .any(|size| !(2..=4).contains(size))
        }
    }
}

/// `1 250 000` or `1.250.000`.
fn is_in_thousands(number: &Number) -> bool {
    matches!(number.sizes(), [1..=3, rest @ ..] if rest.iter().all(|&size| size == 3))
        && !number.joints().contains(&b'-')
}

/// Values that someone chose: `500-1000`, `256 512 1024`.
fn is_round(number: &Number) -> bool {
    number
        .values()
        .all(|part| part.is_multiple_of(50) || part.is_power_of_two())
}

/// `2019-2023` or `0900-1730`.
fn is_span_of_years_or_hours(number: &Number) -> bool {
    let is_hour = |part: u64| part <= 2400 && matches!(part % 100, 0 | 15 | 30 | 45);
    number.sizes() == [4, 4] && (number.values().all(is_year) || number.values().all(is_hour))
}

/// A number's country code, if it is written with one, and its digits without that or a trunk prefix.
pub(super) fn split(number: &str) -> (Option<u64>, String) {
    let digits = number.replace(|c: char| !c.is_ascii_digit(), "");
    let is_international = number.contains('+') || digits.starts_with("00");
    let digits = digits.trim_start_matches('0');
    let length = match digits.get(..2).map(|first| value(first.as_bytes())) {
        _ if !is_international => 0,
        Some(10..=19 | 70..=79) => 1,
        Some(
            20
            | 27
            | 30..=34
            | 36
            | 39..=41
            | 43..=49
            | 51..=58
            | 60..=66
            | 81
            | 82
            | 84
            | 86
            | 90..=95
            | 98,
        ) => 2,
        _ => 3,
    };
    let (code, national) = digits.split_at(length.min(digits.len()));
    let national = national.trim_start_matches('0');
    // North America's trunk prefix. Chinese mobiles lose their first digit too, however they are written.
    let national = national
        .strip_prefix('1')
        .filter(|rest| rest.len() == 10)
        .unwrap_or(national);
    (code.parse().ok(), national.to_owned())
}
