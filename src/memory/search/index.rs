//! Moves agents in and out of the HNSW index as they grow and shrink.
//!
//! Search is right wherever a vector is, so this only ever affects speed.

use uuid::Uuid;

use crate::entity::hint::MEMORIES_BY_INDEXED;
use crate::error::Result;
use crate::tenant::WriteTx;

/// From this many memories, the index is clearly faster than a scan.
pub(super) const LARGE: i64 = 20_000;
/// Below this an agent leaves. The gap keeps one that hovers from going back and forth.
const SMALL: i64 = LARGE / 2;
/// Each row costs a few milliseconds, and a batch holds the org's shared lock.
const BATCH: i64 = 64;

/// The memories of agent `$2` that are on the wrong side of the index for its size.
fn misplaced() -> String {
    format!(
        "SELECT id FROM memories WHERE org_id = $1 AND agent_id = $2 AND {MEMORIES_BY_INDEXED} AND indexed = (
             SELECT CASE WHEN sum(searchable) >= {LARGE} THEN false WHEN coalesce(sum(searchable), 0) < {SMALL} THEN true END
             FROM memory_tallies WHERE org_id = $1 AND agent_id = $2)"
    )
}

/// Queues an agent whose memories have changed, if that has left any to move.
pub(crate) async fn review_index(tx: &WriteTx, agent: Uuid) -> Result<()> {
    let queue = format!(
        "INSERT INTO vector_moves (org_id, agent_id) SELECT $1, $2 WHERE EXISTS ({})",
        misplaced()
    );
    tx.sql(queue).bind(agent).execute().await.map(drop)
}

/// Moves one batch of a queued agent's vectors, and says whether it moved any.
pub async fn maintain_index(tx: &WriteTx) -> Result<bool> {
    // Entries are only added, never updated, so one made during this batch outlives it.
    let take = tx.sql(
        "DELETE FROM vector_moves WHERE org_id = $1
           AND agent_id = (SELECT agent_id FROM vector_moves WHERE org_id = $1 ORDER BY queued_at LIMIT 1)
         RETURNING agent_id",
    );
    let Some(agent) = take.value::<Uuid>().await? else {
        return Ok(false);
    };
    let flip = format!(
        "UPDATE memories SET indexed = NOT indexed WHERE org_id = $1 AND id = ANY(ARRAY({} LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED))",
        misplaced()
    );
    let moved = tx.sql(flip).bind(agent).bind(BATCH).execute().await?;
    review_index(tx, agent).await?;
    // Rows that a writer has locked wait for the next look, instead of being spun on.
    Ok(moved > 0)
}
