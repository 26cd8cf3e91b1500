//! Whether the org or the agent that a request names is there for its caller.

use sea_orm::QueryTrait;
use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

use crate::entity::{agent, org};
use crate::error::{Code, Error, Result};
use crate::tenant::Tx;

/// The transaction's own org.
pub async fn current_org(tx: &Tx) -> Result<org::Model> {
    let org = tx.find(org::Entity).one(tx).await?;
    org.ok_or_else(|| Code::NotFound.error("no such org"))
}

/// Fails unless each of these agents is the caller's to act on, and not only to read. The error's item is the first that is not.
pub async fn require_agents(tx: &Tx, agents: &[Uuid]) -> Result<()> {
    let wanted = tx
        .find(agent::Entity)
        .filter(agent::Column::Id.eq_any(agents.to_vec()));
    let own = tx.tenant().agent_id();
    let found = wanted
        .apply_if(own, |wanted, own| wanted.filter(agent::Column::Id.eq(own)))
        .all(tx)
        .await?;
    match agents
        .iter()
        .position(|id| found.iter().all(|agent| agent.id != *id))
    {
        Some(item) => Err(Error::agent_not_authorized().at(item)),
        None => Ok(()),
    }
}

/// Fails if an agent is named and is not the caller's to act on.
pub async fn require_agent(tx: &Tx, agent: Option<Uuid>) -> Result<()> {
    match agent {
        Some(agent) => require_agents(tx, &[agent])
            .await
            .map_err(Error::without_item),
        None => Ok(()),
    }
}
