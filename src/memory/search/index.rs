//! Which partitions are too large to hold, and the job that keeps their agents in the indexes.
//!
//! A memory that is `indexed` has its vector in HNSW and its terms in the postings table. Search
//! finds it either way, so this only ever affects speed.

use uuid::Uuid;

use crate::{
    entity::hint::MEMORIES_BY_INDEXED,
    error::Result,
    memory::stamps::{self, Stamped},
    tenant::{Owner, Partition, TenantCtx, WriteTx},
};

/// The largest working set. It is no setting, so that every gateway gives the same answers.
const LARGEST: i64 = 192 << 20;
/// An agent enters the indexes in time to be in them when it needs to be.
const ENTERS: i64 = LARGEST / 4 * 3;
/// The gap keeps one that hovers from going back and forth.
const LEAVES: i64 = LARGEST / 2;
/// Each row costs a few milliseconds, and a batch holds the org's shared lock.
const BATCH: i64 = 64;

/// About how many bytes its working set would take. A passage has some 40 terms.
pub(super) fn weight(tenant: &TenantCtx, Stamped { stamp, terms, .. }: &Stamped) -> Result<i64> {
    Ok(2 * tenant.dimension()? as i64 * stamp.size.max(terms / 40) + 128 * stamp.size + 12 * terms)
}

pub(super) fn is_too_large(tenant: &TenantCtx, one: &Stamped) -> Result<bool> {
    Ok(weight(tenant, one)? > LARGEST)
}

/// Selects the memories of the agent `$2` that are on the wrong side of the indexes for its size.
async fn misplaced(tx: &WriteTx, agent: Uuid) -> Result<Option<String>> {
    let whole = stamps::read(
        tx,
        vec![Partition {
            agent,
            owner: Owner::Everyone,
        }],
    )
    .await?;
    let side = match weight(tx.tenant(), &whole[0])? {
        ENTERS.. => "NOT indexed",
        ..LEAVES => "indexed",
        _ => return Ok(None),
    };
    Ok(Some(format!(
        "SELECT id FROM memories WHERE org_id = $1 AND agent_id = $2 AND {MEMORIES_BY_INDEXED} AND {side}"
    )))
}

/// Queues an agent whose memories have changed, if that has left any to move.
pub(crate) async fn review_index(tx: &WriteTx, agent: Uuid) -> Result<()> {
    if let Some(misplaced) = misplaced(tx, agent).await? {
        let queue = format!(
            "INSERT INTO vector_moves (org_id, agent_id) SELECT $1, $2 WHERE EXISTS ({misplaced})"
        );
        tx.sql(queue).bind(agent).execute().await?;
    }
    Ok(())
}

/// Moves one batch of a queued agent's memories, and says whether it moved any.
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
    let Some(misplaced) = misplaced(tx, agent).await? else {
        return Ok(false);
    };
    let flip = format!(
        "UPDATE memories SET indexed = NOT indexed WHERE org_id = $1 AND id = ANY(ARRAY({misplaced} LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED))"
    );
    let moved = tx.sql(flip).bind(agent).bind(BATCH).execute().await?;
    review_index(tx, agent).await?;
    // Rows that a writer has locked wait for the next look, instead of being spun on.
    Ok(moved > 0)
}
