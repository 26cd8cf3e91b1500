//! Finds number literals that parsing would change.

use std::io::Write;

use super::tokens::{Token, tokens};

/// Any decimal of this many digits survives a trip through a normal `f64`.
const SAFE_DIGITS: i64 = 15;
/// This many digits identify any `f64`, so no fingerprinter needs more.
const MAX_DIGITS: i64 = 17;

/// Returns the `f64` value of each number in JSON or GraphQL `source` that would not come back
/// the same from being parsed as an `i64`, `u64` or `f64` and printed again: it has too many
/// digits, underflows, or overflows (to an infinity). Strings and comments are skipped.
///
/// Spelling does not matter (`1.50` and `15e-1` are exact), and neither does a fingerprinter's choice
/// of up to 17 digits for a double (`0.10000000000000001` is exact).
pub fn inexact_numbers(source: &str) -> Vec<f64> {
    let mut scratch = Vec::new();
    tokens(source)
        .filter_map(|token| match token {
            Token::Number(literal) => inexact(literal, &mut scratch),
            _ => None,
        })
        .collect()
}

fn inexact(literal: &str, scratch: &mut Vec<u8>) -> Option<f64> {
    let written = Decimal::read(literal.as_bytes());
    let safe = written.length <= SAFE_DIGITS && (-300..=300).contains(&written.magnitude);
    if written.length == 0
        || safe
        || literal.parse::<i64>().is_ok()
        || literal.parse::<u64>().is_ok()
    {
        return None;
    }
    let value: f64 = literal.parse().ok()?;
    let exact = written.length <= MAX_DIGITS
        && value.is_finite()
        && value != 0.0
        && written.renders(value, scratch);
    (!exact).then_some(value)
}

/// The absolute value of a literal, as `0.d₁d₂… × 10^magnitude`.
#[derive(PartialEq)]
struct Decimal {
    /// The leading digits, padded with zeros to [`Self::WIDTH`].
    digits: u64,
    /// Digits from the first that is not zero to the last.
    length: i64,
    magnitude: i64,
}

impl Decimal {
    const WIDTH: i64 = 19;

    fn read(literal: &[u8]) -> Self {
        let (mut digits, mut seen, mut length, mut magnitude) = (0_u64, 0, 0, 0_i64);
        let mut whole = true;
        for (at, &byte) in literal.iter().enumerate() {
            match byte {
                b'-' => {}
                b'.' => whole = false,
                b'e' | b'E' => {
                    magnitude = magnitude.saturating_add(exponent(&literal[at + 1..]));
                    break;
                }
                b'0' if seen == 0 => magnitude -= i64::from(!whole),
                _ => {
                    seen += 1;
                    magnitude += i64::from(whole);
                    if seen <= Self::WIDTH {
                        digits = digits * 10 + u64::from(byte - b'0');
                    }
                    if byte != b'0' {
                        length = seen;
                    }
                }
            }
        }
        Self {
            digits: digits * Self::unit(seen),
            length,
            magnitude,
        }
    }

    /// What the digit at `place`, counted from 1, is worth in `digits`.
    fn unit(place: i64) -> u64 {
        10_u64.pow((Self::WIDTH - place).max(0) as u32)
    }

    /// Whether this is `value` as it will be printed, or `value` rounded to this many digits.
    fn renders(&self, value: f64, scratch: &mut Vec<u8>) -> bool {
        // Most clients print the shortest form, which is also by far the quicker to produce.
        scratch.clear();
        if serde_json::to_writer(&mut *scratch, &value).is_ok() && Self::read(scratch) == *self {
            return true;
        }
        scratch.clear();
        write!(scratch, "{value:.18e}").is_ok() && {
            // Printers break ties either way, so half a unit off is still a rendering.
            let full = Self::read(scratch);
            full.magnitude == self.magnitude
                && full.digits.abs_diff(self.digits) <= Self::unit(self.length) / 2
        }
    }
}

fn exponent(text: &[u8]) -> i64 {
    let digits = text.iter().filter(|byte| byte.is_ascii_digit());
    let size = digits.fold(0_i64, |size, byte| {
        size.saturating_mul(10)
            .saturating_add(i64::from(byte - b'0'))
    });
    if text.starts_with(b"-") { -size } else { size }
}
