//! Replacing a memory with another, and keeping the lineage.

use uuid::Uuid;

use super::{Locked, Remembered, find, input::NewMemory, shared_is_read_only};
use crate::{
    access::Caller,
    audit::Entry,
    error::{Code, Error, Result},
    memory::{
        Status, Writer,
        relationships::{self, Kind},
    },
    tenant::{ActorId, WriteTx},
};

impl Writer {
    /// Stores `input` and marks the memory `id` as superseded by it, in one transaction.
    pub async fn supersede(&self, id: Uuid, mut input: NewMemory) -> Result<Remembered> {
        let old = find(self, &self.tenant.read(), "id", id, Locked::No).await?;
        if self.tenant.actor_id().is_some() && old.actor_id.is_none() {
            return Err(shared_is_read_only());
        }
        // Left to default, the replacement of a private memory would be shared with every user.
        if input.actor.is_none() {
            input.actor = old
                .actor_id
                .as_deref()
                .map(|actor| ActorId::parse("actorId", actor))
                .transpose()?;
        }
        if (input.agent_id, input.actor.as_ref().map(ActorId::as_str))
            != (old.agent_id, old.actor_id.as_deref())
        {
            return Err(Code::BadInput
                .error("agentId, actorId: must be those of the memory that is superseded"));
        }
        self.store(vec![input], Some(id))
            .await?
            .pop()
            .ok_or_else(|| Error::internal("a write gave no result"))
    }
}

/// Marks the active memory `old`, named in `field`, as superseded by `new`.
pub(in crate::memory) async fn replace(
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
        tx.sql("UPDATE memories SET status = 'superseded', superseded_at = greatest(now(), updated_at) WHERE org_id = $1 AND id = $2")
            .bind(old)
            .execute()
            .await?;
        relationships::insert(tx, new, old, Kind::Supersedes).await?;
        let entry = Entry::about("memory.supersede", [&**current]);
        entry
            .detail(serde_json::json!({"by": new}))
            .record(tx)
            .await?;
    }
    Ok(())
}
