//! Moves agents in and out of the HNSW index as they grow and shrink.

use crate::{error::Result, tenant::WriteTx};

/// Each row costs a few milliseconds, and a batch holds the org's shared lock.
const BATCH: i64 = 64;

/// Moves one batch of a large agent's vectors into the index, or of a shrunken agent's out of it.
pub async fn maintain_index(tx: &WriteTx) -> Result<bool> {
    let moved = tx.sql(
        "UPDATE memories SET indexed = NOT indexed WHERE org_id = $1 AND id = ANY(ARRAY(
             SELECT m.id FROM (
                 SELECT agent_id, sum(searchable) AS size FROM memory_tallies WHERE org_id = $1 GROUP BY agent_id) a,
             LATERAL (
                 SELECT id FROM (SELECT id FROM memories WHERE a.size >= 20000 AND org_id = $1 AND agent_id = a.agent_id
                     AND NOT indexed AND embedding IS NOT NULL LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED) entering
                 UNION ALL
                 SELECT id FROM (SELECT id FROM memories WHERE a.size < 10000 AND org_id = $1 AND agent_id = a.agent_id
                     AND indexed AND embedding IS NOT NULL LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED) leaving) m
             LIMIT $2))",
    );
    Ok(moved.bind(BATCH).execute().await? > 0)
}
