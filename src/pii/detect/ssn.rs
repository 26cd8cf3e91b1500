//! US Social Security numbers, and the taxpayer numbers that share their form.

use super::cue::Cue;
use super::number::{Number, Setting, value};

pub(super) fn is_ssn(number: &Number, setting: &Setting) -> bool {
    if !matches!(number.sizes(), [9] | [3, 2, 4] | [3, 3, 3])
        || number.plus
        || number.bracketed.is_some()
    {
        return false;
    }
    let (before, digits) = (setting.before, number.digits());
    let (area, group, serial) = (
        value(&digits[..3]),
        value(&digits[3..5]),
        value(&digits[5..]),
    );
    let issuable = serial != 0
        && match area {
            0 | 666 => false,
            900.. => matches!(group, 50..=65 | 70..=88 | 90..=92 | 94..),
            _ => group != 0,
        };
    if before.leads(Cue::Ssn) || setting.after == Cue::Ssn {
        value(digits) != 0
    } else if number.sizes() == [3, 2, 4] && number.joined_by(b'-') {
        before.has(Cue::Ssn) && value(digits) != 0 || issuable && !before.is_other_number()
    } else {
        issuable && before.nearest == Cue::Ssn && !before.assigned && !setting.crowded
    }
}
