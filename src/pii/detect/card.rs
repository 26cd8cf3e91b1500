//! Payment cards. One number in ten passes Luhn, so the issuer or the nearby words must agree.

use super::cue::Cue;
use super::number::{Number, Setting, value};
use super::scan::Text;
use regex::bytes::Regex;
use std::{ops::Range, sync::LazyLock};

pub(super) fn is_card(number: &Number, setting: &Setting) -> bool {
    let digits = number.digits();
    if digits.len() < 12 || !is_laid_out_as_card(number) || !passes_luhn(digits) {
        return false;
    }
    let before = setting.before;
    let mentioned = before.has(Cue::Card) || setting.after == Cue::Card;
    let prefix = value(&digits[..4]);
    if is_common_issue(prefix, digits.len()) {
        // A row of numbers that starts in the 2000s is more often years or ports.
        let doubtful = before.is_other_number() || setting.crowded && prefix < 3000;
        return mentioned && !is_order_beside_card(number, setting) || !doubtful;
    }
    if before.is_other_number() {
        return false;
    }
    match (prefix, digits.len()) {
        (4000..7000, 19) if number.sizes().len() == 5 && !setting.crowded && prefix / 1000 != 5 => {
            // The last three digits may be the security code of a card of sixteen.
            !passes_luhn(&digits[..16])
        }
        (2200..7000, _) | (1800 | 2131, 15) => mentioned && !(digits.len() > 16 && setting.crowded),
        // Unix times and compact dates.
        (1000..2200, 13 | 14 | 16 | 17 | 19) | (0, _) => false,
        _ => before.names(Cue::Card),
    }
}

/// "Card declined for order 4…" names an order; "card for the order is 4111 1111 …" does not.
fn is_order_beside_card(number: &Number, setting: &Setting) -> bool {
    setting.before.is_other_number() && number.sizes().len() == 1 && setting.after != Cue::Card
}

fn is_laid_out_as_card(number: &Number) -> bool {
    let grouped = matches!(
        number.sizes(),
        [_] | [4, 6, 4 | 5]
            | [4, 4, 4 | 5]
            | [4, 4, 4, 1..=7]
            | [4, 4, 4, 4, 1..=3]
            | [8, 8]
            | [6, 13]
    );
    let decimal = number.joints() == b".";
    grouped && !decimal && !number.plus && number.bracketed.is_none()
}

/// Whether a major network issues cards of this length under these first four digits.
fn is_common_issue(prefix: u64, len: usize) -> bool {
    match prefix {
        // Visa, Mastercard, Mir, JCB; then Discover, UnionPay and RuPay.
        4000..5000 | 5100..5600 | 2221..=2720 | 2200..=2204 | 3528..=3589 => len == 16,
        6011 | 6060..6090 | 6200..6300 | 6440..6600 => len == 16,
        // American Express.
        3400..3500 | 3700..3800 => len == 15,
        // Diners Club.
        3000..3060 | 3600..3700 | 3800..4000 => len == 14 || len == 16,
        _ => false,
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weighted = digits.iter().rev().enumerate().map(|(place, digit)| {
        let product = u32::from(digit - b'0') << (place % 2);
        product / 10 + product % 10
    });
    weighted.sum::<u32>().is_multiple_of(10)
}

/// The security code that follows the card number which ends at `end`: past any expiry, or under
/// a name that means it only beside a card.
pub(super) fn code_after(text: Text, end: usize) -> Option<Range<usize>> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?xi-u) ^
        (?: [\ ,;|\t\n]{1,3} (?: exp[a-z]* \.? (?: \ date )? :? \ ? )? \d\d? \ ? [/|-] \ ? (?: 20 )? \d\d [\ ,;|\t\n]{1,3}
          | [^\[]{0,60}? (?: \b (?: code | cid | csc | back | cryptogramme | seguridad | sicurezza ) | (?u: prüfnummer | segurança | 安全码 | コード ) )
            (?: \ (?: is | are | ist | es | est ) )? (?u: [\ :=是は]{1,3} )
          | [\ |] )
        (\d{3,4}) (?: $ | [\n|;)] | [.,] (?: \s | $ ) | \ (?: and | for | name | zip ) \b )").expect("the pattern is valid")
    });
    let tail = &text.text.as_bytes()[end..];
    let code = CODE.captures(&tail[..tail.len().min(96)])?.get(1)?.range();
    // Four digits straight after the number are more often its expiry, or the next of a row.
    (code.len() == 3 || code.start > 1).then(|| end + code.start..end + code.end)
}

/// A security code under a name that means nothing else, or that does not where a card is spoken of.
pub(super) fn is_named_code(text: Text, digits: Range<usize>) -> bool {
    let is_year = digits.len() == 4
        && text.at(digits.end) == b' '
        && text.text[digits.clone()].starts_with("20");
    if !(3..=4).contains(&digits.len()) || text.at(digits.end).is_ascii_alphanumeric() || is_year {
        return false;
    }
    // The digit of "CVV2" would read as another value.
    let head = text.text[..digits.start].trim_end_matches([' ', ':', '=', '"']);
    let before = text.nearby(head.strip_suffix('2').map_or(digits.start, str::len));
    before.names(Cue::CardCode)
        || before.has(Cue::Card) && {
            let words = [text.label, text.line_before(digits.start, 48)]
                .concat()
                .to_ascii_lowercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "");
            [
                "securitycode",
                "securitycodeis",
                "securitycodeonmycardis",
                "cid",
            ]
            .iter()
            .any(|name| words.ends_with(name))
        }
}
