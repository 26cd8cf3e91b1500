//! Counts searches and a model's tokens. A request only adds to a number in memory, and the saving is done apart.

use std::collections::HashMap;

use chrono::{NaiveDate, Utc};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{Tenancy, TenantCtx};

/// Searches and tokens that are still to be saved, by org and day.
#[derive(Default)]
pub(super) struct Meter(Mutex<HashMap<(Uuid, NaiveDate), [i64; 2]>>);

impl Meter {
    fn add(&self, when: (Uuid, NaiveDate), [searches, tokens]: [i64; 2]) {
        let mut counts = self.0.lock();
        let sums = counts.entry(when).or_default();
        *sums = [sums[0] + searches, sums[1] + tokens];
    }
}

impl TenantCtx {
    /// The searches that background work makes are not the org's.
    pub(crate) fn count_search(&self) {
        if self.key.is_some() {
            self.stores
                .meter
                .add((self.org, Utc::now().date_naive()), [1, 0]);
        }
    }

    pub(crate) fn count_model_tokens(&self, tokens: u32) {
        self.stores
            .meter
            .add((self.org, Utc::now().date_naive()), [0, tokens.into()]);
    }
}

impl Tenancy {
    /// Adds what this gateway has counted to what the others have.
    pub async fn save_usage(&self) {
        let counted = std::mem::take(&mut *self.0.meter.0.lock());
        for (when @ (org, day), counts @ [searches, tokens]) in counted {
            let tx = self.system(org).write();
            let add = tx.sql("INSERT INTO usage_days AS u (org_id, day, searches, model_tokens) SELECT org_id, $2, $3, $4 FROM orgs WHERE org_id = $1
                 ON CONFLICT (org_id, day) DO UPDATE SET searches = u.searches + $3, model_tokens = u.model_tokens + $4");
            if add
                .bind(day)
                .bind(searches)
                .bind(tokens)
                .execute()
                .await
                .is_err()
            {
                self.0.meter.add(when, counts);
            } else if let Err(error) = tx.commit().await {
                // It may have been committed all the same, and must not count twice.
                tracing::warn!(%org, %error, searches, tokens, "this usage may not have been saved");
            }
        }
    }
}
