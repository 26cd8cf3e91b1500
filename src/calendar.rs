//! Time zones, and where days begin in them.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

use crate::error::{Code, Result};

/// The zone that a caller's `timeZone` names.
pub fn zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Code::BadInput.error("timeZone: not an IANA name such as Europe/Lisbon or UTC")
    })
}

/// Some zones skip midnight when their clocks change, and a few have skipped a whole day.
pub fn start_of_day(zone: Tz, date: NaiveDate) -> Option<DateTime<Utc>> {
    let quarters =
        (0..96).map(|quarter| date.and_time(NaiveTime::MIN) + TimeDelta::minutes(15 * quarter));
    quarters
        .filter_map(|local| zone.from_local_datetime(&local).earliest())
        .map(|start| start.to_utc())
        .next()
}
