//! Agents: the owners of memories inside an org.

mod choice;

pub use self::choice::Choice;
pub(crate) use self::choice::{ids_among, may_make, unknown_name};
pub use crate::entity::agent::Model as Agent;

/// The most agents that one may read.
const MAX_READS: usize = 32;
const MAX_RETENTION_DAYS: i32 = 36_500;

pub(crate) fn check_settings(reads: &[Uuid], retention_days: Option<i32>) -> Result<()> {
    if retention_days.is_some_and(|days| !(1..=MAX_RETENTION_DAYS).contains(&days)) {
        return Err(Code::BadInput.error(format!(
            "retentionDays: must be from 1 to {MAX_RETENTION_DAYS}, or null for none"
        )));
    }
    check::at_most("reads", reads.len(), MAX_READS)
}

/// A change to an agent's settings. What is not given stays as it is.
pub struct Change {
    pub reads: Option<Vec<Uuid>>,
    /// `Some(None)` ends its retention period.
    pub retention_days: Option<Option<i32>>,
    pub extract_facts: Option<bool>,
}

use crate::error::Code;
use crate::page::{Counted, Numbered};
use crate::request::require_agents;
use sea_orm::QueryOrder;
use serde_json::json;
use std::collections::BTreeSet;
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
    /// May make and change agents. A clash of names would tell a bound caller of other agents.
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

/// Whether the agent has a model draw facts from its conversations.
pub(crate) async fn extracts_facts(tx: &Tx, id: Uuid) -> Result<bool> {
    Ok(with_ids(tx, vec![id])
        .await?
        .iter()
        .any(|agent| agent.extract_facts))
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

    /// Those of these agents that the caller can reach.
    pub async fn agents_among(&self, ids: &[Uuid]) -> Result<Vec<Arc<Agent>>> {
        let found = futures::future::try_join_all(ids.iter().map(|id| self.agent(*id))).await?;
        Ok(found.into_iter().flatten().collect())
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

    /// As [`Self::agents`], by page number.
    pub async fn numbered_agents(&self, page: Numbered) -> Result<Counted<Agent>> {
        let tx = self.snapshot.tx();
        tx.numbered(tx.find(agent::Entity).order_by_asc(Column::Id), page)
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

    /// A new retention period reaches the agent's memories in the background.
    pub async fn update_agent(&self, id: Uuid, mut change: Change) -> Result<Agent> {
        check_settings(
            change.reads.as_deref().unwrap_or_default(),
            change.retention_days.flatten(),
        )?;
        if change.extract_facts == Some(true) && self.caller.services.llm.is_none() {
            return Err(Code::BadInput.error("extractFacts: this gateway has no model to extract with; set MEMWARD_LLM_URL and MEMWARD_LLM_MODEL"));
        }
        if let Some(reads) = &mut change.reads {
            *reads = Vec::from_iter(BTreeSet::from_iter(
                reads.drain(..).filter(|other| *other != id),
            ));
        }
        // Alone, so that no write under way goes by the old settings, and no agent to be read is being erased.
        let tx = self.caller.tenant.write_alone();
        let old = with_ids(&tx, vec![id])
            .await?
            .pop()
            .ok_or_else(Error::agent_not_authorized)?;
        let unknown =
            Code::AgentNotAuthorized.error("reads: this org has no agent with one of these ids");
        if let Some(reads) = &change.reads {
            require_agents(&tx, reads)
                .await
                .map_err(|error| if error.item.is_some() { unknown } else { error })?;
        }
        let agent = Agent {
            reads: change.reads.unwrap_or_else(|| old.reads.clone()),
            retention_days: change.retention_days.unwrap_or(old.retention_days),
            extract_facts: change.extract_facts.unwrap_or(old.extract_facts),
            ..old.clone()
        };
        tx.update(agent::Entity)
            .filter(Column::Id.eq(id))
            .col_expr(Column::Reads, Expr::value(agent.reads.clone()))
            .col_expr(Column::RetentionDays, Expr::value(agent.retention_days))
            .col_expr(Column::ExtractFacts, Expr::value(agent.extract_facts))
            .exec(&tx)
            .await?;
        if agent.retention_days != old.retention_days {
            let begin = "INSERT INTO retention_changes (org_id, agent_id) VALUES ($1, $2)
                ON CONFLICT (org_id, agent_id) DO UPDATE SET after_time = NULL, after_id = NULL";
            tx.sql(begin).bind(id).execute().await?;
        }
        let detail = json!({"reads": agent.reads, "retentionDays": agent.retention_days, "extractFacts": agent.extract_facts});
        Entry::new("agent.update")
            .agent(id)
            .detail(detail)
            .record(&tx)
            .await?;
        tx.commit().await.map(|()| agent)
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
