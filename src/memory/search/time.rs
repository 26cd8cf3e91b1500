//! The two ways in which time counts: a date that the query names, and recency if it is asked for.

use std::sync::LazyLock;

use chrono::{
    DateTime, Datelike, Days, DurationRound, Month, Months, NaiveDate, NaiveTime, TimeDelta, Utc,
};
use regex::{Captures, Regex};

use crate::tenant::Sql;

/// People tell of a thing in the days after it, and seldom before.
const DAYS_AFTER: u64 = 7;
const DAYS_BEFORE: u64 = 2;
/// The age at which recency has fallen to a half.
const HALF_SECONDS: f64 = 30.0 * 86_400.0;

static ISO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?<year>\d{4})-(?<month>\d\d)(?:-(?<day>\d\d)|\b)"));
static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
    let months = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?";
    let nth = "(?:st|nd|rd|th)?";
    pattern(&format!(
        r"\b(?:(?<cue>in|of|during|last|this|early|late|mid)[ -])?(?:(?<day>\d\d?){nth} ?(?:of )?)?(?<month>{months})\b\.?(?: (?<day_after>\d\d?){nth}\b)?(?:,? (?:of )?(?<year>\d{{4}})\b)?"
    ))
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i-u){text}")).expect("the pattern is valid")
}

/// A month or a day, in UTC. With no year, it comes round every year.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Period {
    year: Option<i32>,
    month: u32,
    day: Option<u32>,
}

impl Period {
    /// The first date in a query, in ISO form or with an English month.
    pub fn named_in(query: &str) -> Option<Self> {
        ISO.captures_iter(query)
            .chain(SPELLED.captures_iter(query))
            .find_map(|found| Self::read(&found))
    }

    fn read(found: &Captures) -> Option<Self> {
        let number = |name| {
            found
                .name(name)
                .and_then(|digits| digits.as_str().parse::<u32>().ok())
        };
        let period = Self {
            year: number("year").map(|year| year as i32),
            month: number("month")
                .or_else(|| Some(found["month"].parse::<Month>().ok()?.number_from_month()))?,
            day: number("day").or(number("day_after")),
        };
        // On their own, May, April and Jan are as likely to be people.
        let is_date = period.year.is_some() || period.day.is_some() || found.name("cue").is_some();
        let leap_year = 2000;
        (is_date && period.year != Some(0) && period.days(leap_year).is_some()).then_some(period)
    }

    /// Its first and last day, in `year` unless it has its own.
    fn days(self, year: i32) -> Option<(NaiveDate, NaiveDate)> {
        let first =
            NaiveDate::from_ymd_opt(self.year.unwrap_or(year), self.month, self.day.unwrap_or(1))?;
        Some((
            first,
            if self.day.is_some() {
                first
            } else {
                first.checked_add_months(Months::new(1))?.pred_opt()?
            },
        ))
    }

    /// 1 within the period, falling towards 0 away from it. Half is for being in the same month.
    pub fn closeness(self, time: DateTime<Utc>) -> f64 {
        let date = time.date_naive();
        let near = |(first, last): (NaiveDate, NaiveDate)| {
            let (early, late) = (
                (first - date).num_days().max(0),
                (date - last).num_days().max(0),
            );
            (-(early as f64) / DAYS_BEFORE as f64 - late as f64 / DAYS_AFTER as f64).exp()
        };
        let near = [date.year() - 1, date.year()]
            .into_iter()
            .filter_map(|year| self.days(year))
            .map(near)
            .fold(0.0, f64::max);
        let same_month =
            date.month() == self.month && self.year.is_none_or(|year| year == date.year());
        (near + f64::from(same_month)) / 2.0
    }

    /// A condition on `observed_at` that holds where the closeness is high.
    pub fn sql(self, sql: &mut Sql<'_>) -> String {
        match self.year.and_then(|year| self.days(year)) {
            Some((first, last)) => {
                let bounds = [first - Days::new(DAYS_BEFORE), last + Days::new(DAYS_AFTER)];
                let [from, to] =
                    bounds.map(|day| sql.param(day.and_time(NaiveTime::MIN).and_utc()));
                format!("observed_at BETWEEN {from} AND {to}")
            }
            None => format!(
                "date_part('month', observed_at AT TIME ZONE 'UTC') = {}",
                sql.param(f64::from(self.month))
            ),
        }
    }
}

/// The caller's wish for recent memories.
#[derive(Clone, Copy)]
pub(super) struct Recency {
    /// From 0 to 1.
    pub weight: f64,
    now: DateTime<Utc>,
}

impl Recency {
    /// Ages count from `as_of`, or from the end of this hour, so that a repeat scores the same.
    pub fn new(weight: f64, as_of: Option<DateTime<Utc>>) -> Self {
        let now = Utc::now();
        Self {
            weight,
            now: as_of.unwrap_or_else(|| now.duration_round_up(TimeDelta::hours(1)).unwrap_or(now)),
        }
    }

    /// Its part of the score of a memory observed at `time`.
    pub fn credit(self, time: DateTime<Utc>) -> f64 {
        self.weight / (1.0 + (self.now - time).as_seconds_f64().max(0.0) / HALF_SECONDS)
    }

    /// The same blend as the final score, of a `relevance` and `observed_at`.
    pub fn sql(self, sql: &mut Sql<'_>, relevance: &str) -> String {
        let (weight, now) = (sql.param(self.weight), sql.param(self.now));
        format!(
            "(1 - {weight}) * ({relevance}) + {weight} / (1 + greatest(date_part('epoch', {now} - observed_at), 0) / {HALF_SECONDS})"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(query: &str) -> Option<(Option<i32>, u32, Option<u32>)> {
        Period::named_in(query).map(|period| (period.year, period.month, period.day))
    }

    #[test]
    fn the_usual_spellings_of_a_date_are_read() {
        for query in [
            "on 8 May, 2023?",
            "May 8th 2023",
            "the 8th of may 2023",
            "at 2023-05-08T10:00Z",
        ] {
            assert_eq!(named(query), Some((Some(2023), 5, Some(8))), "{query}");
        }
        assert_eq!(
            named("what happened in Dec. 2022"),
            Some((Some(2022), 12, None))
        );
        assert_eq!(named("did Jan call in August"), Some((None, 8, None)));
        assert_eq!(named("Feb 29"), Some((None, 2, Some(29))));
    }

    #[test]
    fn names_verbs_and_impossible_days_are_no_dates() {
        for query in [
            "May I ask April?",
            "in marching order",
            "30 February 2023",
            "part 4417-99-01",
            "0000-01-01",
            "٢٠٢٣-٠٥",
        ] {
            assert_eq!(named(query), None, "{query}");
        }
    }

    #[test]
    fn closeness_fades_more_slowly_after_a_day_than_before_it() {
        let at = |query, day: &str| {
            Period::named_in(query)
                .unwrap()
                .closeness(format!("{day}T12:00:00Z").parse().unwrap())
        };
        let around = ["2023-05-08", "2023-05-11", "2023-05-05", "2022-05-08"]
            .map(|day| at("8 May 2023", day));
        assert!(
            around[0] == 1.0 && around.is_sorted_by(|a, b| a > b) && around[3] < 1e-9,
            "{around:?}"
        );
        assert!(at("in December", "2024-01-02") > 0.3);
    }
}
