//! Agents and actors.

use async_graphql::MaybeUndefined;
use std::sync::Arc;

use async_graphql::{Context, ID, InputObject, Object, SimpleObject};
use futures::FutureExt;
use uuid::Uuid;

use super::Access;
use super::connection::connection;
use super::scalars::{self, Time};
use crate::agents::{self, AgentManager, AgentReader};
use crate::error::{Code, Error, Result};
use crate::memory::Reader;
use crate::page::Window;
use crate::request::View;

pub struct Agent {
    id: Uuid,
    /// Loaded when it is first needed, if the id is all that is known.
    row: Option<Arc<agents::Agent>>,
    view: View,
}

impl Agent {
    pub(super) fn by_id(view: &View, id: Uuid) -> Self {
        Self {
            id,
            row: None,
            view: view.clone(),
        }
    }

    pub(super) fn new(view: &View, row: impl Into<Arc<agents::Agent>>) -> Self {
        let row = row.into();
        Self {
            id: row.id,
            row: Some(row),
            view: view.clone(),
        }
    }

    async fn row(&self) -> Result<Arc<agents::Agent>> {
        match &self.row {
            Some(row) => Ok(row.clone()),
            None => self
                .view
                .permit::<AgentReader>()?
                .agent(self.id)
                .boxed()
                .await?
                .ok_or_else(Error::agent_not_authorized),
        }
    }
}

/// An owner of memories inside an org.
#[Object]
impl Agent {
    /// The agent's id.
    pub(super) async fn id(&self) -> ID {
        self.id.into()
    }

    /// Unique in the org, and matched exactly.
    async fn name(&self) -> Result<String> {
        Ok(self.row().await?.name.clone())
    }

    /// When the agent was made.
    async fn created_at(&self) -> Result<Time> {
        Ok(Time(self.row().await?.created_at))
    }

    /// The other agents whose memories it may read, as far as the caller can reach them.
    async fn reads(&self) -> Result<Vec<Agent>> {
        let others = async {
            self.view
                .permit::<AgentReader>()?
                .agents_among(&self.row().await?.reads)
                .await
        };
        Ok(others
            .boxed()
            .await?
            .into_iter()
            .map(|row| Self::new(&self.view, row))
            .collect())
    }

    /// How many days its memories last after they were last written. Null: for ever.
    async fn retention_days(&self) -> Option<Result<i32>> {
        self.row().await.map(|row| row.retention_days).transpose()
    }

    /// Whether a model draws facts from what `addMessages` stores.
    async fn extract_facts(&self) -> Result<bool> {
        Ok(self.row().await?.extract_facts)
    }

    /// How many of its active memories the caller may see.
    async fn memory_count(&self) -> Option<Result<i64>> {
        Some(
            async { self.view.permit::<Reader>()?.memory_count(self.id).await }
                .boxed()
                .await,
        )
    }
}

connection! {
    /// A page of agents.
    AgentConnection, AgentEdge, |agent: Agent| agent.id
}

/// An end user of the org's product.
#[derive(SimpleObject)]
pub struct Actor {
    /// The id that the org knows the user by.
    id: String,
    /// How many active memories are private to the user.
    memory_count: i64,
}

connection! {
    /// A page of actors.
    ActorConnection, ActorEdge, |actor: Actor| actor.id
}

#[derive(Default)]
pub struct AgentQuery;

#[Object]
impl AgentQuery {
    /// One agent, by id or by name. Null if the caller has no such agent.
    async fn agent(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent's id.")] id: Option<ID>,
        #[graphql(desc = "The agent's exact name.")] name: Option<String>,
    ) -> Result<Option<Agent>> {
        let permit = ctx.permit::<AgentReader>()?;
        let found = match (id, name) {
            (Some(id), None) => permit.agent(scalars::lookup(&id)).await?,
            (None, Some(name)) => permit.agent_named(&name).await?,
            _ => return Err(Code::BadInput.error("id, name: give exactly one")),
        };
        Ok(found.map(|row| Agent::new(ctx.view(), row)))
    }

    /// The agents that the caller can reach, oldest first.
    async fn agents(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<AgentConnection>> {
        let permit = ctx.permit::<AgentReader>()?;
        let page = permit
            .agents(&Window::parse(first, after, last, before)?)
            .await?;
        Ok(Some(AgentConnection(
            page.map(|row| Agent::new(ctx.view(), row)),
        )))
    }

    /// The end users who have active memories, in the order of their ids.
    async fn actors(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Count only this agent's memories.")] agent_id: Option<ID>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<ActorConnection>> {
        let reader = ctx.permit::<Reader>()?;
        let page = reader
            .actors(
                scalars::optional_uuid("agentId", agent_id)?,
                &Window::parse(first, after, last, before)?,
            )
            .await?;
        Ok(Some(ActorConnection(page.map(|actor| Actor {
            id: actor.id,
            memory_count: actor.memory_count,
        }))))
    }
}

/// A new agent.
#[derive(InputObject)]
struct CreateAgentInput {
    /// Unique in the org; at most 256 bytes.
    name: String,
}

/// A new name for an agent.
#[derive(InputObject)]
struct RenameAgentInput {
    /// The agent to rename.
    id: ID,
    /// Unique in the org; at most 256 bytes.
    name: String,
}

/// A change to an agent's settings. Fields left out keep their values.
#[derive(InputObject)]
struct UpdateAgentInput {
    /// The agent to change.
    id: ID,
    /// Replaces the other agents whose memories it may read; at most 32. It cannot change them, does not read what they read, and sees no more end users than before.
    reads: Option<Vec<ID>>,
    /// Its memories, stored ones too, vanish this many days after they were last written. Null: they last.
    retention_days: MaybeUndefined<i32>,
    /// True sends its redacted turns to the gateway's model, which draws facts from them.
    extract_facts: Option<bool>,
}

#[derive(Default)]
pub struct AgentMutation;

#[Object]
impl AgentMutation {
    /// Makes an agent. `CONFLICT` if the name is taken.
    async fn create_agent(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent.")] input: CreateAgentInput,
    ) -> Result<Option<Agent>> {
        let row = ctx
            .permit::<AgentManager>()?
            .create_agent(&input.name)
            .await?;
        Ok(Some(Agent::new(&ctx.view().later(), row)))
    }

    /// Changes what an agent reads, how long it remembers, and whether it extracts facts.
    async fn update_agent(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The change.")] input: UpdateAgentInput,
    ) -> Result<Option<Agent>> {
        let permit = ctx.permit::<AgentManager>()?;
        let change = agents::Change {
            reads: input
                .reads
                .map(|ids| scalars::uuids("reads", &ids))
                .transpose()?,
            retention_days: input.retention_days.into(),
            extract_facts: input.extract_facts,
        };
        let row = permit
            .update_agent(scalars::uuid("id", &input.id)?, change)
            .await?;
        Ok(Some(Agent::new(&ctx.view().later(), row)))
    }

    /// Renames an agent. Its id and its memories stay as they are.
    async fn rename_agent(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The change.")] input: RenameAgentInput,
    ) -> Result<Option<Agent>> {
        let permit = ctx.permit::<AgentManager>()?;
        let row = permit
            .rename_agent(scalars::uuid("id", &input.id)?, &input.name)
            .await?;
        Ok(Some(Agent::new(&ctx.view().later(), row)))
    }
}
