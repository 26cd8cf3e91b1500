//! Hours, days, weeks and months as a time zone's clocks have them.

use crate::calendar::start_of_day;
use chrono::Weekday;
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, SubsecRound, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;

/// The length of a bucket.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Interval {
    Hour,
    Day,
    Week,
    Month,
}

/// The start of the bucket that holds `time`, and of every later one.
pub(super) fn starts(
    interval: Interval,
    zone: Tz,
    time: DateTime<Utc>,
) -> Box<dyn Iterator<Item = DateTime<Utc>>> {
    let date = time.with_timezone(&zone).date_naive();
    let dates: Box<dyn Iterator<Item = NaiveDate>> = match interval {
        Interval::Hour => {
            // Where a clock moves by half an hour, flooring alone would go nowhere.
            let next = move |start: &DateTime<Utc>| {
                Some(
                    start_of_hour(zone, *start + TimeDelta::hours(1))
                        .max(*start + TimeDelta::minutes(30)),
                )
            };
            return Box::new(std::iter::successors(Some(start_of_hour(zone, time)), next));
        }
        Interval::Day => Box::new(std::iter::successors(Some(date), |date| {
            date.checked_add_days(Days::new(1))
        })),
        Interval::Week => Box::new(std::iter::successors(
            date.week(Weekday::Mon).checked_first_day(),
            |date| date.checked_add_days(Days::new(7)),
        )),
        Interval::Month => Box::new(std::iter::successors(date.with_day(1), |date| {
            date.checked_add_months(Months::new(1))
        })),
    };
    Box::new(dates.filter_map(move |date| start_of_day(zone, date)))
}

fn start_of_hour(zone: Tz, time: DateTime<Utc>) -> DateTime<Utc> {
    let local = time.with_timezone(&zone);
    time.trunc_subsecs(0) - TimeDelta::seconds((local.minute() * 60 + local.second()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(interval: Interval, zone: &str, time: &str) -> Vec<String> {
        starts(interval, zone.parse().unwrap(), time.parse().unwrap())
            .take(3)
            .map(|start| start.format("%m-%d %H:%M").to_string())
            .collect()
    }

    #[test]
    fn buckets_follow_the_zones_clock() {
        assert_eq!(
            first(Interval::Hour, "Asia/Kathmandu", "2024-01-01T00:10:00Z"),
            ["12-31 23:15", "01-01 00:15", "01-01 01:15"]
        );
        assert_eq!(
            first(Interval::Day, "Europe/Lisbon", "2024-03-31T12:00:00Z"),
            ["03-31 00:00", "03-31 23:00", "04-01 23:00"]
        );
        assert_eq!(
            first(Interval::Day, "America/Santiago", "2024-09-07T12:00:00Z"),
            ["09-07 04:00", "09-08 04:00", "09-09 03:00"]
        );
        assert_eq!(
            first(Interval::Day, "Pacific/Apia", "2011-12-29T12:00:00Z"),
            ["12-29 10:00", "12-30 10:00", "12-31 10:00"]
        );
        assert_eq!(
            first(Interval::Month, "Asia/Tokyo", "2024-01-31T16:00:00Z"),
            ["01-31 15:00", "02-29 15:00", "03-31 15:00"]
        );
    }

    #[test]
    fn in_any_zone_the_first_bucket_holds_the_time_and_starts_only_rise() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let zone = chrono_tz::TZ_VARIANTS[random.usize(..chrono_tz::TZ_VARIANTS.len())];
            let time = DateTime::from_timestamp(random.i64(946_684_800..1_900_000_000), 0).unwrap();
            for interval in [Interval::Hour, Interval::Day, Interval::Month] {
                let found: Vec<_> = starts(interval, zone, time).take(200).collect();
                assert!(
                    found[0] <= time && time < found[1] && found.is_sorted_by(|a, b| a < b),
                    "{zone} {time}"
                );
            }
        }
    }
}
