//! What a reviewer can do with quarantined memories: list, release and delete them.

mod list;
mod redact;
mod release;

use uuid::Uuid;

pub use self::list::Held;
use super::write::shared_is_read_only;
use crate::{
    access::{Permit, can},
    audit,
    error::Result,
};

/// What a row `m` in quarantine meets.
const HELD: &str = "m.status = 'quarantined' AND (m.expires_at IS NULL OR m.expires_at > now())";

impl Permit<can::Review> {
    /// Deletes a quarantined memory for good, with its history. False if there is none with this id.
    pub async fn delete_quarantined(&self, id: Uuid) -> Result<bool> {
        let tx = self.tenant.write();
        let held = format!("FROM memories m WHERE m.org_id = $1 AND m.id = $2 AND {HELD}");
        let delete = tx.sql(format!("DELETE {held} RETURNING m.agent_id, m.actor_id"));
        let Some((agent, actor)) = delete.bind(id).value::<(Uuid, Option<String>)>().await? else {
            let seen = tx
                .sql(format!("SELECT true {held}"))
                .bind(id)
                .value::<bool>()
                .await?;
            return seen.map_or(Ok(false), |_| Err(shared_is_read_only()));
        };
        let entry = audit::Entry::new("memory.delete_quarantined").subjects([id]);
        entry
            .agent(agent)
            .actor(actor.as_deref())
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok(true)
    }
}
