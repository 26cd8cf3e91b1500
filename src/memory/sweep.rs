//! Background work on memories. Each function does one bounded batch, and says if more may be waiting.

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

use super::read::hot;
use super::search;
use crate::entity::{hint, memory_event};
use crate::error::Result;
use crate::tenant::{OrgCache, WriteTx};

const BATCH: i64 = 2000;
/// How long a swept event stays for subscribers to read.
pub(super) const KEEP_SECONDS: f64 = 60.0;

/// Takes due outbox rows one step on. A change is swept from Redis twice, further apart than any
/// reader may take to cache what it saw, and its row is deleted some time after that. Rows are
/// found by their state, so one that commits late is not missed.
pub async fn outbox(tx: &WriteTx) -> Result<bool> {
    let due: Vec<(i64, Uuid, Uuid, i16, bool)> = tx
        .sql(format!(
            "SELECT id, memory_id, agent_id, sweeps, kind = 'created' FROM memory_events
             WHERE org_id = $1 AND {} AND due_at <= now() ORDER BY due_at LIMIT $2",
            hint::EVENTS_BY_DUE_TIME
        ))
        .bind(BATCH)
        .values()
        .await?;
    let (mut finished, mut new, mut stale, mut evictions, mut agents) =
        (vec![], vec![], vec![], vec![], BTreeSet::new());
    for &(event, memory, agent, sweeps, is_new) in &due {
        match (sweeps, is_new) {
            (2.., _) => finished.push(event),
            (_, true) => new.push(event),
            (_, false) => {
                stale.push(event);
                evictions.push((memory, agent));
            }
        }
        agents.extend((sweeps == 0).then_some(agent));
    }
    let second_sweep = (OrgCache::FILL_WINDOW.as_secs_f64() + 0.5).ceil();
    // While Redis is away a row keeps its count, and comes round again in a second.
    let (step, wait) = if tx.tenant().cache().evict(&evictions, true).await {
        (1_i16, second_sweep)
    } else {
        (0, 1.0)
    };
    for (events, step) in [(new, 2), (stale, step)] {
        if !events.is_empty() {
            tx.sql(
                "UPDATE memory_events SET sweeps = sweeps + $3,
                     due_at = clock_timestamp() + make_interval(secs => CASE WHEN sweeps + $3 < 2 THEN $4 ELSE $5 END)
                 WHERE org_id = $1 AND id = ANY($2)",
            )
            .bind(events)
            .bind(step)
            .bind(wait)
            .bind(KEEP_SECONDS)
            .execute()
            .await?;
        }
    }
    let finished = memory_event::Column::Id.eq_any(finished);
    tx.delete(memory_event::Entity)
        .filter(finished)
        .exec(tx)
        .await?;
    for agent in agents {
        fold_tallies(tx, agent).await?;
        hot::repair_mirror(tx, agent).await?;
        search::review_index(tx, agent).await?;
    }
    Ok(due.len() as i64 == BATCH)
}

/// Leaves one row for each actor that has memories with the agent. No sum changes.
async fn fold_tallies(tx: &WriteTx, agent: Uuid) -> Result<()> {
    tx.sql(
        "WITH folded AS (
             DELETE FROM memory_tallies WHERE org_id = $1 AND agent_id = $2 AND id = ANY(ARRAY(
                 SELECT unnest(array_agg(id)) FROM memory_tallies WHERE org_id = $1 AND agent_id = $2
                 GROUP BY actor_id HAVING count(*) > 1))
             RETURNING *)
         INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms)
         SELECT $1, $2, actor_id, sum(active), sum(searchable), sum(terms) FROM folded
         GROUP BY actor_id HAVING (sum(active), sum(searchable), sum(terms)) <> (0, 0, 0)",
    )
    .bind(agent)
    .execute()
    .await?;
    Ok(())
}

/// Deletes memories that have expired. Reads stopped showing them at the time.
pub async fn expired(tx: &WriteTx) -> Result<bool> {
    let purge = tx.sql(
        "DELETE FROM memories WHERE org_id = $1 AND id = ANY(ARRAY(
             SELECT id FROM memories WHERE org_id = $1 AND expires_at <= now() LIMIT $2 FOR UPDATE SKIP LOCKED))",
    );
    Ok(purge.bind(BATCH / 4).execute().await? > 0)
}
