//! Deleting a memory for good.

use uuid::Uuid;

use super::{row::READABLE, write::shared_is_read_only};
use crate::{
    access::{Permit, can},
    audit::Entry,
    error::Result,
};

impl Permit<can::Delete> {
    /// True if the memory existed. Foreign keys take everything derived from it along.
    pub async fn forget(&self, id: Uuid) -> Result<bool> {
        let tx = self.tenant.write();
        let deleted: Option<(Uuid, Option<String>, bool)> = tx
            .sql(format!("DELETE FROM memories m WHERE m.org_id = $1 AND m.id = $2 AND m.status <> 'quarantined' RETURNING m.agent_id, m.actor_id, {READABLE}"))
            .bind(id)
            .value()
            .await?;
        let Some((agent, actor, was_readable)) = deleted else {
            let select = format!(
                "SELECT true FROM memories m WHERE m.org_id = $1 AND m.id = $2 AND m.actor_id IS NULL AND {READABLE}"
            );
            let is_shared = self.tenant.actor_id().is_some()
                && tx.sql(select).bind(id).value::<bool>().await?.is_some();
            return if is_shared {
                Err(shared_is_read_only())
            } else {
                Ok(false)
            };
        };
        Entry::new("memory.forget")
            .subjects([id])
            .agent(agent)
            .actor(actor.as_deref())
            .record(&tx)
            .await?;
        tx.commit().await?;
        // Only for promptness: the outbox does this too, until Redis confirms it.
        self.tenant.cache().evict(&[(id, agent)], false).await;
        Ok(was_readable)
    }
}
