//! When to try a request again, and how long to wait first.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use chrono::{DateTime, Utc};

use crate::embed::EmbedError;

pub(super) const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A caller is waiting, so a longer pause is left to it.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How an attempt failed.
pub(super) enum Failure {
    /// Another may succeed. Carries the wait that the service asked for, if any.
    Passing(EmbedError, Option<Duration>),
    /// Another would end the same way.
    Lasting(EmbedError),
    /// The service finds fault with the request, perhaps with one of its texts. Says how it answered.
    Rejected(String),
}

impl From<Failure> for EmbedError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Passing(Self::Unavailable(cause), Some(wait)) => Self::Deferred(cause, wait),
            Failure::Passing(error, _) | Failure::Lasting(error) => error,
            Failure::Rejected(cause) => {
                Self::Misconfigured(cause + " even to one word: check its model name and dimension")
            }
        }
    }
}

/// Runs `attempt` until it succeeds, fails for good, or has had [`ATTEMPTS`] tries.
pub(super) async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    // The jitter keeps requests that failed together from returning together.
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_jitter()
        .with_max_times(ATTEMPTS as usize - 1);
    attempt
        .retry(backoff)
        .adjust(|failure, backoff| pause(failure, backoff?))
        .await
}

/// `None` if there is to be no further attempt.
fn pause(failure: &Failure, backoff: Duration) -> Option<Duration> {
    let Failure::Passing(_, asked) = failure else {
        return None;
    };
    Some(backoff.max(asked.unwrap_or_default())).filter(|pause| *pause <= LONGEST_PAUSE)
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
    fn pauses_follow_the_service_up_to_a_cap() {
        let asking =
            |seconds| Failure::Passing(EmbedError::Busy, Some(Duration::from_secs(seconds)));
        assert_eq!(pause(&asking(0), FIRST_PAUSE), Some(FIRST_PAUSE));
        assert_eq!(pause(&asking(2), FIRST_PAUSE).unwrap().as_millis(), 2000);
        assert_eq!(pause(&asking(86_400), FIRST_PAUSE), None);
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
