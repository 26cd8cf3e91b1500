//! Slow hashing, kept off the async threads and bounded in memory.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::error::{Code, Error, Result};

/// Each running Argon2 hash holds 19 MiB.
const AT_ONCE: usize = 2;
const WAITING: usize = 256;

/// A bounded queue of hashes.
pub(in crate::tenant) struct HashQueue {
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Default for HashQueue {
    fn default() -> Self {
        Self {
            running: Arc::new(Semaphore::new(AT_ONCE)),
            waiting: Semaphore::new(WAITING),
        }
    }
}

impl HashQueue {
    pub(in crate::tenant) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _place = self.waiting.try_acquire().map_err(|_| busy())?;
        let turn = self
            .running
            .clone()
            .acquire_owned()
            .await
            .map_err(Error::internal)?;
        let hashing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        Ok(hashing.await?)
    }
}

pub(in crate::tenant) fn busy() -> Error {
    Code::RateLimited.error("too many credentials are being checked or made; retry shortly")
}
