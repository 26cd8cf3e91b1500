//! The spellings of a moment that cannot be misread.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};

/// Reads ISO 8601, extended or basic, with `T` or a space. No offset means UTC, and no time midnight.
pub fn parse(text: &str) -> Option<DateTime<Utc>> {
    let text = text.trim().to_ascii_uppercase().replace(',', ".");
    // chrono would take the 24 of "24-03-01" for a year.
    if !text.as_bytes().get(..4)?.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((&text, "00:00"));
    let date = match date.len() {
        8 if !date.contains('-') => NaiveDate::parse_from_str(date, "%Y%m%d"),
        _ => NaiveDate::parse_from_str(date, "%Y-%m-%d"),
    };
    let (time, zone) = time.split_at(time.find(['Z', 'U', '+', '-']).unwrap_or(time.len()));
    let formats = ["%H:%M:%S%.f", "%H:%M", "%H%M%S%.f", "%H%M"];
    let time = formats
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(time.trim(), format).ok())?;
    let local = NaiveDateTime::new(date.ok()?, time);
    if matches!(zone, "" | "Z" | "UTC") {
        return Some(local.and_utc());
    }
    let zoned = DateTime::parse_from_str(&format!("{local}{zone}"), "%Y-%m-%d %H:%M:%S%.f%#z");
    zoned.ok().map(|moment| moment.to_utc())
}
