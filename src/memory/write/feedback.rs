//! Votes on whether a memory helped. A trigger keeps each memory's counts, and so its hot rank.

use super::require_own_agent;
use serde_json::json;
use uuid::Uuid;

use super::{Locked, find};
use crate::error::Result;
use crate::memory::{Memory, ScreenedMemory, Writer, audit_entry};

impl Memory {
    /// The share of helpful votes, starting from one of each so that a single vote is not the whole
    /// story. The SQL function `hot_rank` weighs the same share.
    pub fn usefulness(&self) -> f64 {
        let (helpful, unhelpful) = (
            f64::from(self.helpful_votes),
            f64::from(self.unhelpful_votes),
        );
        (helpful + 1.0) / (helpful + unhelpful + 2.0)
    }
}

impl Writer {
    /// Casts, replaces or withdraws the caller's vote, and returns the memory with its new counts.
    pub async fn vote(&self, id: Uuid, helpful: Option<bool>) -> Result<ScreenedMemory> {
        let tx = self.caller.tenant.write();
        let seen = find(&self.caller, &tx, "memoryId", id, Locked::No).await?;
        require_own_agent(&self.caller, &seen)?;
        // An end user has one vote, whichever key speaks for it.
        let actor = self.caller.tenant.actor_id().map(str::to_owned);
        let key = (actor.is_none()).then(|| self.caller.tenant.key_id().unwrap_or_default());
        let vote = match helpful {
 Some(helpful) => tx.sql("INSERT INTO memory_votes AS v (org_id, memory_id, actor_id, key_id, helpful) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT ON CONSTRAINT memory_votes_voter DO UPDATE SET helpful = $5 WHERE v.helpful <> $5").bind(id).bind(actor).bind(key).bind(helpful),
 None => tx.sql("DELETE FROM memory_votes WHERE org_id = $1 AND memory_id = $2 AND (actor_id, key_id) IS NOT DISTINCT FROM ($3, $4)").bind(id).bind(actor).bind(key),
};
        vote.execute().await?;
        let memory = find(&self.caller, &tx, "memoryId", id, Locked::No).await?;
        audit_entry("memory.feedback", [&**memory])
            .detail(json!({"helpful": helpful}))
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok(memory)
    }
}
