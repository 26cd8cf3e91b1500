//! Finds single dates in a query, in ISO form or in English. chrono does the calendar.

use std::{ops::Range, sync::LazyLock};

use chrono::{Datelike, Days, Month, Months, NaiveDate, Weekday};
use regex::{Captures, Regex};

const COUNTS: [&str; 12] = [
    "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve",
];

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?";
    let (nth, year, unit) = (
        "(?:st|nd|rd|th)?",
        r"(?:19|20)\d\d",
        "day|weekend|week|month|quarter|year",
    );
    let count = format!(r"\d{{1,3}}|an?|{}", COUNTS.join("|"));
    let forms = [
        format!(r"(?<iso_year>{year})-(?<iso_month>\d\d)(?:-(?<iso_day>\d\d)(?:T[\d:.]+Z?)?)?"),
        format!(r"(?:(?<which_month>last|this) )?(?:(?<day>\d\d?){nth} ?(?:of )?)?(?<month>{month})(?:\.? (?<day_after>\d\d?){nth})?(?:\.?,? ?(?:of )?(?<year>{year})|,? (?<which_year>last|this) year)?"),
        format!(r"q(?<quarter>[1-4]) (?:of )?(?<quarter_year>{year})"),
        format!(r"(?<whole_year>{year})"),
        format!(r"(?<back>{count}) (?<back_unit>{unit})s? ago"),
        format!(r"(?:(?:last|past) (?<recent>{count})|past) (?<recent_unit>{unit})s?"),
        format!(r"(?<which>last|previous|this) (?<unit>{unit})(?<of> of| before)?"),
        r"(?:last|this past|on) (?<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)".into(),
        "(?<named>day before yesterday|yesterday|last night|today|tonight|this (?:morning|afternoon|evening))".into(),
    ];
    Regex::new(&format!(r"(?i-u)\b(?:{})\b", forms.join("|"))).expect("the pattern is valid")
});

pub(super) struct Mention {
    /// Its bytes in the query.
    pub at: Range<usize>,
    pub dates: Dates,
    /// False for a month with nothing beside it, which may be a name or a verb.
    pub is_sure: bool,
    pub is_relative: bool,
}

pub(super) enum Dates {
    Fixed(Range<NaiveDate>),
    /// A month, or a day of it, with no year.
    Yearly(u32, Option<u32>),
}

impl Dates {
    /// Its days in `year`, unless it has a year of its own.
    pub fn in_year(&self, year: i32) -> Option<Range<NaiveDate>> {
        match *self {
            Self::Fixed(ref days) => Some(days.clone()),
            Self::Yearly(month, Some(day)) => {
                unit_around(NaiveDate::from_ymd_opt(year, month, day)?, "day")
            }
            Self::Yearly(month, None) => {
                unit_around(NaiveDate::from_ymd_opt(year, month, 1)?, "month")
            }
        }
    }
}

pub(super) fn all(query: &str, today: NaiveDate) -> impl Iterator<Item = Mention> {
    DATE.captures_iter(query).filter_map(move |found| {
        let at = found.get_match().range();
        // The tail of a code, as in QX-2023.
        let is_code = query[..at.start]
            .strip_suffix(['-', '#', '_', '/'])
            .is_some_and(|before| !before.ends_with(char::is_numeric));
        if is_code && found.name("whole_year").is_some() {
            return None;
        }
        let relative = relative(&found, today).map(Dates::Fixed);
        Some(Mention {
            is_sure: found.name("month").is_none_or(|month| month.range() != at),
            is_relative: relative.is_some(),
            dates: relative.or_else(|| absolute(&found, today))?,
            at,
        })
    })
}

fn word(found: &Captures, name: &str) -> Option<String> {
    found.name(name).map(|text| text.as_str().to_lowercase())
}

fn number(found: &Captures, name: &str) -> Option<u32> {
    let text = word(found, name)?;
    let spelt = COUNTS.iter().position(|count| *count == text);
    Some(text.parse().unwrap_or(spelt.unwrap_or(0) as u32 + 1))
}

fn absolute(found: &Captures, today: NaiveDate) -> Option<Dates> {
    let year = ["iso_year", "year", "quarter_year", "whole_year"]
        .iter()
        .find_map(|name| number(found, name))
        .map(u32::cast_signed);
    let spelt = || {
        Some(
            word(found, "month")?[..3]
                .parse::<Month>()
                .ok()?
                .number_from_month(),
        )
    };
    let Some(month) = number(found, "iso_month").or_else(spelt) else {
        let (month, unit) =
            number(found, "quarter").map_or((1, "year"), |quarter| (quarter * 3 - 2, "quarter"));
        return unit_around(NaiveDate::from_ymd_opt(year?, month, 1)?, unit).map(Dates::Fixed);
    };
    let yearly = Dates::Yearly(
        month,
        ["iso_day", "day", "day_after"]
            .iter()
            .find_map(|name| number(found, name)),
    );
    let years_back = match (word(found, "which_year"), word(found, "which_month")) {
        (Some(which), _) => Some(which == "last"),
        (_, Some(which)) => Some(which == "last" && month >= today.month()),
        _ => None,
    };
    match year.or(years_back.map(|back| today.year() - i32::from(back))) {
        Some(year) => yearly.in_year(year).map(Dates::Fixed),
        None => Some(yearly),
    }
}

fn relative(found: &Captures, today: NaiveDate) -> Option<Range<NaiveDate>> {
    if let Some(unit) = word(found, "recent_unit") {
        return Some(back(today, number(found, "recent").unwrap_or(1), &unit)?..today.succ_opt()?);
    }
    let (count, unit) = if let Some(unit) = word(found, "back_unit") {
        (number(found, "back")?, unit)
    } else if let Some(unit) = word(found, "unit").filter(|_| found.name("of").is_none()) {
        (u32::from(word(found, "which")? != "this"), unit)
    } else if let Some(weekday) = word(found, "weekday") {
        (
            today
                .pred_opt()?
                .weekday()
                .days_since(weekday.parse().ok()?)
                + 1,
            "day".into(),
        )
    } else {
        let days = match word(found, "named")?.as_str() {
            "day before yesterday" => 2,
            "yesterday" | "last night" => 1,
            _ => 0,
        };
        (days, "day".into())
    };
    unit_around(back(today, count, &unit)?, &unit)
}

/// The day that is `count` units before another.
fn back(day: NaiveDate, count: u32, unit: &str) -> Option<NaiveDate> {
    match unit {
        "day" => day.checked_sub_days(Days::new(count.into())),
        "week" | "weekend" => day.checked_sub_days(Days::new(u64::from(count) * 7)),
        _ => day.checked_sub_months(Months::new(count * months_in(unit))),
    }
}

fn months_in(unit: &str) -> u32 {
    match unit {
        "year" => 12,
        "quarter" => 3,
        _ => 1,
    }
}

/// The calendar's day, week, month, quarter or year that a day is in. Weeks begin on Monday.
fn unit_around(day: NaiveDate, unit: &str) -> Option<Range<NaiveDate>> {
    let monday = day.week(Weekday::Mon).checked_first_day()?;
    Some(match unit {
        "day" => day..day.succ_opt()?,
        "week" => monday..monday.checked_add_days(Days::new(7))?,
        "weekend" => {
            monday.checked_add_days(Days::new(5))?..monday.checked_add_days(Days::new(7))?
        }
        _ => {
            let months = months_in(unit);
            let start = NaiveDate::from_ymd_opt(day.year(), day.month0() / months * months + 1, 1)?;
            start..start.checked_add_months(Months::new(months))?
        }
    })
}
