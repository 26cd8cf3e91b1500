//! The times that a query names: "in 2023", "from March to June 2024", "before May", "last week".

mod mention;
#[cfg(test)]
mod tests;

use std::ops::Range;

use chrono::{DateTime, Datelike, Days, NaiveDate};
use chrono_tz::Tz;

use self::mention::{Dates, Mention};
use crate::calendar;

const DAY: f32 = 86_400e6;
/// People tell of a thing in the days after it, and seldom before.
const DAYS_AFTER: f32 = 7.0;
const DAYS_BEFORE: f32 = 2.0;
/// How far back a date with no year comes round.
const YEARS_BACK: i32 = 30;
/// The most dates read from one query.
const MAX_MENTIONS: usize = 8;

/// Stretches of time, in microseconds since 1970. They are in order and do not overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Period(Vec<Range<i64>>);

impl Period {
    /// The times that a query names, and the query without the words that only bound them.
    /// A plain date stays in it, because a memory may well spell the same date out.
    pub fn named_in(query: &str, now: DateTime<Tz>) -> (Self, String) {
        let today = now.date_naive();
        let mut mentions = mention::all(query, today).take(MAX_MENTIONS).peekable();
        let (mut stretches, mut rest, mut copied) = (Vec::new(), String::new(), 0);
        while let Some(first) = mentions.next() {
            let before = query[..first.at.start].to_lowercase();
            let mut earlier = before
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| !["", "the"].contains(word))
                .rev();
            let cues = [
                earlier.next().unwrap_or_default(),
                earlier.next().unwrap_or_default(),
            ];
            let joins = |next: &Mention| match query[first.at.end..next.at.start]
                .trim()
                .to_lowercase()
                .as_str()
            {
                "to" | "through" | "until" | "till" | "-" | "–" => true,
                "and" => cues[0] == "between",
                _ => false,
            };
            let last = mentions.next_if(joins);
            let bound = Bound::after(cues).filter(|_| last.is_none());
            if last.is_none() && !first.is_sure && bound.is_none() && !CUES.contains(&cues[0]) {
                continue;
            }
            let end = last.as_ref().unwrap_or(&first);
            let mut found = between(&first.dates, &end.dates, today);
            if let Some(bound) = bound {
                let latest = found
                    .iter()
                    .rfind(|days| days.start <= today)
                    .or(found.first());
                found = Vec::from_iter(latest.map(|days| bound.apply(days)));
            }
            stretches.extend(found);
            if last.is_some()
                || first.is_relative
                || bound.is_some_and(|bound| bound != Bound::Shortly)
            {
                rest.push_str(&query[copied..first.at.start]);
                rest.truncate(rest.trim_end().len() - ending_cue(rest.trim_end()));
                copied = end.at.end;
            }
        }
        rest.push_str(&query[copied..]);
        (Self::of(stretches, now.timezone()), rest)
    }

    fn of(mut stretches: Vec<Range<NaiveDate>>, zone: Tz) -> Self {
        let start_of = |day: NaiveDate| match day {
            NaiveDate::MIN => i64::MIN,
            NaiveDate::MAX => i64::MAX,
            _ => calendar::start_of_day(zone, day)
                .or_else(|| calendar::start_of_day(zone, day.succ_opt()?))
                .unwrap_or_default()
                .timestamp_micros(),
        };
        stretches.sort_by_key(|days| days.start);
        let mut merged: Vec<Range<i64>> = Vec::new();
        for times in stretches
            .into_iter()
            .map(|days| start_of(days.start)..start_of(days.end))
        {
            match merged.last_mut() {
                Some(last) if times.start <= last.end => last.end = last.end.max(times.end),
                _ => merged.push(times),
            }
        }
        Self(merged)
    }

    pub fn stretches(&self) -> &[Range<i64>] {
        &self.0
    }

    /// 1 within the period, and less the further a time is from it.
    pub(super) fn closeness(&self, time: i64) -> f32 {
        let next = self.0.partition_point(|times| times.end <= time);
        let days = |from: i64, to: i64| to.saturating_sub(from).max(0) as f32 / DAY;
        let early = self
            .0
            .get(next)
            .map(|times| days(time, times.start) / DAYS_BEFORE);
        let late = self.0[..next]
            .last()
            .map(|times| days(times.end - 1, time) / DAYS_AFTER);
        early
            .into_iter()
            .chain(late)
            .map(|distance| 1.0 / (1.0 + distance).powi(2))
            .fold(0.0, f32::max)
    }

    pub(super) fn contains(&self, time: i64) -> bool {
        let next = self.0.partition_point(|times| times.end <= time);
        self.0.get(next).is_some_and(|times| times.start <= time)
    }
}

/// After one of these, a month alone is a date. Otherwise May, April and Jan may be people.
const CUES: [&str; 7] = ["in", "of", "during", "early", "late", "mid", "throughout"];

/// The length of the word that leads into a date, if the text ends in one.
fn ending_cue(text: &str) -> usize {
    let word = text.rsplit(' ').next().unwrap_or_default();
    let is_cue = ["before", "after", "since", "until", "till", "between"]
        .iter()
        .any(|cue| word.eq_ignore_ascii_case(cue));
    if is_cue { word.len() } else { 0 }
}

/// The days from the start of one date to the end of another. With no year, they come round every year.
fn between(first: &Dates, last: &Dates, today: NaiveDate) -> Vec<Range<NaiveDate>> {
    let from = |year: i32| {
        let start = first.in_year(year)?.start;
        let end = (year..=year + 1)
            .filter_map(|year| last.in_year(year))
            .find(|days| days.end > start)?
            .end;
        Some(start..end)
    };
    match (first, last) {
        (Dates::Fixed(days), _) => Vec::from_iter(from(days.start.year())),
        (_, Dates::Fixed(days)) => {
            Vec::from_iter(from(days.start.year()).or_else(|| from(days.start.year() - 1)))
        }
        _ => (today.year() - YEARS_BACK..=today.year() + 1)
            .filter_map(from)
            .collect(),
    }
}

/// How the word before a date makes it one end of a period.
#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Before,
    Until,
    After,
    Since,
    /// "The week before", "the Friday after".
    Shortly,
}

impl Bound {
    /// `cues` are the two words before the date, the nearer first.
    fn after(cues: [&str; 2]) -> Option<Self> {
        Some(match cues {
            ["before" | "after", unit]
                if ["day", "days", "week", "weeks", "weekend", "night"].contains(&unit)
                    || unit.parse::<chrono::Weekday>().is_ok() =>
            {
                Self::Shortly
            }
            ["before", _] | ["to", "prior"] | ["than", "earlier"] => Self::Before,
            ["until" | "till", _] | ["to", "up"] => Self::Until,
            ["after", _] | ["than", "later"] => Self::After,
            ["since", _] => Self::Since,
            _ => return None,
        })
    }

    fn apply(self, days: &Range<NaiveDate>) -> Range<NaiveDate> {
        match self {
            Self::Before => NaiveDate::MIN..days.start,
            Self::Until => NaiveDate::MIN..days.end,
            Self::After => days.end..NaiveDate::MAX,
            Self::Since => days.start..NaiveDate::MAX,
            Self::Shortly => days.start - Days::new(7)..days.end + Days::new(7),
        }
    }
}
