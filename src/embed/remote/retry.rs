//! When to try a request again, and how long to wait first.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::embed::EmbedError;

pub(super) const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A caller is waiting, so the service is not obeyed beyond this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How an attempt failed.
pub(super) enum Failure {
    /// Another may succeed. Carries the wait that the service asked for, if any.
    Passing(EmbedError, Option<Duration>),
    /// Another would end the same way.
    Lasting(EmbedError),
}

/// Runs `attempt` until it succeeds, fails for good, or has had [`ATTEMPTS`] tries.
pub(super) async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, EmbedError>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Failure::Passing(_, asked)) if failures + 1 < ATTEMPTS => {
                let jitter = f64::from(Uuid::new_v4().as_bytes()[0]) / 255.0;
                tokio::time::sleep(pause(failures, asked, jitter)).await;
                failures += 1;
            }
            Err(Failure::Passing(error, _) | Failure::Lasting(error)) => return Err(error),
        }
    }
}

/// `jitter`, from 0 to 1, keeps requests that failed together from returning together.
fn pause(earlier_failures: u32, asked: Option<Duration>, jitter: f64) -> Duration {
    let backoff = (FIRST_PAUSE * 2u32.pow(earlier_failures)).mul_f64(1.0 + jitter / 2.0);
    backoff.max(asked.unwrap_or_default()).min(LONGEST_PAUSE)
}

/// Reads a `Retry-After` header, which holds seconds or a date.
pub(super) fn retry_after(header: &str, now: DateTime<Utc>) -> Option<Duration> {
    match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (DateTime::parse_from_rfc2822(header).ok()?.to_utc() - now)
            .to_std()
            .ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_and_follow_the_service_up_to_a_cap() {
        let seconds = |n| Some(Duration::from_secs(n));
        assert_eq!(pause(0, None, 0.0).as_millis(), 200);
        assert_eq!(pause(1, seconds(0), 0.0).as_millis(), 400);
        assert_eq!(pause(1, None, 1.0).as_millis(), 600);
        assert_eq!(pause(0, seconds(2), 1.0).as_millis(), 2000);
        assert_eq!(pause(0, seconds(86_400), 1.0), LONGEST_PAUSE);
    }

    #[test]
    fn retry_after_is_seconds_or_a_future_date() {
        let now = "2024-03-01T12:00:00Z".parse().unwrap();
        let millis = |header| retry_after(header, now).map(|wait| wait.as_millis());
        assert_eq!(millis("2"), Some(2000));
        assert_eq!(millis("0.5"), Some(500));
        assert_eq!(millis("Fri, 01 Mar 2024 12:00:03 GMT"), Some(3000));
        for useless in ["Fri, 01 Mar 2024 11:00:00 GMT", "-1", "NaN", "1e99", "soon"] {
            assert_eq!(millis(useless), None, "{useless}");
        }
    }
}
