//! An org's row in `reprocessing`: whose turn it is, and how far the rescan has come.

use std::time::Duration;

use uuid::Uuid;

use super::stored::Place;
use crate::{
    error::Result,
    pii,
    tenant::{TenantCtx, Tx, WriteTx},
};

/// What a rescan does beside checking every row against the first tier.
#[derive(Clone, Copy)]
pub struct Rescan {
    /// Makes every row's terms again.
    pub reindex: bool,
    /// Asks the analyzer about every row.
    pub second_tier: bool,
}

/// Starts a rescan from the first row. It takes on the duties of one that was under way, and ends
/// the lease of any batch that is working from the old settings.
pub async fn start_rescan(tx: &WriteTx, rescan: Rescan) -> Result<()> {
    let start = tx.sql(
        "INSERT INTO reprocessing AS r (org_id, after_id, reindex, second_tier) VALUES ($1, $2, $3, $4)
         ON CONFLICT (org_id) DO UPDATE SET after_id = $2, after_revision = 0, reindex = r.reindex OR $3,
             second_tier = r.second_tier OR $4, lease = NULL, not_before = '-infinity', failures = 0",
    );
    start
        .bind(Uuid::nil())
        .bind(rescan.reindex)
        .bind(rescan.second_tier)
        .execute()
        .await
        .map(drop)
}

/// Whether a rescan is unfinished, or a row is pending.
pub async fn is_under_way(tx: &Tx) -> Result<bool> {
    let select =
        "SELECT EXISTS (SELECT FROM reprocessing WHERE org_id = $1 AND after_id IS NOT NULL)
        OR EXISTS (SELECT FROM memories WHERE org_id = $1 AND pending)";
    Ok(tx.sql(select).value().await? == Some(true))
}

pub(super) async fn advance(tx: &WriteTx, (id, revision): Place) -> Result<()> {
    let update =
        tx.sql("UPDATE reprocessing SET after_id = $2, after_revision = $3 WHERE org_id = $1");
    update.bind(id).bind(revision).execute().await.map(drop)
}

pub(super) async fn finish_rescan(tx: &WriteTx) -> Result<()> {
    let update = "UPDATE reprocessing SET after_id = NULL, reindex = false, second_tier = false WHERE org_id = $1";
    tx.sql(update).execute().await.map(drop)
}

/// The sole right to do an org's next batch. It runs out by itself if its gateway dies.
pub(super) struct Lease {
    id: Uuid,
    /// Batches in a row that have failed.
    pub failures: u32,
    /// The last row that the rescan has done, if one is under way.
    pub after: Option<Place>,
    pub rescan: Rescan,
}

impl Lease {
    const TERM: Duration = Duration::from_secs(60);
    /// A batch gives up well before another gateway could take over.
    pub const USABLE: Duration = Duration::from_secs(50);

    /// Commits `tx`. `None` while another batch runs, during a pause, or if a newer detector is due.
    pub async fn take(tx: WriteTx) -> Result<Option<Self>> {
        let id = Uuid::new_v4();
        let take = tx.sql(
            "INSERT INTO reprocessing AS r (org_id, lease, not_before) VALUES ($1, $2, now() + make_interval(secs => $3))
             ON CONFLICT (org_id) DO UPDATE SET lease = $2, not_before = excluded.not_before
             WHERE r.not_before <= now() AND (r.after_id IS NULL OR r.detector <= $4)
             RETURNING failures, after_id, after_revision, reindex, second_tier",
        );
        let taken: Option<(i32, Option<Uuid>, i32, bool, bool)> = take
            .bind(id)
            .bind(Self::TERM.as_secs_f64())
            .bind(pii::VERSION)
            .value()
            .await?;
        tx.commit().await?;
        Ok(
            taken.map(|(failures, after, revision, reindex, second_tier)| Self {
                id,
                failures: failures.unsigned_abs(),
                after: after.map(|after| (after, revision)),
                rescan: Rescan {
                    reindex,
                    second_tier,
                },
            }),
        )
    }

    /// If it is, it stays so until `tx` ends.
    pub async fn is_held(&self, tx: &WriteTx) -> Result<bool> {
        let select =
            tx.sql("SELECT true FROM reprocessing WHERE org_id = $1 AND lease = $2 FOR UPDATE");
        Ok(select.bind(self.id).value::<bool>().await?.is_some())
    }

    /// After a batch that did not go well, the next waits: a second at first, a minute at most.
    pub async fn give_back(&self, tenant: &TenantCtx, went_well: bool) -> Result<()> {
        let tx = tenant.write();
        let update = tx.sql(
            "UPDATE reprocessing SET lease = NULL, failures = CASE WHEN $3 THEN 0 ELSE failures + 1 END,
                 not_before = CASE WHEN $3 THEN '-infinity'
                                   ELSE now() + make_interval(secs => least(2 ^ least(failures, 6), 60)) END
             WHERE org_id = $1 AND lease = $2",
        );
        update.bind(self.id).bind(went_well).execute().await?;
        tx.commit().await
    }
}
