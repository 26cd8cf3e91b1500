//! Whom a request means. A forgotten user id must be an error, and never reach every user.

use uuid::Uuid;

use super::row::READABLE;
use crate::error::{Code, Error, Result};
use crate::tenant::Tx;
use crate::tenant::{ActorId, TenantCtx};
use crate::{
    agents::Choice,
    memory::{Reader, read::filter::Filter},
    request::{Needs, permits},
    tenant::Scope,
};

/// Those of the agents that hold a private memory which a read could return.
pub(super) async fn holding_private(tx: &Tx, agents: Vec<Uuid>) -> Result<Vec<Uuid>> {
    // The tallies name the actors to try, so no shared memory is read. One may sum to nothing.
    let select = format!(
        "SELECT agent FROM unnest($2::uuid[]) agent WHERE (
             SELECT true FROM memory_tallies t, LATERAL (
                 SELECT FROM memories m
                 WHERE m.org_id = $1 AND m.actor_id = t.actor_id AND m.agent_id = agent AND {READABLE} LIMIT 1) m
             WHERE t.org_id = $1 AND t.agent_id = agent AND t.owner > '+' LIMIT 1)"
    );
    tx.sql(select).bind(agents).values().await
}

/// Refuses a read for a prompt that would mix end users' memories without having asked to.
/// `ways` tells the caller how to say whom it means.
pub(super) async fn refuse_if_private(tx: &Tx, agent: Uuid, ways: &str) -> Result<()> {
    if holding_private(tx, vec![agent]).await?.is_empty() {
        return Ok(());
    }
    Err(Code::ActorRequired.error(format!(
        "this agent holds private memories, so say whose you mean: send the Memward-Actor header, or give {ways} or allActors: true"
    )))
}

/// For a write that names no end user, and does not say that it is shared.
pub(crate) fn unsaid_in_write() -> Error {
    Code::ActorRequired.error("actorId: say whose memory this is, or give shared: true to show it to every end user of the agent")
}

/// The end user that a caller acts for or names. It may not name another than its own.
pub(super) fn actor<'a>(
    tenant: &'a TenantCtx,
    named: Option<&'a ActorId>,
) -> Result<Option<&'a ActorId>> {
    match (tenant.actor(), named) {
        (Some(own), Some(named)) if own != named => {
            Err(Code::Forbidden.error("actorId: this caller is bound to another actor"))
        }
        (own, named) => Ok(own.or(named)),
    }
}

/// The end user that a write is private to, given what it says of being shared.
pub(super) fn in_write<'a>(
    tenant: &'a TenantCtx,
    named: Option<&'a ActorId>,
    shared: Option<bool>,
) -> Result<Option<&'a str>> {
    match (shared, actor(tenant, named)?) {
        (Some(true), Some(_)) if named.is_some() => {
            Err(Code::BadInput.error("shared: give either actorId or shared: true, not both"))
        }
        (Some(true), Some(_)) => Err(Code::Forbidden
            .error("shared: a caller bound to an actor cannot write a shared memory")),
        (Some(false), None) => Err(unsaid_in_write()),
        (_, actor) => Ok(actor.map(ActorId::as_str)),
    }
}

permits! {
    /// May ask whether a change that names no end user would reach a private memory.
    Changer = Needs::any_of(&[Scope::MemoryWrite, Scope::MemoryDelete]);
}

impl Changer {
    /// For a caller that must not choose an end user by naming one of their memories.
    pub async fn require_whom(&self, id: Uuid) -> Result<()> {
        if self.caller.tenant.actor().is_some() {
            return Ok(());
        }
        let tx = self.caller.tenant.read();
        let private = tx.sql(
            "SELECT true FROM memories WHERE org_id = $1 AND id = $2 AND actor_id IS NOT NULL",
        );
        match private.bind(id).value::<bool>().await? {
            Some(_) => {
                Err(Code::ActorRequired.error("id: this memory is private, so say whose it is"))
            }
            None => Ok(()),
        }
    }
}

impl Reader {
    /// Refuses a filter that matches any private memory that the caller can see.
    pub async fn require_whom(&self, filter: &Filter) -> Result<()> {
        let tenant = &self.caller.tenant;
        filter.check()?;
        let tx = self.snapshot.tx();
        let filter = Filter {
            shared: Some(false),
            ..filter.as_stored(tx).await?
        };
        let agents = match &filter.agents {
            Some(agents) => Vec::from_iter(agents.iter().filter_map(Choice::id)),
            None => {
                tx.sql("SELECT id FROM agents WHERE org_id = $1")
                    .values()
                    .await?
            }
        };
        for agent in holding_private(tx, agents).await? {
            let mut sql = tx.sql("SELECT true ");
            let rows = filter.branches(&mut sql, tenant, Some(agent)).concat();
            sql.push(&format!("{rows} LIMIT 1"));
            if sql.value::<bool>().await?.is_some() {
                return Err(Code::ActorRequired
                    .error("filter: this matches private memories, so say whose you mean"));
            }
        }
        Ok(())
    }
}
