//! Records that a known key was refused, at a rate that a flood cannot raise.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde_json::json;
use uuid::Uuid;

use super::Entry;
use crate::{error::Error, tenant::Tenancy};

const PER_WINDOW: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// One gateway's count of each key's recent refusals.
pub struct Refusals {
    tenancy: Tenancy,
    recent: Cache<(Uuid, Uuid), Arc<Mutex<Allowance>>>,
}

struct Allowance {
    since: Instant,
    used: u32,
    passed_over: u64,
}

impl Allowance {
    /// If this refusal may be recorded, how many before it were not.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if now - self.since >= WINDOW {
            (self.since, self.used) = (now, 0);
        }
        if self.used == PER_WINDOW {
            self.passed_over += 1;
            return None;
        }
        self.used += 1;
        Some(std::mem::take(&mut self.passed_over))
    }
}

impl Refusals {
    pub fn new(tenancy: Tenancy) -> Self {
        Self {
            tenancy,
            recent: Cache::new(10_000),
        }
    }

    /// Appends an entry in a transaction of its own, so call it while holding no connection.
    pub async fn record(&self, org: Uuid, key: Uuid, error: &Error) {
        let fresh = || {
            Ok::<_, ()>(Arc::new(Mutex::new(Allowance {
                since: Instant::now(),
                used: 0,
                passed_over: 0,
            })))
        };
        let allowed = self
            .recent
            .get_or_insert_with(&(org, key), fresh)
            .ok()
            .and_then(|allowance| allowance.lock().take(Instant::now()));
        let Some(passed_over) = allowed else { return };
        let detail = json!({"code": <&str>::from(error.code), "message": error.message, "unrecordedBefore": passed_over});
        let tx = self.tenancy.system(org).write();
        let recorded = async {
            Entry::new("request.refused")
                .key(key)
                .detail(detail)
                .record(&tx)
                .await?;
            tx.commit().await
        };
        if let Err(error) = recorded.await {
            tracing::warn!(%error, "a refusal could not be recorded");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_full_window_passes_over_is_counted_in_the_next() {
        let start = Instant::now();
        let mut allowance = Allowance {
            since: start,
            used: 0,
            passed_over: 0,
        };
        assert_eq!((0..25).filter_map(|_| allowance.take(start)).count(), 10);
        assert_eq!(
            [
                allowance.take(start + WINDOW),
                allowance.take(start + WINDOW)
            ],
            [Some(15), Some(0)]
        );
    }
}
