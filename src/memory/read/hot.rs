//! The memories that an agent should have at hand.
//!
//! Passages, system prompts and tools' output are left out. Each partition's hottest are a sorted set in Redis, which counts only while its stamp is the
//! one that Postgres has just given this caller.

use uuid::Uuid;

use super::{filter::Filter, hydrate::Filling};
use crate::memory::stamps::{Agents, Scope};
use crate::tenant::Owner;
use crate::{
    entity::hint,
    error::Result,
    memory::{
        Reader, ScreenedMemory,
        stamps::{self, Meant, Stamped},
    },
    page::MAX_ITEMS,
    tenant::Tx,
};

/// The size of a sorted set: the largest page.
const CACHED: usize = MAX_ITEMS;
/// Up to this size, sorting a partition costs less than walking past the rest of its agent.
const SORTED: i64 = 1000;

/// Ranks and ids, hottest first.
type Hottest = Vec<(f64, Uuid)>;

async fn from_postgres(
    tx: &Tx,
    Stamped {
        partition, stamp, ..
    }: &Stamped,
    filter: &Filter,
    limit: usize,
) -> Result<Hottest> {
    let mut sql = tx.sql("");
    let rows = match (stamp.size, &partition.owner) {
        (..=SORTED, _) => vec![stamps::rows_of(partition, &mut sql)],
        (_, owner) => {
            let rows = format!(
                "{} AND {}",
                partition.conditions(&mut sql),
                hint::MEMORIES_BY_HEAT
            );
            match owner {
                Owner::Everyone => ["NULL", "NOT NULL"]
                    .map(|kind| format!("{rows} AND m.actor_id IS {kind}"))
                    .into(),
                _ => vec![rows],
            }
        }
    };
    let (clause, order) = (
        filter.clause(&mut sql, None),
        format!(
            "ORDER BY hot_rank DESC, id DESC LIMIT {}",
            sql.param(limit as i64)
        ),
    );
    let select = |rows| {
        format!(
            "SELECT m.hot_rank, m.id {clause} AND {rows} AND m.document_id IS NULL AND coalesce(m.role, 'user') IN ('user', 'assistant')"
        )
    };
    sql.merge(rows.iter().map(select), &order);
    sql.values().await
}

async fn through_redis(tx: &Tx, one: &Stamped) -> Result<Hottest> {
    let cache = tx.tenant().cache();
    if let Some(hottest) = cache.hot_set(&one.partition, one.stamp).await {
        return Ok(hottest);
    }
    let hottest = from_postgres(tx, one, &Filter::default(), CACHED).await?;
    cache
        .store_hot_set(&one.partition, one.stamp, &hottest)
        .await;
    Ok(hottest)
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
        let meant = Meant {
            filter,
            actor: None,
            all_actors,
            ways: "actorId, shared: true",
        };
        let scope = stamps::scope(&self.snapshot, &Agents::Exactly(vec![agent]), &meant).await?;
        self.hottest(&scope, filter, first).await
    }

    pub(in crate::memory) async fn hottest(
        &self,
        scope: &Scope,
        filter: &Filter,
        first: usize,
    ) -> Result<Vec<ScreenedMemory>> {
        let tx = self.snapshot.tx();
        // Another round is needed only if many have expired, or the guard withholds them.
        let mut limit = CACHED;
        loop {
            let mut hottest = Hottest::new();
            for one in &scope.partitions {
                let is_cached = limit == CACHED && !filter.is_selective();
                hottest.extend(if is_cached {
                    through_redis(tx, one).await?
                } else {
                    from_postgres(tx, one, filter, limit).await?
                });
            }
            hottest.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
            hottest.truncate(limit);
            let (mut filling, mut found) = (Filling::new(&hottest), Vec::new());
            while let Some(next) = filling.next(first.saturating_sub(found.len())) {
                let ids = Vec::from_iter(next.iter().map(|(_, id)| *id));
                found.extend(self.memories_among(&ids).await?);
            }
            if found.len() >= first || hottest.len() < limit {
                found.truncate(first);
                return Ok(found);
            }
            limit *= 4;
        }
    }
}
