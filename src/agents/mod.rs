//! Agents: the owners of memories inside an org.

pub use crate::entity::agent::Model as Agent;

use std::collections::HashMap;
use std::sync::Arc;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, Set};
use uuid::Uuid;

use crate::audit::Entry;
use crate::check;
use crate::entity::agent::{self, Column};
use crate::error::{Error, Result};
use crate::page::{Page, Window};
use crate::request::{LoaderKey, Needs, Snapshot, permits};
use crate::tenant::{Order, Scope, Tx, WriteTx};

permits! {
    /// May see the agents that its bindings reach.
    AgentReader = Needs::any_of(&[Scope::MemoryRead, Scope::AgentManage]);
    /// May make and rename agents. A clash of names would tell a bound caller of other agents.
    AgentManager = Needs::any_of(&[Scope::AgentManage]).unbound();
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AgentId(Uuid);

impl LoaderKey for AgentId {
    type Value = Option<Arc<Agent>>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let found = with_ids(snapshot.tx(), keys.iter().map(|key| key.0).collect()).await?;
        Ok(found
            .into_iter()
            .map(|agent| (Self(agent.id), Some(agent.into())))
            .collect())
    }
}

/// Those of these agents that the caller can reach.
pub(crate) async fn with_ids(tx: &Tx, ids: Vec<Uuid>) -> Result<Vec<Agent>> {
    let select = tx.find(agent::Entity).filter(Column::Id.eq_any(ids));
    Ok(select.all(tx).await?)
}

/// The agent of this name, which arrived in `field`.
pub(crate) async fn named(tx: &Tx, field: &str, name: &str) -> Result<Option<Agent>> {
    check::storable(field, name, check::MAX_NAME_BYTES)?;
    let select = tx.find(agent::Entity).filter(Column::Name.eq(name));
    Ok(select.one(tx).await?)
}

/// Fails if an agent is named and the caller cannot reach it.
pub(crate) async fn reach(snapshot: &Snapshot, agent: Option<Uuid>) -> Result<()> {
    match agent {
        Some(id) if snapshot.load(AgentId(id)).await?.is_none() => {
            Err(Error::agent_not_authorized())
        }
        _ => Ok(()),
    }
}

/// Tells the loader of an agent that another statement has brought along.
pub(crate) async fn feed(snapshot: &Snapshot, agent: Agent) {
    snapshot.feed(AgentId(agent.id), Some(agent.into())).await;
}

impl AgentReader {
    pub async fn agent(&self, id: Uuid) -> Result<Option<Arc<Agent>>> {
        self.snapshot.load(AgentId(id)).await
    }

    pub async fn agent_named(&self, name: &str) -> Result<Option<Arc<Agent>>> {
        Ok(named(self.snapshot.tx(), "name", name).await?.map(Arc::new))
    }

    /// Oldest first: ids are made in time order, and unlike names they never change.
    pub async fn agents(&self, window: &Window<Uuid>) -> Result<Page<Agent>> {
        let tx = self.snapshot.tx();
        tx.page(tx.find(agent::Entity), Order::OLDEST_FIRST, window)
            .await
    }
}

impl AgentManager {
    pub async fn create_agent(&self, name: &str) -> Result<Agent> {
        check::filled("name", name, check::MAX_NAME_BYTES)?;
        let tx = self.caller.tenant.write();
        let new = agent::ActiveModel {
            id: Set(Uuid::now_v7()),
            name: Set(name.into()),
            ..Default::default()
        };
        let agent = tx.insert(new).exec_with_returning(&tx).await?;
        commit(tx, "agent.create", agent).await
    }

    pub async fn rename_agent(&self, id: Uuid, name: &str) -> Result<Agent> {
        check::filled("name", name, check::MAX_NAME_BYTES)?;
        let tx = self.caller.tenant.write();
        let update = tx.update(agent::Entity).filter(Column::Id.eq(id));
        let update = update.col_expr(Column::Name, Expr::value(name));
        let agent = update.exec_with_returning(&tx).await?.pop();
        commit(
            tx,
            "agent.rename",
            agent.ok_or_else(Error::agent_not_authorized)?,
        )
        .await
    }
}

async fn commit(tx: WriteTx, action: &'static str, agent: Agent) -> Result<Agent> {
    Entry::new(action).agent(agent.id).record(&tx).await?;
    tx.commit().await?;
    Ok(agent)
}
