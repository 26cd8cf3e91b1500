//! Background work on memories. Each function does one bounded batch, and says if more may be waiting.

use sea_orm::sea_query::Expr;
use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

use super::read::hot;
use super::search;
use crate::entity::{hint, memory_event};
use crate::error::Result;
use crate::tenant::WriteTx;

const BATCH: i64 = 2000;
/// What `sweeps` holds once the job has been at an event.
const SWEPT: i16 = 2;
/// How long a swept event stays for subscribers to read.
pub(super) const KEEP_SECONDS: f64 = 16.0 * 60.0;

/// Takes due outbox rows one step on. A new one has its memory evicted from Redis, if that is there,
/// and its agent tidied. It is then kept for subscribers, and deleted when next due. Rows are found
/// by their state, so one that commits late is not missed.
pub async fn outbox(tx: &WriteTx) -> Result<bool> {
    let select = format!(
        "SELECT id, memory_id, agent_id, sweeps, kind = 'created' FROM memory_events
         WHERE org_id = $1 AND {} AND due_at <= now() ORDER BY due_at LIMIT $2",
        hint::EVENTS_BY_DUE_TIME
    );
    let due: Vec<(i64, Uuid, Uuid, i16, bool)> = tx.sql(select).bind(BATCH).values().await?;
    let (mut finished, mut new, mut evictions, mut agents) =
        (vec![], vec![], vec![], BTreeSet::new());
    for &(event, memory, agent, sweeps, is_created) in &due {
        if sweeps >= SWEPT {
            finished.push(event);
        } else {
            new.push(event);
            agents.insert(agent);
            evictions.extend((!is_created).then_some((memory, agent)));
        }
    }
    tx.tenant().cache().evict(&evictions).await;
    let until = Expr::cust_with_values(
        "clock_timestamp() + make_interval(secs => $1)",
        [KEEP_SECONDS],
    );
    tx.update(memory_event::Entity)
        .filter(memory_event::Column::Id.eq_any(new))
        .col_expr(memory_event::Column::Sweeps, Expr::value(SWEPT))
        .col_expr(memory_event::Column::DueAt, until)
        .exec(tx)
        .await?;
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
