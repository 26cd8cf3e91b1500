//! Which agent a request means, when it may go by a name or name none.

use sea_orm::ColumnTrait;
use sea_orm::QueryFilter;
use sea_orm::Set;
use uuid::Uuid;

use super::named;
use crate::{
    audit::Entry,
    check,
    entity::agent,
    error::{Code, Error, Result},
    tenant::{Scope, TenantCtx, Tx},
};

/// The agent of a write that names none.
const DEFAULT: &str = "default";

/// How a request names an agent.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Choice {
    Id(Uuid),
    Name(String),
    #[default]
    Unsaid,
}

pub(crate) fn unknown_name() -> Error {
    Code::AgentNotAuthorized.error("agent: no agent of this name is available to this credential; a write makes one if the credential has agent:manage")
}

/// Whether a write of this caller's would make an agent of this name.
pub(crate) fn may_make(tenant: &TenantCtx, name: &str) -> bool {
    let manages = tenant.scopes().contains(Scope::AgentManage) && !tenant.is_bound_for_good();
    tenant.agent_id().is_none() && (manages || name == DEFAULT)
}

impl Choice {
    pub(crate) fn id(&self) -> Option<Uuid> {
        match self {
            Self::Id(id) => Some(*id),
            _ => None,
        }
    }

    /// The id, or else the name, of the agent that a write means.
    fn for_write(&self, tenant: &TenantCtx) -> Result<Uuid, &str> {
        match self {
            Self::Id(id) => Ok(*id),
            Self::Name(name) => Err(name),
            Self::Unsaid => tenant.agent_id().ok_or(DEFAULT),
        }
    }

    /// The agent that a write means. `None` if the write would make it.
    pub(crate) async fn find(&self, tx: &Tx) -> Result<Option<Uuid>> {
        let name = match self.for_write(tx.tenant()) {
            Ok(id) => return Ok(Some(id)),
            Err(name) => name,
        };
        check::filled("agent", name, check::MAX_NAME_BYTES)?;
        match named(tx, "agent", name).await? {
            None if !may_make(tx.tenant(), name) => Err(unknown_name()),
            found => Ok(found.map(|agent| agent.id)),
        }
    }

    /// The agent that a write means, which is made if it is missing.
    pub(crate) async fn find_or_make(&self, tenant: &TenantCtx) -> Result<Uuid> {
        if let Some(id) = self.find(&tenant.read()).await? {
            return Ok(id);
        }
        let (tx, id) = (tenant.for_new_agent().write(), Uuid::now_v7());
        let name = self.for_write(tenant).err().unwrap_or(DEFAULT);
        let new = agent::ActiveModel {
            id: Set(id),
            name: Set(name.into()),
            ..Default::default()
        };
        if !tx.insert_if_missing(new).await? {
            // Another write has just made it.
            return self.find(&tx).await?.ok_or_else(unknown_name);
        }
        Entry::new("agent.create").agent(id).record(&tx).await?;
        tx.commit().await.map(|()| id)
    }
}

/// The ids of those of these agents that the caller can reach.
pub(crate) async fn ids_among(tx: &Tx, agents: &[Choice]) -> Result<Vec<Uuid>> {
    let (mut ids, mut names) = (Vec::new(), Vec::new());
    for agent in agents {
        match agent {
            Choice::Id(id) => ids.push(*id),
            Choice::Name(name) => {
                check::storable("agent", name, check::MAX_NAME_BYTES)?;
                names.push(name.clone());
            }
            Choice::Unsaid => {}
        }
    }
    if !names.is_empty() {
        let named = tx
            .find(agent::Entity)
            .filter(agent::Column::Name.eq_any(names));
        ids.extend(named.all(tx).await?.iter().map(|agent| agent.id));
    }
    Ok(ids)
}
