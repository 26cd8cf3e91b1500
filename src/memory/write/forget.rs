//! Deleting a memory for good.

use chrono::Utc;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use uuid::Uuid;

use crate::audit;
use crate::entity::memory::{self, Column};
use crate::error::{Code, Result};
use crate::memory::row::{HELD, READABLE, Row, with_ids};
use crate::memory::write::shared_is_read_only;
use crate::memory::{Deleter, Reviewer, Status};
use crate::tenant::WriteTx;

impl Deleter {
    /// True if the memory existed, in quarantine or not.
    pub async fn forget(&self, id: Uuid) -> Result<bool> {
        let tx = self.caller.tenant.write();
        if let Some(row) = lock(&tx, id, READABLE).await? {
            return delete(tx, &row, "memory.forget").await;
        }
        Ok(false)
    }
}

impl Reviewer {
    /// Deletes a quarantined memory. False if there is none with this id.
    pub async fn delete_quarantined(&self, id: Uuid) -> Result<bool> {
        let tx = self.caller.tenant.write();
        match lock(&tx, id, HELD).await? {
            Some(row) if row.status == <&str>::from(Status::Quarantined) => delete(tx, &row, "memory.delete_quarantined").await,
            Some(row) if !has_expired(&row) => Err(Code::Conflict.error("id: this memory is not in quarantine, and may have been released; nothing was deleted")),
            _ => Ok(false),
        }
    }
}

/// The memory's row. If the caller may see it and not change it, and it meets `seen_if`, that is an error.
async fn lock(tx: &WriteTx, id: Uuid, seen_if: &'static str) -> Result<Option<Row>> {
    let row = Row::all(tx, with_ids(tx, [id]).lock_exclusive())
        .await?
        .pop();
    let seen = with_ids(tx, [id]).filter(Expr::cust(seen_if));
    if row.is_none() && tx.tenant().actor_id().is_some() && !Row::all(tx, seen).await?.is_empty() {
        return Err(shared_is_read_only());
    }
    Ok(row)
}

fn has_expired(row: &Row) -> bool {
    row.expires_at.is_some_and(|end| end <= Utc::now())
}

/// Says whether the memory still existed. Foreign keys take along everything derived from it.
async fn delete(tx: WriteTx, row: &Row, action: &'static str) -> Result<bool> {
    tx.delete(memory::Entity)
        .filter(Column::Id.eq(row.id))
        .exec(&tx)
        .await?;
    let entry = audit::Entry::new(action)
        .subjects([row.id])
        .agent(row.agent_id);
    entry.actor(row.actor_id.as_deref()).record(&tx).await?;
    tx.commit().await?;

    Ok(!has_expired(row))
}
