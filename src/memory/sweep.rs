//! Background work on memories. Each function does one bounded batch, and says if more may be waiting.

use super::stamps;
use crate::org::usage;
use crate::tenant::{Owner, Partition};
use chrono::NaiveDate;
use sea_orm::sea_query::Expr;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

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
/// its agent tidied, and its usage counted. It is then kept for subscribers, and deleted when next due. Rows are found
/// by their state, so one that commits late is not missed.
pub async fn outbox(tx: &WriteTx) -> Result<bool> {
    let select = format!(
        "SELECT id, memory_id, agent_id, actor_id, sweeps, kind, bytes, (due_at AT TIME ZONE 'UTC')::date FROM memory_events
         WHERE org_id = $1 AND {} AND due_at <= now() ORDER BY due_at LIMIT $2",
        hint::EVENTS_BY_DUE_TIME
    );
    type Due = (i64, Uuid, Uuid, Option<String>, i16, String, i32, NaiveDate);
    let mut due: Vec<Due> = tx.sql(select).bind(BATCH).values().await?;
    let is_full = due.len() as i64 == BATCH;
    due.sort_unstable_by_key(|event| (event.7, event.0));
    let mut changes = Vec::new();
    let (mut finished, mut new, mut evictions) = (vec![], vec![], vec![]);
    let mut agents = BTreeMap::<Uuid, BTreeSet<String>>::new();
    for (event, memory, agent, actor, sweeps, kind, bytes, day) in due {
        if sweeps >= SWEPT {
            finished.push(event);
        } else {
            new.push(event);
            let memories = i64::from(kind == "created") - i64::from(kind == "forgotten");
            changes.push(usage::Change {
                day,
                memories,
                bytes: bytes.into(),
            });
            agents.entry(agent).or_default().extend(actor.clone());
            evictions.extend((kind != "created").then(|| {
                (
                    memory,
                    Partition {
                        agent,
                        owner: Owner::of_row(actor),
                    },
                )
            }));
        }
    }
    usage::count(tx, &changes).await?;
    tx.tenant().cache().evict(&evictions).await;
    let until = Expr::cust_with_values("now() + make_interval(secs => $1)", [KEEP_SECONDS]);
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
    for (agent, actors) in agents {
        stamps::fold(tx, agent, Vec::from_iter(actors)).await?;
        search::review_index(tx, agent).await?;
    }
    Ok(is_full)
}

/// Deletes memories that have expired. Reads stopped showing them at the time.
pub async fn expired(tx: &WriteTx) -> Result<bool> {
    // The facts that came from a turn outlive its expiry.
    tx.sql("SELECT set_local('app.expiring', 'on') WHERE $1 IS NOT NULL")
        .execute()
        .await?;
    let purge = tx.sql(
        "DELETE FROM memories WHERE org_id = $1 AND id = ANY(ARRAY(
             SELECT id FROM memories WHERE org_id = $1 AND expires_at <= now() LIMIT $2 FOR UPDATE SKIP LOCKED))",
    );
    Ok(purge.bind(BATCH / 4).execute().await? > 0)
}
