//! How many memories an agent has, and the end users who have some.

use sea_orm::QueryOrder;
use sea_orm::Select;
use std::collections::HashMap;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect, QueryTrait};
use uuid::Uuid;

use crate::agents;
use crate::entity::hint;
use crate::entity::memory::{self, Column};
use crate::error::Result;
use crate::memory::Reader;
use crate::memory::row::READABLE;
use crate::memory::{Agents, read::filter::Filter, stamps};
use crate::page::{Counted, Numbered};
use crate::page::{Page, Window};
use crate::request::{LoaderKey, Snapshot};
use crate::tenant::Order;

/// An end user, and how many active memories are private to them.
#[derive(sea_orm::FromQueryResult)]
pub struct Actor {
    pub id: String,
    pub memory_count: i64,
}

impl Reader {
    /// How many of an agent's active memories the caller may see.
    pub async fn memory_count(&self, agent: Uuid) -> Result<i64> {
        self.snapshot.load(CountOf(agent)).await
    }

    /// The end users who have active memories, in the order of their ids.
    pub async fn actors(
        &self,
        agent: Option<Uuid>,
        window: &Window<String>,
    ) -> Result<Page<Actor>> {
        agents::reach(&self.snapshot, agent).await?;
        let mut sql = self.snapshot.tx().continuing(self.select_actors(agent));
        let (bounds, order) = sql.keyset(Order::Ascending(&["actor_id"]), window);
        sql.push(&format!("{bounds} GROUP BY actor_id {order}"));
        Ok(window.page(sql.all().await?))
    }

    /// As [`Self::actors`] over all agents, by page number.
    pub async fn numbered_actors(&self, page: Numbered) -> Result<Counted<Actor>> {
        let select = self
            .select_actors(None)
            .group_by(Column::ActorId)
            .order_by_asc(Column::ActorId);
        self.snapshot.tx().numbered(select, page).await
    }

    fn select_actors(&self, agent: Option<Uuid>) -> Select<memory::Entity> {
        let (tx, own) = (self.snapshot.tx(), self.caller.tenant.actor_id());
        let active = format!(
            "{} AND status = 'active' AND {READABLE}",
            hint::MEMORIES_OF_ACTORS
        );
        tx.find(memory::Entity)
            .filter(Expr::cust(active))
            .apply_if(agent, |select, id| select.filter(Column::AgentId.eq(id)))
            .apply_if(own, |select, id| select.filter(Column::ActorId.eq(id)))
            .select_only()
            .column_as(Column::ActorId, "id")
            .column_as(Expr::cust("count(*)"), "memory_count")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CountOf(Uuid);

impl LoaderKey for CountOf {
    type Value = i64;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, i64>> {
        let counts = active_counts(
            snapshot,
            &Agents::Exactly(keys.iter().map(|key| key.0).collect()),
        )
        .await?;
        Ok(counts
            .into_iter()
            .map(|(id, count)| (Self(id), count))
            .collect())
    }
}

/// How many active memories the caller may see in each agent that has any.
pub(super) async fn active_counts(
    snapshot: &Snapshot,
    agents: &Agents,
) -> Result<HashMap<Uuid, i64>> {
    let (tx, mut counts) = (snapshot.tx(), HashMap::new());
    for one in stamps::visible(
        snapshot,
        agents,
        &stamps::owners(tx.tenant().actor(), &Filter::default()),
    )
    .await?
    .partitions
    {
        *counts.entry(one.partition.agent).or_default() += one.active;
    }
    // The tallies still include what has expired and not yet been purged.
    let expired = tx.sql("SELECT agent_id, count(*) FROM memories WHERE org_id = $1 AND expires_at <= now() AND status = 'active' GROUP BY 1");
    for (agent, expired) in expired.values::<(Uuid, i64)>().await? {
        counts.entry(agent).and_modify(|count| *count -= expired);
    }
    Ok(counts)
}
