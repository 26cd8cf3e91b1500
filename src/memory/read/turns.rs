//! Turns of a conversation, with those that came before.

use uuid::Uuid;

use super::hydrate::MemoryId;
use crate::{
    error::Result,
    memory::{Reader, ScreenedMemory, row::READABLE},
};

impl Reader {
    /// Those of these memories that can be shown, in the order given.
    pub async fn memories_among(&self, ids: &[Uuid]) -> Result<Vec<ScreenedMemory>> {
        let ids = Vec::from_iter(ids.iter().copied().map(MemoryId));
        Ok(self
            .snapshot
            .load_all(&ids)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// These turns of one session, and up to `count` that were said just before them.
    pub(crate) async fn turns(
        &self,
        ids: &[Uuid],
        count: usize,
    ) -> Result<(Vec<ScreenedMemory>, Vec<ScreenedMemory>)> {
        let turns = self.memories_among(ids).await?;
        let Some(first) = turns.first() else {
            return Ok(Default::default());
        };
        let before = self.snapshot.tx().sql(format!(
"SELECT id FROM memories WHERE org_id = $1 AND agent_id = $2 AND session_id = $3 AND actor_id IS NOT DISTINCT FROM $4
                 AND (observed_at, created_at, id) < ($5, $6, $7) AND role IN ('user', 'assistant') AND status = 'active' AND {READABLE}
             ORDER BY observed_at DESC, created_at DESC, id DESC LIMIT $8"));
        let before = before
            .bind(first.agent_id)
            .bind(first.session_id.clone())
            .bind(first.actor_id.clone());
        let mut before: Vec<Uuid> = before
            .bind(first.observed_at)
            .bind(first.created_at)
            .bind(first.id)
            .bind(count as i64)
            .values()
            .await?;
        before.reverse();
        Ok((turns, self.memories_among(&before).await?))
    }
}
