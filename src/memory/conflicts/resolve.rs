//! Settling an escalation.

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter};
use serde_json::json;
use uuid::Uuid;

use super::read::{ConflictRow, select};
use super::{Conflict, Resolution};
use crate::entity::escalation::{self, Column};
use crate::error::{Code, Error, Result};
use crate::memory::write::{self, Locked};
use crate::memory::{RelationshipKind, Reviewer, ScreenedMemory, audit_entry};
use crate::tenant::WriteTx;

fn not_found() -> Error {
    Code::NotFound.error("id: no such conflict; it may have lapsed with a change to either memory")
}

async fn read(tx: &WriteTx, id: Uuid) -> Result<ConflictRow> {
    let select = format!("{} AND e.id = $2", select());
    let mut found = tx.sql(select).bind(id).all().await?;
    found.pop().ok_or_else(not_found)
}

impl Reviewer {
    /// Settles an open escalation. `keep` names the end that supersedes the other, which is the
    /// incoming one unless it is given.
    pub async fn resolve_conflict(
        &self,
        id: Uuid,
        resolution: Resolution,
        keep: Option<Uuid>,
    ) -> Result<Conflict> {
        if keep.is_some() && resolution != Resolution::Supersede {
            return Err(Code::BadInput.error("keepId: goes only with SUPERSEDE"));
        }
        let tx = self.caller.tenant.write();
        let seen = read(&tx, id).await?;
        let (incoming, existing) = (seen.incoming_id, seen.existing_id);
        // Memories first and in a fixed order, as two reviewers and a writer may all be at them.
        for end in [incoming.min(existing), incoming.max(existing)] {
            self.end(&tx, end, Locked::Yes).await?;
        }
        if read(&tx, id).await?.resolution.is_some() {
            return Err(Code::Conflict.error("id: this conflict has already been resolved"));
        }
        let (kept, other) = match keep {
            Some(keep) if keep == existing => (existing, incoming),
            Some(keep) if keep != incoming => {
                return Err(Code::BadInput.error("keepId: not one of this conflict's two memories"));
            }
            _ => (incoming, existing),
        };
        tx.update(escalation::Entity)
            .filter(Column::Id.eq(id))
            .col_expr(Column::Resolution, Expr::value(<&str>::from(resolution)))
            .col_expr(Column::ResolvedAt, Expr::current_timestamp())
            .exec(&tx)
            .await?;
        match resolution {
            Resolution::Supersede => {
                write::mark_superseded(&self.caller, &tx, "id", other, kept).await?
            }
            Resolution::KeepBoth => {
                write::insert_edge(&tx, kept, other, RelationshipKind::Contradicts).await?
            }
            Resolution::Dismiss => {}
        }
        let conflict = read(&tx, id).await?.between(
            self.end(&tx, incoming, Locked::No).await?,
            self.end(&tx, existing, Locked::No).await?,
        );
        audit_entry(
            "conflict.resolve",
            [&**conflict.incoming, &**conflict.existing],
        )
        .detail(json!({"conflict": id, "resolution": <&str>::from(resolution)}))
        .record(&tx)
        .await?;
        tx.commit().await?;
        Ok(conflict)
    }

    /// An end that cannot be shown makes the whole escalation unknown.
    async fn end(&self, tx: &WriteTx, id: Uuid, locked: Locked) -> Result<ScreenedMemory> {
        let found = write::find(&self.caller, tx, "id", id, locked).await;
        found.map_err(|error| match error.code {
            Code::NotFound => not_found(),
            _ => error,
        })
    }
}
