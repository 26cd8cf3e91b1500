//! Adding edges between memories.

use super::require_own_agent;
use sea_orm::Set;
use serde_json::json;
use uuid::Uuid;

use super::find;
use crate::entity::relationship;
use crate::error::{Code, Result};
use crate::memory::write::Locked;
use crate::memory::{RelationshipKind, ScreenedMemory, Writer, audit_entry};
use crate::tenant::WriteTx;

impl Writer {
    /// Adds an edge, unless it is there already, and returns its source and target.
    pub async fn relate(
        &self,
        source: Uuid,
        target: Uuid,
        kind: RelationshipKind,
    ) -> Result<(ScreenedMemory, ScreenedMemory)> {
        if source == target {
            return Err(Code::BadInput.error("targetId: a memory cannot be related to itself"));
        }
        let tx = self.caller.tenant.write();
        let source = find(&self.caller, &tx, "sourceId", source, Locked::No).await?;
        let target = find(&self.caller, &tx, "targetId", target, Locked::No).await?;
        require_own_agent(&self.caller, &source).and(require_own_agent(&self.caller, &target))?;
        if self.caller.tenant.actor_id().is_some()
            && source.actor_id.is_none()
            && target.actor_id.is_none()
        {
            return Err(Code::Forbidden
                .error("a caller bound to an actor cannot relate two shared memories"));
        }
        insert_edge(&tx, source.id, target.id, kind).await?;
        let detail = json!({"kind": <&str>::from(kind)});
        audit_entry("memory.relate", [&**source, &**target])
            .detail(detail)
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok((source, target))
    }
}

pub(crate) async fn insert_edge(
    tx: &WriteTx,
    source: Uuid,
    target: Uuid,
    kind: RelationshipKind,
) -> Result<()> {
    let edge = relationship::ActiveModel {
        source_id: Set(source),
        target_id: Set(target),
        kind: Set(<&str>::from(kind).into()),
        ..Default::default()
    };
    tx.insert_if_missing(edge).await.map(drop)
}
