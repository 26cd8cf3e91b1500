//! Asking for all of an org's stored rows to be checked again. `memory::write::reprocess` does it.

use uuid::Uuid;

use crate::error::Result;
use crate::tenant::{Tx, WriteTx};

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
pub(super) async fn start(tx: &WriteTx, rescan: Rescan) -> Result<()> {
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
pub(super) async fn is_under_way(tx: &Tx) -> Result<bool> {
    let select =
        "SELECT EXISTS (SELECT FROM reprocessing WHERE org_id = $1 AND after_id IS NOT NULL)
        OR EXISTS (SELECT FROM memories WHERE org_id = $1 AND pending)";
    Ok(tx.sql(select).value().await? == Some(true))
}
