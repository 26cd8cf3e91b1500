//! The spellings of a moment that cannot be misread.

use chrono::Datelike;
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

/// The moment as Postgres would keep it, if it is one that can be written back.
pub fn storable(time: DateTime<Utc>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(time.timestamp_micros())
        .filter(|time| (1..=9999).contains(&time.year()))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_usual_spellings_name_the_same_moment() {
        let spellings = [
            "2024-03-01T09:30:00Z",
            "2024-03-01t09:30:00z",
            "2024-03-01 09:30:00",
            "2024-03-01T09:30",
            "2024-03-01T09:30Z",
            "2024-03-01T09:30:00.000000",
            "2024-03-01T09:30:00,0+00:00",
            "2024-03-01 09:30:00+00",
            "2024-03-01 09:30:00 UTC",
            "2024-03-01 10:30:00 +0100",
            "2024-03-01T15:00:00+05:30",
            "2024-02-29T23:30:00-10:00",
            "20240301T093000Z",
            "20240301T0930",
            " 2024-03-01T09:30:00Z ",
        ];
        for spelling in spellings {
            assert_eq!(
                parse(spelling).map(|at| at.timestamp()),
                Some(1_709_285_400),
                "{spelling}"
            );
        }
        for day in ["2024-03-01", "20240301"] {
            assert_eq!(parse(day), parse("2024-03-01T00:00:00Z"), "{day}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        let refused = [
            "01/03/2024",
            "24-03-01",
            "1709285400",
            "2024-02-30",
            "2024-03-01T25:00",
            "2024-03-01 09:30 CET",
            "2024-03-01 9:30 PM",
            "2024",
            "",
            "２０２４-03-01",
        ];
        for spelling in refused {
            assert_eq!(parse(spelling), None, "{spelling}");
        }
    }
}
