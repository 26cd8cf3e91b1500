//! When each key was last used. Requests only leave a note in memory; the writing is done apart.

use std::{collections::HashMap, sync::atomic::Ordering, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    error::Result,
    tenant::{Tenancy, TenantCtx},
};

const NOTE_EVERY_SECONDS: i64 = 60;
const SAVE_EVERY: Duration = Duration::from_secs(2);

/// The uses that are still to be saved, by org and key.
#[derive(Default)]
pub(in crate::tenant) struct Uses(Mutex<HashMap<Uuid, HashMap<Uuid, DateTime<Utc>>>>);

impl TenantCtx {
    /// Notes at most one use of a key a minute. A token's use is not its key's.
    pub(in crate::tenant) fn note_use(&self) {
        let (Some(key), None) = (self.key, self.credential.token_expiry) else {
            return;
        };
        let (now, noted) = (Utc::now(), &self.credential.noted_at);
        if now.timestamp() - noted.load(Ordering::Relaxed) >= NOTE_EVERY_SECONDS {
            noted.store(now.timestamp(), Ordering::Relaxed);
            self.stores
                .uses
                .0
                .lock()
                .entry(self.org)
                .or_default()
                .insert(key, now);
        }
    }
}

impl Tenancy {
    /// Saves the uses noted so far, with one statement for each org.
    pub async fn save_key_uses(&self) {
        let noted = std::mem::take(&mut *self.0.uses.0.lock());
        for (org, uses) in noted {
            if let Err(error) = self.save_uses_of(org, uses).await {
                tracing::warn!(%org, %error, "the last use of some keys could not be saved");
            }
        }
    }

    /// Does so, and saves usage, every few seconds until `stop`.
    pub async fn keep_saving_uses(&self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            stop.run_until_cancelled(tokio::time::sleep(SAVE_EVERY))
                .await;
            self.save_key_uses().await;
            self.save_usage().await;
        }
    }

    async fn save_uses_of(&self, org: Uuid, uses: HashMap<Uuid, DateTime<Utc>>) -> Result<()> {
        let (keys, times): (Vec<_>, Vec<_>) = uses.into_iter().unzip();
        let tx = self.system(org).write();
        // Skipping locked rows keeps this from ever deadlocking with a revocation.
        tx.sql(
            "UPDATE api_keys k SET last_used_at = greatest(k.last_used_at, ($3::timestamptz[])[array_position($2, k.id)])
             WHERE k.org_id = $1 AND k.id IN (
                 SELECT id FROM api_keys WHERE org_id = $1 AND id = ANY($2) FOR NO KEY UPDATE SKIP LOCKED)",
        )
        .bind(keys)
        .bind(times)
        .execute()
        .await?;
        tx.commit().await
    }
}
