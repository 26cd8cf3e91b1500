//! Agents, and the end users who have memories with them.

use std::{collections::HashMap, sync::Arc};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, Select};
use uuid::Uuid;

use self::entity::Column;
pub use self::entity::Model as Agent;
use super::{Reader, View, row::READABLE};
use crate::{
    access::{Permit, can},
    audit::Entry,
    check,
    error::{Code, Error, Result},
    page::{Page, Window},
    tenant::Tx,
};

mod entity {
    use sea_orm::entity::prelude::*;

    /// An owner of memories inside an org.
    #[derive(Clone, Debug, PartialEq, Eq, DeriveEntityModel)]
    #[sea_orm(table_name = "agents")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub org_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub name: String,
        pub created_at: DateTimeUtc,
    }

    #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

/// An end user, and how many active memories are private to them.
#[derive(sea_orm::FromQueryResult)]
pub struct Actor {
    pub id: String,
    pub memory_count: i64,
}

fn of_this_org(tx: &Tx) -> Select<entity::Entity> {
    entity::Entity::find().filter(Column::OrgId.eq(tx.tenant().org_id()))
}

/// Fails unless the caller can reach each of these agents. The error's item is the first it cannot.
pub async fn authorize(tx: &Tx, agents: &[Uuid]) -> Result<()> {
    let found: Vec<Uuid> = tx
        .sql("SELECT id FROM agents WHERE org_id = $1 AND id = ANY($2)")
        .bind(agents.to_vec())
        .values()
        .await?;
    match agents.iter().position(|agent| !found.contains(agent)) {
        Some(item) => Err(Error::agent_not_authorized().at(item)),
        None => Ok(()),
    }
}

impl View {
    /// The agent, if the caller can reach it.
    pub(super) async fn reach_agent(&self, id: Uuid) -> Result<Arc<Agent>> {
        self.load(|loaders| &loaders.agents, id, fetch)
            .await?
            .ok_or_else(Error::agent_not_authorized)
    }
}

async fn fetch(view: View, ids: Vec<Uuid>) -> Result<HashMap<Uuid, Option<Arc<Agent>>>> {
    let agents: Vec<Agent> = view
        .tx()
        .sql("SELECT * FROM agents WHERE org_id = $1 AND id = ANY($2)")
        .bind(ids)
        .all()
        .await?;
    Ok(agents
        .into_iter()
        .map(|agent| (agent.id, Some(Arc::new(agent))))
        .collect())
}

impl Permit<can::SeeAgents, View> {
    pub async fn agent(&self, id: Uuid) -> Result<Option<Arc<Agent>>> {
        self.load(|loaders| &loaders.agents, id, fetch).await
    }

    pub async fn agent_named(&self, name: &str) -> Result<Option<Arc<Agent>>> {
        check::storable("name", name, check::MAX_NAME_BYTES)?;
        Ok(of_this_org(self.tx())
            .filter(Column::Name.eq(name))
            .one(self.tx())
            .await?
            .map(Arc::new))
    }

    /// Oldest first: ids are made in time order, and unlike names they never change.
    pub async fn agents(&self, window: &Window<Uuid>) -> Result<Page<Arc<Agent>>> {
        let mut select = of_this_org(self.tx()).limit(window.limit() as u64);
        if let Some(after) = window.after {
            select = select.filter(Column::Id.gt(after));
        }
        if let Some(before) = window.before {
            select = select.filter(Column::Id.lt(before));
        }
        let select = if window.backwards {
            select.order_by_desc(Column::Id)
        } else {
            select.order_by_asc(Column::Id)
        };
        Ok(window.page(
            select
                .all(self.tx())
                .await?
                .into_iter()
                .map(Arc::new)
                .collect(),
        ))
    }
}

impl Reader {
    /// How many of an agent's active memories the caller may see.
    pub async fn memory_count(&self, agent: Uuid) -> Result<i64> {
        self.load(|loaders| &loaders.memory_counts, agent, count)
            .await
    }

    /// The end users who have active memories, in the order of their ids.
    pub async fn actors(
        &self,
        agent: Option<Uuid>,
        window: &Window<String>,
    ) -> Result<Page<Actor>> {
        let mut sql = self.tx().sql(format!(
            "SELECT m.actor_id AS id, count(*) AS memory_count FROM memories m
             WHERE m.org_id = $1 AND m.actor_id IS NOT NULL AND m.status = 'active' AND {READABLE}"
        ));
        if let Some(agent) = agent {
            self.reach_agent(agent).await?;
            let agent = sql.param(agent);
            sql.push(&format!(" AND m.agent_id = {agent}"));
        }
        let own = self.caller().tenant.actor_id();
        for (operator, actor) in [
            (">", window.after.as_deref()),
            ("<", window.before.as_deref()),
            ("=", own),
        ] {
            if let Some(actor) = actor {
                let actor = sql.param(actor);
                sql.push(&format!(" AND m.actor_id {operator} {actor}"));
            }
        }
        let (direction, limit) = (
            if window.backwards { "DESC" } else { "ASC" },
            sql.param(window.limit() as i64),
        );
        sql.push(&format!(
            " GROUP BY m.actor_id ORDER BY m.actor_id {direction} LIMIT {limit}"
        ));
        Ok(window.page(sql.all().await?))
    }
}

/// The tallies still include what has expired and not yet been purged, so that is taken off.
async fn count(view: View, agents: Vec<Uuid>) -> Result<HashMap<Uuid, i64>> {
    let counts = view.tx().sql(
        "SELECT agent_id, sum(active)::bigint FROM (
             SELECT agent_id, active FROM memory_tallies WHERE org_id = $1 AND agent_id = ANY($2)
             UNION ALL
             SELECT agent_id, -1 FROM memories
             WHERE org_id = $1 AND agent_id = ANY($2) AND expires_at <= now() AND status = 'active'
         ) parts GROUP BY agent_id",
    );
    Ok(counts
        .bind(agents)
        .values::<(Uuid, i64)>()
        .await?
        .into_iter()
        .collect())
}

impl Permit<can::ManageAgents> {
    pub async fn create_agent(&self, name: &str) -> Result<Agent> {
        self.save(
            "agent.create",
            "INSERT INTO agents (org_id, id, name) VALUES ($1, $2, $3) RETURNING *",
            Uuid::now_v7(),
            name,
        )
        .await
    }

    pub async fn rename_agent(&self, id: Uuid, name: &str) -> Result<Agent> {
        self.save(
            "agent.rename",
            "UPDATE agents SET name = $3 WHERE org_id = $1 AND id = $2 RETURNING *",
            id,
            name,
        )
        .await
    }

    async fn save(
        &self,
        action: &'static str,
        statement: &str,
        id: Uuid,
        name: &str,
    ) -> Result<Agent> {
        // Names are unique across the org, so a clash would tell a bound caller of other agents.
        if !self.tenant.is_unbound() {
            return Err(Code::Forbidden
                .error("a credential bound to an agent or an actor cannot manage agents"));
        }
        check::filled("name", name, check::MAX_NAME_BYTES)?;
        let tx = self.tenant.write();
        let agent = tx
            .sql(statement)
            .bind(id)
            .bind(name)
            .one()
            .await?
            .ok_or_else(Error::agent_not_authorized)?;
        Entry::new(action).agent(id).record(&tx).await?;
        tx.commit().await?;
        Ok(agent)
    }
}
