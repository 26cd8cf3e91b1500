//! The memories that an agent should have at hand.
//!
//! The order always comes from Postgres: checking a sorted set that may be stale would cost as much
//! as reading the top of the index. The set is a mirror of the top for those who see the whole agent.

use uuid::Uuid;

use super::filter::Filter;
use super::hydrate::Allowed;
use crate::agents;
use crate::entity::hint;
use crate::error::Result;
use crate::memory::whom;
use crate::memory::{Reader, ScreenedMemory};
use crate::tenant::Tx;

const MIRRORED: usize = 50;

/// An agent's hottest memories: rank, id and cache token.
async fn hottest(
    tx: &Tx,
    agent: Uuid,
    filter: &Filter,
    limit: usize,
) -> Result<Vec<(f64, Uuid, Uuid)>> {
    let mut sql = tx.sql("");
    let clause = format!(
        "{} AND {}",
        filter.clause(&mut sql, Some(agent)),
        hint::MEMORIES_BY_HEAT
    );
    let order = format!(
        "ORDER BY hot_rank DESC, id DESC LIMIT {}",
        sql.param(limit as i64)
    );
    sql.push(&format!(
        "SELECT m.hot_rank, m.id, m.cache_token {clause} {order}"
    ));
    sql.values().await
}

async fn store_mirror(tx: &Tx, agent: Uuid, hottest: &[(f64, Uuid, Uuid)]) {
    // One end user's view must never stand in for the agent's.
    if tx.tenant().actor_id().is_none() {
        let ranks: Vec<_> = hottest
            .iter()
            .take(MIRRORED)
            .map(|&(rank, id, _)| (rank, id))
            .collect();
        tx.tenant().cache().store_hot_set(agent, &ranks).await;
    }
}

/// Brings an agent's sorted set up to date.
pub(crate) async fn repair_mirror(tx: &Tx, agent: Uuid) -> Result<()> {
    store_mirror(
        tx,
        agent,
        &hottest(tx, agent, &Filter::default(), MIRRORED).await?,
    )
    .await;
    Ok(())
}

impl Reader {
    /// The agent's active memories by hot rank.
    pub async fn hot(
        &self,
        agent: Uuid,
        filter: &Filter,
        all_actors: bool,
        first: usize,
    ) -> Result<Vec<ScreenedMemory>> {
        agents::reach(&self.snapshot, Some(agent)).await?;
        let ways = "actorId, shared: true";
        whom::require_for_read(self.snapshot.tx(), agent, filter, all_actors, ways).await?;
        let mut limit = first.max(MIRRORED);
        let mut ranked = hottest(self.snapshot.tx(), agent, filter, limit).await?;
        if *filter == Filter::default() {
            store_mirror(self.snapshot.tx(), agent, &ranked).await;
        }
        let (mut found, mut seen) = (Vec::new(), 0);
        while found.len() < first {
            if seen == limit {
                limit *= 4;
                ranked = hottest(self.snapshot.tx(), agent, filter, limit).await?;
            }
            let wanted = (first - found.len()).max(seen / 2);
            let next: Vec<Allowed> = ranked
                .iter()
                .skip(seen)
                .take(wanted)
                .map(|&(_, id, token)| Allowed(id, token))
                .collect();
            if next.is_empty() {
                break;
            }
            seen += next.len();
            found.extend(self.snapshot.load_all(&next).await?.into_iter().flatten());
        }
        found.truncate(first);
        Ok(found)
    }
}
