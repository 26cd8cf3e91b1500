//! Replacing a memory with another, and keeping the lineage.

use super::require_no_passage;
use crate::agents::Choice;
use sea_orm::sea_query::{Expr, LockType};
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::{Locked, NewMemory, Remembered, find, insert_edge, require_own};
use crate::entity::memory::{self, Column};
use crate::error::{Code, Error, Result};
use crate::memory::row::{Row, with_ids};
use crate::memory::{RelationshipKind, Status, Writer, audit_entry};
use crate::request::Caller;
use crate::tenant::{ActorId, WriteTx};

impl Writer {
    /// Stores `input` and marks the memory `id` as superseded by it, in one transaction.
    pub async fn supersede(&self, id: Uuid, mut input: NewMemory) -> Result<Remembered> {
        let old = find(
            &self.caller,
            &self.caller.tenant.read(),
            "id",
            id,
            Locked::No,
        )
        .await?;
        require_own(&self.caller, &old)?;
        require_no_passage(&old)?;
        let agent = match &input.agent {
            Choice::Unsaid => Some(old.agent_id),
            named => named.find(&self.caller.tenant.read()).await?,
        };
        (input.agent, input.key) = (
            Choice::Id(old.agent_id),
            input.key.or_else(|| old.key.clone()),
        );
        // Left to default, the replacement of a private memory would be shared with every user.
        if input.actor.is_none() {
            input.actor = old
                .actor_id
                .as_deref()
                .map(|actor| ActorId::parse("actorId", actor))
                .transpose()?;
        }
        if (agent, input.actor.as_ref().map(ActorId::as_str))
            != (Some(old.agent_id), old.actor_id.as_deref())
        {
            return Err(Code::BadInput
                .error("agentId, actorId: must be those of the memory that is superseded"));
        }
        if input
            .shared
            .is_some_and(|shared| shared != old.actor_id.is_none())
        {
            return Err(Code::BadInput.error("shared: must be as in the memory that is superseded"));
        }
        input.shared = Some(old.actor_id.is_none());
        self.store(vec![input], Some(id), &())
            .await?
            .pop()
            .ok_or_else(|| Error::internal("a write gave no result"))
    }
}

pub(super) async fn has_replaced(tx: &WriteTx, new: Uuid, old: Uuid) -> Result<bool> {
    let edge = "SELECT true FROM relationships WHERE org_id = $1 AND source_id = $2 AND target_id = $3 AND kind = 'supersedes'";
    Ok(tx
        .sql(edge)
        .bind(new)
        .bind(old)
        .value::<bool>()
        .await?
        .is_some())
}

/// Locks both ends, in a fixed order that rules out deadlock.
pub(super) async fn lock(tx: &WriteTx, ends: [Uuid; 2]) -> Result<()> {
    let select = with_ids(tx, ends).order_by_asc(Column::Id);
    Row::all(tx, select.lock(LockType::NoKeyUpdate))
        .await
        .map(drop)
}

/// Marks the active memory `old`, named in `field`, as superseded by `new`.
pub(crate) async fn mark_superseded(
    caller: &Caller,
    tx: &WriteTx,
    field: &str,
    old: Uuid,
    new: Uuid,
) -> Result<()> {
    let current = find(caller, tx, field, old, Locked::Yes).await?;
    if current.status != Status::Active {
        return Err(
            Code::Conflict.error(format!("{field}: this memory has already been superseded"))
        );
    }
    // A replacement that only repeats the memory leaves it as it is.
    if old != new {
        tx.update(memory::Entity)
            .filter(Column::Id.eq(old))
            .col_expr(
                Column::Status,
                Expr::value(<&str>::from(Status::Superseded)),
            )
            .col_expr(
                Column::SupersededAt,
                Expr::cust("greatest(now(), updated_at)"),
            )
            .exec(tx)
            .await?;
        insert_edge(tx, new, old, RelationshipKind::Supersedes).await?;
        let entry = audit_entry("memory.supersede", [&**current]);
        entry
            .detail(serde_json::json!({"by": new}))
            .record(tx)
            .await?;
    }
    Ok(())
}
