//! Which batch runs when. Orgs take turns, a batch at a time, and one that fails holds up no other.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use super::Work;
use crate::error::{Code, Error, Result};
use crate::metrics::Metrics;

const TICK: Duration = Duration::from_millis(300);
/// The pause after a failure that time alone is unlikely to mend, so that it does not flood the log.
const REST: Duration = Duration::from_secs(30);
/// Batches of one job that may run at once. Each job has its own, so a slow one delays no other.
const AT_ONCE: usize = 2;

/// Never returns. `batch` says whether another should follow at once.
pub(super) async fn take_turns<D, B>(
    due: impl Fn() -> D,
    batch: impl Fn(Work) -> B,
    metrics: &Metrics,
) where
    D: Future<Output = Vec<Work>>,
    B: Future<Output = Result<bool>>,
{
    let (mut waiting, mut running) = (Vec::<Work>::new(), HashSet::new());
    let mut resting = HashMap::<Work, Instant>::new();
    let mut batches = FuturesUnordered::new();
    let mut polls = pin!(stream::repeat(()).then(|()| sleep(TICK).then(|()| due())));
    loop {
        tokio::select! {
            Some(due) = polls.next() => {
                resting.retain(|_, since| since.elapsed() < REST);
                let known: HashSet<_> = waiting.iter().chain(&running).chain(resting.keys()).copied().collect();
                waiting.extend(due.into_iter().filter(|work| !known.contains(work)));
            }
            Some((work, outcome)) = batches.next() => {
                running.remove(&work);
                match outcome {
                    Ok(true) => waiting.push(work),
                    Err(Error { code: Code::Internal, .. }) => drop(resting.insert(work, Instant::now())),
                    _ => {}
                }
            }
        }
        waiting.retain(|&work @ (_, job)| {
            let can_start = running.iter().filter(|(_, other)| *other == job).count() < AT_ONCE;
            if can_start {
                running.insert(work);
                batches.push(attempt(work, batch(work), metrics));
            }
            !can_start
        });
    }
}

async fn attempt(
    work @ (org, job): Work,
    batch: impl Future<Output = Result<bool>>,
    metrics: &Metrics,
) -> (Work, Result<bool>) {
    // A batch shares nothing with the next but the database, which rolls it back.
    let outcome = AssertUnwindSafe(batch)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| {
            metrics.job_panics.inc();
            Err(Error::internal("a background job panicked"))
        });
    if let Err(error) = &outcome {
        metrics.job_failures.inc();
        tracing::warn!(%org, ?job, %error, "a background job failed and will be tried again");
    }
    (work, outcome)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use uuid::Uuid;

    use super::{super::Job, *};

    #[tokio::test(start_paused = true)]
    async fn a_job_that_panics_is_counted_and_tried_again_while_the_others_run() {
        let (metrics, swept) = (&Metrics::default(), &Cell::new(0));
        let due = || async { vec![(Uuid::nil(), Job::Expiry), (Uuid::nil(), Job::Outbox)] };
        let batch = |(_, job)| async move {
            assert_ne!(job, Job::Expiry, "this one is meant to panic");
            swept.set(swept.get() + 1);
            Ok(false)
        };
        let running = tokio::time::timeout(REST + 10 * TICK, take_turns(due, batch, metrics));
        running.await.unwrap_err();
        assert_eq!(
            (metrics.job_panics.get(), metrics.job_failures.get()),
            (2, 2)
        );
        assert!(swept.get() > 100, "{}", swept.get());
    }
}
