use chrono::{DateTime, TimeZone};
use chrono_tz::{Asia::Tokyo, Tz, UTC};

use super::Period;

/// A Wednesday.
fn now(zone: Tz) -> DateTime<Tz> {
    UTC.with_ymd_and_hms(2024, 9, 18, 20, 0, 0)
        .unwrap()
        .with_timezone(&zone)
}

/// The stretches as days, each with the day after its last.
fn named(query: &str) -> Vec<String> {
    let day = |time| {
        DateTime::from_timestamp_micros(time)
            .map_or(String::new(), |time| time.format("%F").to_string())
    };
    let (period, _) = Period::named_in(query, now(UTC));
    Vec::from_iter(
        period
            .stretches()
            .iter()
            .map(|times| format!("{}..{}", day(times.start), day(times.end))),
    )
}

#[test]
fn dates_ranges_bounds_and_relative_dates_are_read() {
    for (query, days) in [
        ("on 8 May 2023", "2023-05-08..2023-05-09"),
        ("the 3rd of June, 2023", "2023-06-03..2023-06-04"),
        ("Sept. 5th, 2022?", "2022-09-05..2022-09-06"),
        ("news of 2023-05-20T10:00:00Z", "2023-05-20..2023-05-21"),
        ("2023-02", "2023-02-01..2023-03-01"),
        ("hiking in 2023", "2023-01-01..2024-01-01"),
        ("Q2 2024 plans", "2024-04-01..2024-07-01"),
        ("hiking from March to June 2024", "2024-03-01..2024-07-01"),
        ("from November to February 2024", "2023-11-01..2024-03-01"),
        ("from December 2023 until March", "2023-12-01..2024-04-01"),
        ("between 2021 and 2022", "2021-01-01..2023-01-01"),
        ("2021-2022", "2021-01-01..2023-01-01"),
        ("before May 2024", "..2024-05-01"),
        ("prior to 2024", "..2024-01-01"),
        ("until May 2024", "..2024-06-01"),
        ("after 3 May 2024", "2024-05-04.."),
        ("since October", "2023-10-01.."),
        ("the week before 10 June 2023", "2023-06-03..2023-06-18"),
        ("the last week of August 2023", "2023-08-01..2023-09-01"),
        ("last week", "2024-09-09..2024-09-16"),
        ("last weekend", "2024-09-14..2024-09-16"),
        ("since last month", "2024-08-01.."),
        ("THIS YEAR", "2024-01-01..2025-01-01"),
        ("last September", "2023-09-01..2023-10-01"),
        ("in March last year", "2023-03-01..2023-04-01"),
        ("in the past 3 days", "2024-09-15..2024-09-19"),
        ("the past week", "2024-09-11..2024-09-19"),
        ("two months ago", "2024-07-01..2024-08-01"),
        ("a year ago", "2023-01-01..2024-01-01"),
        ("yesterday", "2024-09-17..2024-09-18"),
        ("last Wednesday", "2024-09-11..2024-09-12"),
        ("on Monday", "2024-09-16..2024-09-17"),
    ] {
        assert_eq!(named(query), [days], "{query}");
    }
}

#[test]
fn a_date_with_no_year_comes_round_and_several_dates_all_count() {
    assert!(named("in May").contains(&"2019-05-01..2019-06-01".into()));
    assert!(named("on May 8th").contains(&"2024-05-08..2024-05-09".into()));
    assert_eq!(named("in May 2020 or in July 2021").len(), 2);
}

#[test]
fn names_codes_and_impossible_dates_are_not_dates() {
    for query in [
        "what did May say",
        "may I ask April",
        "ticket QX-2023",
        "on 31 February 2024",
        "2024-13-01",
        "the last day of school",
    ] {
        assert_eq!(named(query), [""; 0], "{query}");
    }
}

#[test]
fn days_begin_in_the_callers_time_zone() {
    let (period, _) = Period::named_in("today", now(Tokyo));
    let midnight = Tokyo
        .with_ymd_and_hms(2024, 9, 19, 0, 0, 0)
        .unwrap()
        .timestamp_micros();
    assert!(period.contains(midnight) && !period.contains(midnight - 1));
}

#[test]
fn words_that_only_bound_a_period_are_not_looked_for() {
    let rest = |query| Period::named_in(query, now(UTC)).1;
    assert_eq!(rest("hiking before May 2024 with Ana"), "hiking  with Ana");
    assert_eq!(rest("hiking last week"), "hiking");
    assert_eq!(rest("hiking in May 2024"), "hiking in May 2024");
}

#[test]
fn no_run_of_date_words_panics() {
    let words = [
        "last",
        "999",
        "years",
        "ago",
        "İ",
        "before",
        "May",
        "2099",
        "to",
        "-",
        "1900-01-01",
        "between",
        "and",
        "past",
        "é",
        "29",
        "feb",
        "since",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let query = Vec::from_iter((0..6).map(|_| words[random.usize(..words.len())])).join(" ");
        let (period, _) = Period::named_in(&query, now(Tokyo));
        assert!(
            (0.0..=1.0).contains(&period.closeness(random.i64(..))),
            "{query}"
        );
    }
}
