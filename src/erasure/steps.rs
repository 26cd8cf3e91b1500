//! The steps of an erasure: delete in batches, then seal. Either may be taken twice.

use chrono::DateTime;
use chrono::Utc;

use sea_orm::sea_query::{Expr, LockType, NullOrdering};
use sea_orm::{ColumnTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect, Select};
use uuid::Uuid;

use super::Subject;
use crate::entity::erasure::{Column, Entity, Model};
use crate::entity::{agent, break_glass_request, hint, memory, memory_event, sign_up};
use crate::error::{Error, Result};
use crate::tenant::{Owner, Partition};
use crate::tenant::{Sql, TenantCtx, Tx, WriteTx};

/// Memories deleted in one transaction.
const BATCH: usize = 1000;
/// How many of one org's erasures the job advances in a turn.
const RESUMED: u64 = 8;

/// The tables that can name an actor in a row that no memory of theirs takes along.
pub(super) const NAMING_ACTORS: &[&str] = &[
    "memory_votes",
    "memory_tallies",
    "audit_pseudonyms",
    "extractions",
];

#[derive(FromQueryResult)]
struct State {
    kind: String,
    agent_id: Option<Uuid>,
    actor_id: Option<String>,
    erased_at: Option<DateTime<Utc>>,
}

impl State {
    /// Locks the erasure, so that those who work on it take turns. `None` if it is finished.
    async fn lock(tx: &WriteTx, id: Uuid) -> Result<Option<Self>> {
        let select = unfinished(tx).filter(Column::Id.eq(id));
        Ok(select
            .lock(LockType::NoKeyUpdate)
            .into_model()
            .one(tx)
            .await?)
    }

    fn subject(&self, tx: &Tx, id: Uuid) -> Subject {
        match (self.kind.as_str(), self.agent_id, &self.actor_id) {
            ("org", ..) => Subject::Org(tx.tenant().org_id()),
            (_, Some(agent), _) => Subject::Agent(agent),
            (_, _, Some(actor)) => Subject::Actor(actor.clone()),
            _ => Subject::Actor(stand_in(id)),
        }
    }
}

fn unfinished(tx: &Tx) -> Select<Entity> {
    tx.find(Entity).filter(Column::CacheClearedAt.is_null())
}

/// What replaces an erased actor's id in the outbox. NULL would show the events to every actor.
fn stand_in(erasure: Uuid) -> String {
    format!("erased {erasure}")
}

impl Subject {
    /// `start`, which ends in `FROM` and a table, narrowed to this subject's rows.
    fn rows<'t>(&self, tx: &'t Tx, start: &str) -> Sql<'t> {
        let of_org = format!("{start} WHERE org_id = $1");
        match self {
            Self::Actor(actor) => tx.sql(of_org + " AND actor_id = $2").bind(actor),
            Self::Agent(agent) => tx.sql(of_org + " AND agent_id = $2").bind(*agent),
            Self::Org(_) => tx.sql(of_org),
        }
    }
}

/// The background job: one step of each erasure that is unfinished. Says whether any moved.
pub async fn resume(tenant: &TenantCtx) -> Result<bool> {
    let tx = tenant.read();
    let next = unfinished(&tx).order_by_with_nulls(
        Column::ErasedAt,
        sea_orm::Order::Asc,
        NullOrdering::First,
    );
    let next = next.limit(RESUMED).all(&tx).await?;
    drop(tx);
    let mut moved = false;
    for Model { id, .. } in next {
        moved |= advance(tenant, id).await?;
    }
    Ok(moved)
}

/// Takes the next step, and says whether there was one. `tenant` must reach the whole org.
pub(super) async fn advance(tenant: &TenantCtx, id: Uuid) -> Result<bool> {
    let tx = tenant.write();
    let Some(state) = State::lock(&tx, id).await? else {
        return Ok(false);
    };
    let subject = state.subject(&tx, id);
    let has_more =
        state.erased_at.is_none() && delete_batch(&tx, id, &subject, "SKIP LOCKED").await?;
    tx.commit().await?;
    if !has_more {
        if let Subject::Org(org) = subject {
            forget_target(&tenant.operators_for_erasure(), org).await?;
        }
        seal(tenant, id, &subject).await?;
    }
    Ok(true)
}

/// Deletes the subject's keys and some of its memories, whatever their status, and counts them.
/// Foreign keys take along what was derived. Says whether the batch was full.
async fn delete_batch(tx: &WriteTx, id: Uuid, subject: &Subject, if_locked: &str) -> Result<bool> {
    let credentials = subject.rows(tx, "DELETE FROM api_keys").execute().await?;
    let mut select = subject.rows(tx, "SELECT id FROM memories");

    let index = match subject {
        Subject::Actor(_) => hint::MEMORIES_OF_ACTORS,
        Subject::Agent(_) => hint::MEMORIES_OF_AGENT,
        Subject::Org(_) => hint::MEMORIES_OF_ORG,
    };
    select.push(&format!(
        " AND {index} LIMIT {BATCH} FOR UPDATE {if_locked}"
    ));
    let memories: Vec<Uuid> = select.values().await?;
    let is_full = memories.len() == BATCH;

    // Nothing can be added to a locked memory, so what is counted is what goes.
    tx.sql(
        "UPDATE erasures SET credentials = credentials + $3, memories = memories + cardinality($4::uuid[]),
             revisions = revisions + (SELECT count(*) FROM memory_revisions WHERE org_id = $1 AND memory_id = ANY($4)),
             relationships = relationships + (SELECT count(*) FROM (
                 SELECT source_id, target_id, kind FROM relationships WHERE org_id = $1 AND source_id = ANY($4)
                 UNION
                 SELECT source_id, target_id, kind FROM relationships WHERE org_id = $1 AND target_id = ANY($4)) edges)
         WHERE org_id = $1 AND id = $2",
    )
    .bind(id)
    .bind(credentials as i64)
    .bind(memories.clone())
    .execute()
    .await?;
    let memories = memory::Column::Id.eq_any(memories);
    tx.delete(memory::Entity).filter(memories).exec(tx).await?;
    Ok(is_full)
}

/// Deletes the operators' records of an org. On Citus they may lie on another node than the org.
async fn forget_target(operators: &TenantCtx, org: Uuid) -> Result<()> {
    let tx = operators.write();
    tx.delete(sign_up::Entity)
        .filter(sign_up::Column::Target.eq(org))
        .exec(&tx)
        .await?;
    tx.delete(break_glass_request::Entity)
        .filter(break_glass_request::Column::Target.eq(org))
        .exec(&tx)
        .await?;
    tx.commit().await
}

/// With every other write of the org waited out and held off, removes all that is left.
async fn seal(tenant: &TenantCtx, id: Uuid, subject: &Subject) -> Result<()> {
    let tx = tenant.write_alone();
    let Some(state) = State::lock(&tx, id).await? else {
        return Ok(());
    };
    if state.erased_at.is_none() {
        remove_the_rest(&tx, id, subject).await?;
    }
    // The outbox no longer knows whose they were.
    let mut hot_sets = Vec::new();
    if let Subject::Actor(actor) = subject {
        let agents = tx.find(agent::Entity).all(&tx).await?;
        hot_sets.extend(agents.iter().map(|agent| Partition {
            agent: agent.id,
            owner: Owner::of_row(Some(actor.clone())),
        }));
    }
    // Citus allows no such clock in an update. This is that of the node which checks writes against it.
    let now = tx
        .sql("SELECT clock_timestamp() FROM erasures WHERE org_id = $1 AND id = $2")
        .bind(id);
    let now: DateTime<Utc> = now
        .value()
        .await?
        .ok_or_else(|| Error::internal("a locked erasure has gone"))?;
    // The cache tokens went with the rows, so no copy in Redis can be opened any more.
    let sealed = tx
        .update(Entity)
        .filter(Column::Id.eq(id))
        .col_expr(
            Column::ErasedAt,
            Expr::value(state.erased_at.unwrap_or(now)),
        )
        .col_expr(Column::CacheClearedAt, Expr::value(now))
        .col_expr(Column::ActorId, Expr::null())
        .col_expr(Column::AgentId, Expr::null())
        .exec_with_returning(&tx)
        .await?;
    tx.commit().await?;
    // All that repeating it takes, in a place that a restore does not roll back.
    for Model { kind, subject, .. } in sealed {
        tracing::info!(org = %tenant.org_id(), %id, kind, %subject, "erased");
    }
    tenant.cache().evict_hot_sets(hot_sets).await;
    // The outbox job evicts for the other kinds, but an org's outbox has gone with it.
    if let Subject::Org(_) = subject {
        tenant.cache().clear().await;
    }
    Ok(())
}

async fn remove_the_rest(tx: &WriteTx, id: Uuid, subject: &Subject) -> Result<()> {
    while delete_batch(tx, id, subject, "").await? {}
    match subject {
        Subject::Actor(actor) => {
            for table in NAMING_ACTORS {
                let delete = subject.rows(tx, &format!("DELETE FROM {table}"));
                delete.execute().await?;
            }
            // The events themselves stay, for subscribers.
            let named = memory_event::Column::ActorId;
            tx.update(memory_event::Entity)
                .filter(named.eq(actor))
                .col_expr(named, Expr::value(stand_in(id)))
                .exec(tx)
                .await?;
        }
        Subject::Agent(agent) => {
            let row = agent::Column::Id.eq(*agent);
            tx.delete(agent::Entity).filter(row).exec(tx).await?;
        }
        // Its own receipt is the one row that the policies do not let go.
        Subject::Org(_) => {
            for table in ["orgs", "memory_events", "erasures"] {
                let delete = subject.rows(tx, &format!("DELETE FROM {table}"));
                delete.execute().await?;
            }
        }
    }
    Ok(())
}
