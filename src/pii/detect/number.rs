//! Cuts runs of digits into numbers, and asks what each one is.

use super::context::{self, Nearby};
use super::cue::Cue;
use super::scan::{Found, Text};
use super::{Category, card, iban, phone, ssn};

/// The shortest local phone number, and the longest card.
const MIN_DIGITS: usize = 7;
const MAX_DIGITS: usize = 19;
const MAX_GROUPS: usize = 8;

/// Groups of digits and what joins them.
#[derive(Default)]
pub(super) struct Number {
    digits: [u8; MAX_DIGITS],
    len: usize,
    sizes: [usize; MAX_GROUPS],
    /// What comes before each group: a space, `-`, `.` or `/`. A bracket counts as a space.
    joints: [u8; MAX_GROUPS],
    ends: [usize; MAX_GROUPS],
    count: usize,
    /// It starts with `+`.
    pub plus: bool,
    /// The group that is in brackets.
    pub bracketed: Option<usize>,
}

/// A number's surroundings.
pub(super) struct Setting {
    pub before: Nearby,
    pub after: Cue,
    /// It has spaces, and so does a longer row of numbers that it is part of.
    pub crowded: bool,
}

impl Number {
    /// The digits, in ASCII.
    pub fn digits(&self) -> &[u8] {
        &self.digits[..self.len]
    }

    /// How many digits each group has.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes[..self.count]
    }

    /// What lies between the groups.
    pub fn joints(&self) -> &[u8] {
        &self.joints[1..self.count]
    }

    /// Whether every joint is `joint`.
    pub fn joined_by(&self, joint: u8) -> bool {
        self.joints().iter().all(|&each| each == joint)
    }

    /// The value of each group.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        self.sizes().iter().scan(0, |at, size| {
            *at += size;
            Some(value(&self.digits[*at - size..*at]))
        })
    }

    /// Reads as many groups as fit, from the digit at `first`. Also returns where the number starts.
    fn read(text: Text, first: usize) -> (usize, Self) {
        let mut number = Self::default();
        let (mut start, mut at, mut joint) = (first, first, b' ');
        while number.count < MAX_GROUPS {
            let mut end = text.run_end(at, |byte| byte.is_ascii_digit());
            let size = end - at;
            let Some(room) = number.digits.get_mut(number.len..number.len + size) else {
                break;
            };
            room.copy_from_slice(&text.text.as_bytes()[at..end]);
            let signed = usize::from(text.before(at, 1) == b'+');
            let opened = text.before(at, 1 + signed) == b'(';
            let bracketed = opened && text.at(end) == b')' && size <= 5;
            if at == first {
                start -= signed + usize::from(bracketed);
                start -= usize::from(bracketed && text.before(start, 1) == b'+');
                number.plus = text.text[start..first].contains('+');
            } else if opened && !bracketed {
                break;
            }
            if bracketed {
                number.bracketed = Some(number.count);
                end += 1;
            }
            (number.sizes[number.count], number.joints[number.count]) = (size, joint);
            number.ends[number.count] = end;
            number.count += 1;
            number.len += size;
            // A slash sets off an area code; anywhere else it parts two values.
            let area_code = number.count == 1 + usize::from(number.plus) && (2..=5).contains(&size);
            let Some(next) = next_group(text, end, area_code) else {
                break;
            };
            (joint, at) = next;
        }
        (start, number)
    }

    fn drop_last_group(&mut self) {
        self.count -= 1;
        self.len -= self.sizes[self.count];
        self.bracketed = self.bracketed.filter(|&group| group < self.count);
    }
}

/// The value of at most 19 ASCII digits.
pub(super) fn value(digits: &[u8]) -> u64 {
    digits
        .iter()
        .fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}

/// The joint at `end` and the start of the group after it.
fn next_group(text: Text, end: usize, allow_slash: bool) -> Option<(u8, usize)> {
    let (joint, width) = match [text.at(end), text.at(end + 1), text.at(end + 2)] {
        [b' ', b'-', b' '] => (b' ', 3),
        [b' ', b'/', b' '] if allow_slash => (b'/', 3),
        [b' ', b' ', _] => (b' ', 2),
        // Japanese keyboards give the long-vowel mark for a hyphen.
        [0xE3, 0x83, 0xBC] => (b'-', 3),
        [b'/', ..] if allow_slash => (b'/', 1),
        [joint @ (b' ' | b'-' | b'.'), ..] => (joint, 1),
        _ => (b' ', 0),
    };
    let at = end + width + usize::from(text.at(end + width) == b'(');
    text.at(at).is_ascii_digit().then_some((joint, at))
}

/// Finds cards, SSNs, phone numbers and IBANs.
pub(super) fn find(text: Text, found: &mut Found) {
    let mut from = 0;
    // Where the group after the last unmatched one starts, and that one's size.
    let mut row = None;
    while let Some(first) = text.seek(from, |byte| byte.is_ascii_digit()) {
        let group_end = text.run_end(first, |byte| byte.is_ascii_digit());
        if card::is_named_code(text, first..group_end) {
            found.add(Category::CreditCard, first..group_end);
        }
        let previous = row
            .take()
            .filter(|&(next, _)| next == first)
            .map(|(_, size)| size);
        if let Some(range) = iban::around(text, first) {
            from = range.end;
            found.add(Category::Iban, range);
            continue;
        }
        // In a row of equal groups, some window would sooner or later pass a checksum.
        let mid_row = previous == Some(group_end - first) && !is_joined(text, group_end);
        if !mid_row && let Some((category, start, end)) = longest(text, first, previous.is_some()) {
            found.add(category, start..end);
            from = end;
            if category == Category::CreditCard
                && let Some(code) = card::code_after(text, end)
            {
                from = code.end;
                found.add(category, code);
            }
            continue;
        }
        from = group_end;
        while is_joined(text, from) {
            from = text.run_end(from + 1, |byte| byte.is_ascii_digit());
        }
        let size = group_end - first;
        if from == group_end
            && size < MIN_DIGITS
            && !is_clock_or_date(text.before(first, 1), text.before(first, 2))
        {
            row = next_group(text, from, false).map(|(_, next)| (next, size));
        }
    }
}

fn is_joined(text: Text, end: usize) -> bool {
    matches!(text.at(end), b'-' | b'.') && text.at(end + 1).is_ascii_digit()
}

/// Whether these two bytes, reading away from a short group, tie it to `10:30` or `12/25`.
fn is_clock_or_date(near: u8, far: u8) -> bool {
    matches!(near, b':' | b'/') && far.is_ascii_digit()
}

/// The longest number that starts with the digit at `first` and is personal data.
fn longest(text: Text, first: usize, follows_number: bool) -> Option<(Category, usize, usize)> {
    let (start, mut number) = Number::read(text, first);
    if number.len < MIN_DIGITS {
        return None;
    }
    let (near, far) = (text.before(start, 1), text.before(start, 2));
    let is_code_point = number.plus && near == b'U' && !far.is_ascii_alphabetic();
    if is_code_point
        || text.text[..start].ends_with(CURRENCIES)
        || start == first && number.sizes[0] <= 2 && is_clock_or_date(near, far)
    {
        return None;
    }
    let before = text.nearby(start);
    let mut precedes_number = next_group(text, number.ends[number.count - 1], false).is_some();
    while number.len >= MIN_DIGITS {
        let last = number.count - 1;
        let end = end_of(text, number.ends[last], number.sizes[last]);
        if let Some(end) = end
            && number.bracketed != Some(last)
        {
            let spaced = number.joints().contains(&b' ');
            let setting = Setting {
                before,
                after: context::after(&text.text[end..]),
                crowded: spaced && (follows_number || precedes_number),
            };
            if let Some(category) = classify(&number, &setting)
                && starts_apart(text, start, &number, before)
            {
                return Some((category, start, end));
            }
        }
        precedes_number = end.is_some() && number.sizes[last] < MIN_DIGITS;
        number.drop_last_group();
    }
    None
}

const CURRENCIES: [char; 7] = ['$', '€', '£', '¥', '₹', '₩', '₽'];

fn classify(number: &Number, setting: &Setting) -> Option<Category> {
    if setting.after == Cue::Unit && !number.joints().contains(&b'-') {
        None
    } else if card::is_card(number, setting) {
        Some(Category::CreditCard)
    } else if ssn::is_ssn(number, setting) {
        Some(Category::Ssn)
    } else {
        phone::is_phone(number, setting).then_some(Category::Phone)
    }
}

/// Whether the number is not the tail of an identifier, a path or a sum.
fn starts_apart(text: Text, start: usize, number: &Number, before: Nearby) -> bool {
    let near = text.before(start, 1);
    let grouped = number.count > 1;
    let attached = match near {
        b'_' => text.before(start, 2).is_ascii_alphanumeric(),
        // "Anna-415-555-2671" is a name and a number; "INV-415-555-2671" is one code.
        b'-' => {
            let far = text.before(start, 2);
            let negative = !grouped && !number.plus;
            negative || far.is_ascii_alphanumeric() && !(grouped && far > b'f')
        }
        b'/' | b'#' | b'.' => !grouped && !number.plus,
        _ => {
            text.continues_word(start) && !(grouped && (number.plus || number.bracketed == Some(0)))
        }
    };
    !attached
        || [Cue::Phone, Cue::Dial, Cue::Card, Cue::Ssn]
            .into_iter()
            .any(|cue| before.leads(cue))
}

/// Where a number whose last group ends at `end` stops, with any extension. `None` if it runs on
/// into something else.
fn end_of(text: Text, end: usize, last_size: usize) -> Option<usize> {
    let end = extension_end(text, end).unwrap_or(end);
    let (near, far) = (text.at(end), text.at(end + 1));
    let runs_on = match near {
        b'%' => !far.is_ascii_hexdigit(),
        b'_' => far.is_ascii_alphanumeric(),
        b'.' => far.is_ascii_digit(),
        // A word may follow a hyphen, but not the rest of a code or a UUID.
        b'-' if far.is_ascii_alphanumeric() => {
            let word = text.text[end + 1..]
                .bytes()
                .take(12)
                .take_while(u8::is_ascii_alphanumeric);
            word.clone().any(|byte| byte.is_ascii_digit()) || word.clone().all(|byte| byte <= b'f')
        }
        _ => near.is_ascii_alphanumeric() || last_size <= 2 && is_clock_or_date(near, far),
    };
    let is_price = text.text[end..]
        .strip_prefix(' ')
        .unwrap_or(&text.text[end..])
        .strip_prefix(CURRENCIES)
        .is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric()));
    (!runs_on && !is_price).then_some(end)
}

fn extension_end(text: Text, end: usize) -> Option<usize> {
    let mut at = end + usize::from(text.at(end) == b' ');
    let marker = ["ext. ", "ext.", "ext ", "ext", "x"]
        .into_iter()
        .find(|marker| {
            text.text
                .get(at..at + marker.len())
                .is_some_and(|word| word.eq_ignore_ascii_case(marker))
        })?;
    at += marker.len();
    let end = text.run_end(at, |byte| byte.is_ascii_digit());
    (1..=6).contains(&(end - at)).then_some(end)
}
