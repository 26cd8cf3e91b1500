//! Erasure, and its receipts.

use async_graphql::{Context, ID, MaybeUndefined, Object, SimpleObject};

use super::connection::connection;
use super::scalars::{self, Time};
use super::{Access, Deadline};
use crate::erasure::{ActorEraser, AgentEraser, Receipt, ReceiptReader};
use crate::error::Result;
use crate::page::Window;
use crate::tenant::ActorId;

/// The record of one erasure. It holds no text, and not the id of what was erased.
#[derive(SimpleObject)]
pub struct ErasureReceipt {
    /// The erasure's id.
    id: ID,
    /// What was erased: `actor`, `agent` or `org`.
    kind: String,
    /// A keyed fingerprint of the subject, by which an operator repeats the erasure after a restore.
    subject: String,
    /// When the erasure was asked for.
    started_at: Time,
    /// When the database held nothing more of the subject. While null, the counts still grow.
    erased_at: Option<Time>,
    /// When no cached copy could be opened any more, which is in the same commit.
    cache_cleared_at: Option<Time>,
    /// Memories of every status, each with its vector, terms and idempotency records.
    memories_erased: i64,
    /// Earlier revisions of those memories.
    revisions_erased: i64,
    /// Edges that had one of those memories at either end.
    relationships_erased: i64,
    /// API keys that were bound to the subject.
    credentials_erased: i64,
}

impl From<Receipt> for ErasureReceipt {
    fn from(receipt: Receipt) -> Self {
        Self {
            id: receipt.id.into(),
            kind: receipt.kind,
            subject: receipt.subject.to_string(),
            started_at: Time(receipt.started_at),
            erased_at: receipt.erased_at.map(Time),
            cache_cleared_at: receipt.cache_cleared_at.map(Time),
            memories_erased: receipt.memories,
            revisions_erased: receipt.revisions,
            relationships_erased: receipt.relationships,
            credentials_erased: receipt.credentials,
        }
    }
}

connection! {
    /// A page of erasures.
    ErasureConnection, ErasureEdge, |receipt: ErasureReceipt| receipt.id.0
}

#[derive(Default)]
pub struct ErasureQuery;

#[Object]
impl ErasureQuery {
    /// One erasure, finished or not. Needs `memory:erase` and an unbound credential.
    async fn erasure(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The erasure's id.")] id: ID,
    ) -> Result<Option<ErasureReceipt>> {
        let permit = ctx.permit::<ReceiptReader>()?;
        let receipt = permit.erasure(scalars::lookup(&id)).await?;
        Ok(receipt.map(Into::into))
    }

    /// The org's erasures, oldest first. Needs `memory:erase` and an unbound credential.
    async fn erasures(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only the erasures of this end user.")] actor_id: MaybeUndefined<String>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<ErasureConnection>> {
        let permit = ctx.permit::<ReceiptReader>()?;
        let actor = scalars::actor("actorId", actor_id)?;
        let window = Window::parse(first, after, last, before)?;
        let page = permit.erasures(actor.as_ref(), &window).await?;
        Ok(Some(ErasureConnection(page.map(Into::into))))
    }
}

#[derive(Default)]
pub struct ErasureMutation;

#[Object]
impl ErasureMutation {
    /// Erases an end user's memories in every agent, all that was derived from them, and the keys
    /// bound to the user. Refused to a credential that is bound to an agent or to another actor.
    async fn erase_actor(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The end user, matched exactly.")] actor_id: String,
    ) -> Result<Option<ErasureReceipt>> {
        let permit = ctx.permit::<ActorEraser>()?;
        let actor = ActorId::parse("actorId", &actor_id)?;
        let Deadline(deadline) = *ctx.data_unchecked();
        Ok(Some(permit.erase_actor(&actor, deadline).await?.into()))
    }

    /// Erases an agent, its memories, all that was derived from them, and the keys bound to it.
    /// Refused to a credential that is bound to an actor.
    async fn erase_agent(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent.")] agent_id: ID,
    ) -> Result<Option<ErasureReceipt>> {
        let permit = ctx.permit::<AgentEraser>()?;
        let agent = scalars::uuid("agentId", &agent_id)?;
        let Deadline(deadline) = *ctx.data_unchecked();
        Ok(Some(permit.erase_agent(agent, deadline).await?.into()))
    }
}
