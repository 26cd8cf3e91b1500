//! One org's part of Postgres: half of a gateway's connections, and less while its reads are slow.
//!
//! Half the pool at slow reads can still take every processor that Postgres has.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::error::{Code, Error, Result};

pub(in crate::tenant) const WAIT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many of one org's transactions may be running or waiting.
const MAX_QUEUE: usize = 1024;
/// A read that takes this long is slow.
const SLOW: Duration = Duration::from_millis(100);
/// How long after a slow read the org's reads go on taking turns.
const SLOW_SPELL: Duration = Duration::from_secs(1);

pub(in crate::tenant) struct Share {
    connections: Arc<Semaphore>,
    slow_turns: Semaphore,
    last_slow: Mutex<Option<Instant>>,
}

impl Share {
    pub(in crate::tenant) fn new(pool_size: usize) -> Self {
        Self {
            connections: Arc::new(Semaphore::new((pool_size / 2).max(1))),
            slow_turns: Semaphore::new((pool_size / 4).max(2)),
            last_slow: Mutex::default(),
        }
    }

    /// Waits for the right to hold one of the org's connections.
    pub(in crate::tenant) async fn connection(self: &Arc<Self>) -> Result<OwnedSemaphorePermit> {
        if Arc::strong_count(self) > MAX_QUEUE {
            return Err(busy());
        }
        in_time(self.connections.clone().acquire_owned()).await
    }

    /// Runs a reader's statement, in its turn if the org's reads have lately been slow. Writers
    /// never wait here, because one that did could be holding the lock that another waits for.
    pub(in crate::tenant) async fn read<T>(&self, statement: impl Future<Output = T>) -> Result<T> {
        let is_slow = (self.last_slow.lock()).is_some_and(|at| at.elapsed() < SLOW_SPELL);
        let _turn = if is_slow {
            Some(in_time(self.slow_turns.acquire()).await?)
        } else {
            None
        };
        let began = Instant::now();
        let outcome = statement.await;
        if began.elapsed() >= SLOW {
            *self.last_slow.lock() = Some(Instant::now());
        }
        Ok(outcome)
    }
}

async fn in_time<T, E>(permit: impl Future<Output = Result<T, E>>) -> Result<T> {
    let permit = timeout(WAIT_TIMEOUT, permit).await;
    permit.ok().and_then(Result::ok).ok_or_else(busy)
}

fn busy() -> Error {
    Code::RateLimited
        .error("this org has too many requests waiting for the database; retry shortly")
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;
    use tokio::time::sleep;

    use super::*;

    /// How many rounds eight reads of this length take, by the test's own clock.
    async fn rounds(share: &Share, length: Duration) -> u128 {
        let began = Instant::now();
        let reads = (0..8).map(|_| share.read(async { sleep(length).await }));
        try_join_all(reads).await.unwrap();
        began.elapsed().as_millis() / length.as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn reads_take_turns_only_for_a_spell_after_a_slow_one() {
        let share = Share::new(16);
        assert_eq!(rounds(&share, SLOW / 2).await, 1);
        assert_eq!(rounds(&share, SLOW).await, 1);
        assert_eq!(rounds(&share, SLOW).await, 2);
        sleep(SLOW_SPELL).await;
        assert_eq!(rounds(&share, SLOW / 2).await, 1);
    }
}
