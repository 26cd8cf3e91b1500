//! An agent's retention period. A trigger works out each memory's expiry from it.

use chrono::{DateTime, Utc};
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use uuid::Uuid;

use crate::{
    entity::{
        hint::MEMORIES_OF_AGENT,
        retention_change::{Column, Entity},
    },
    error::Result,
    tenant::WriteTx,
};

const BATCH: i64 = 500;

/// Starts the period of these memories anew, because they have been written again.
pub(super) async fn renew(tx: &WriteTx, ids: Vec<Uuid>) -> Result<()> {
    if !ids.is_empty() {
        let renew = "UPDATE memories SET retained_from = now() WHERE org_id = $1 AND id = ANY($2) AND retained_from IS NOT NULL";
        tx.sql(renew).bind(ids).execute().await?;
    }
    Ok(())
}

/// Gives a batch of memories their agent's changed period, and says whether there was one to give.
pub async fn apply_change(tx: &WriteTx) -> Result<bool> {
    let Some(change) = tx.find(Entity).one(tx).await? else {
        return Ok(false);
    };
    let touch = format!(
"UPDATE memories SET retained_from = retained_from WHERE org_id = $1 AND id = ANY(ARRAY(
             SELECT id FROM memories WHERE org_id = $1 AND agent_id = $2 AND {MEMORIES_OF_AGENT}
                 AND (created_at, id) > (coalesce($3, '-infinity'::timestamptz), $4) ORDER BY created_at, id LIMIT {BATCH}))
         RETURNING created_at, id");
    let touch = tx
        .sql(touch)
        .bind(change.agent_id)
        .bind(change.after_time)
        .bind(change.after_id.unwrap_or_default());
    let own = Column::AgentId.eq(change.agent_id);
    if let Some((time, id)) = touch
        .values::<(DateTime<Utc>, Uuid)>()
        .await?
        .into_iter()
        .max()
    {
        let moved = tx
            .update(Entity)
            .filter(own)
            .col_expr(Column::AfterTime, Expr::value(time));
        moved
            .col_expr(Column::AfterId, Expr::value(id))
            .exec(tx)
            .await?;
    } else {
        tx.delete(Entity).filter(own).exec(tx).await?;
    }
    Ok(true)
}
