//! Reviewing quarantined memories.

use async_graphql::{Context, ID, Object};

use super::Access;
use super::connection::connection;
use super::memory::Memory;
use super::scalars::{self, Json, Time};
use crate::error::Result;
use crate::memory::Reviewer;
use crate::memory::review::Held;
use crate::page::Window;
use crate::request::View;

pub struct QuarantinedMemory {
    held: Held,
    view: View,
}

/// A memory that is held for review, with all its personal data redacted.
#[Object]
impl QuarantinedMemory {
    /// The memory's id.
    async fn id(&self) -> ID {
        self.held.memory.id.into()
    }

    /// The agent that it belongs to.
    async fn agent_id(&self) -> ID {
        self.held.memory.agent_id.into()
    }

    /// The end user it is private to. Null: shared by all users of the agent.
    async fn actor_id(&self) -> Option<&str> {
        self.held.memory.actor_id.as_deref()
    }

    /// The conversation it came from.
    async fn session_id(&self) -> Option<&str> {
        self.held.memory.session_id.as_deref()
    }

    /// The redacted text. Empty if direct SQL stored something that cannot be checked.
    async fn content(&self) -> Result<&str> {
        let content = &self.held.memory.text.content;
        self.view.spend(content.len()).map(|()| content.as_str())
    }

    /// The redacted tags.
    async fn tags(&self) -> Result<&[String]> {
        let tags = &self.held.memory.text.tags;
        self.view
            .spend(tags.iter().map(|tag| tag.len() + 32).sum())
            .map(|()| tags.as_slice())
    }

    /// The redacted metadata. Null if two of its keys are the same once redacted.
    async fn metadata(&self) -> Result<Option<Json>> {
        let text = &self.held.memory.text;
        self.view.spend(text.metadata_size())?;
        Ok((!text.metadata.is_null()).then(|| Json(text.metadata.clone())))
    }

    /// The categories that the stored text holds, spelled as in the placeholders.
    async fn categories(&self) -> Vec<String> {
        self.held.categories.names()
    }

    /// Above 1 if it has a history, which is hidden with it and deleted with it.
    async fn revision(&self) -> i32 {
        self.held.memory.revision
    }

    /// When it was stored.
    async fn created_at(&self) -> Time {
        Time(self.held.memory.created_at)
    }

    /// When this revision began.
    async fn updated_at(&self) -> Time {
        Time(self.held.memory.updated_at)
    }
}

connection! {
    /// A page of quarantined memories.
    QuarantinedMemoryConnection, QuarantinedMemoryEdge, |item: QuarantinedMemory| item.held.memory.id
}

#[derive(Default)]
pub struct ReviewQuery;

#[Object]
impl ReviewQuery {
    /// The memories that the PII policy holds for review, oldest first.
    async fn quarantined_memories(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's.")] agent_id: Option<ID>,
        #[graphql(desc = "Page size from the start; 20 when left out, at most 100.")] first: Option<
            i32,
        >,
        #[graphql(desc = "Only what follows this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size from the end; at most 100.")] last: Option<i32>,
        #[graphql(desc = "Only what comes before this cursor.")] before: Option<String>,
    ) -> Result<Option<QuarantinedMemoryConnection>> {
        let (view, reviewer) = (ctx.view(), ctx.permit::<Reviewer>()?);
        let agent = scalars::optional_uuid("agentId", agent_id)?;
        let page = reviewer
            .quarantined(agent, &Window::parse(first, after, last, before)?)
            .await?;
        let page = page.map(|held| QuarantinedMemory {
            held,
            view: view.clone(),
        });
        Ok(Some(QuarantinedMemoryConnection(page)))
    }
}

#[derive(Default)]
pub struct ReviewMutation;

#[Object]
impl ReviewMutation {
    /// Lets a memory out of quarantine. Its personal data is approved until its text, or the action for that category, changes. Without `memory:read`, only the id of the result shows.
    async fn release_memory(
        &self,
        ctx: &Context<'_>,
        #[graphql(
            desc = "The memory's id. One that is not in quarantine is returned as it is, unless it holds what `redact` would replace: that is a `CONFLICT`."
        )]
        id: ID,
        #[graphql(
            desc = "Replace what the policy forbids, for good and in its history too, instead of approving it.",
            default = false
        )]
        redact: bool,
        #[graphql(
            desc = "Redact all that `quarantinedMemories` masks, even what the policy allows."
        )]
        redact_all: Option<bool>,
    ) -> Result<Option<Memory>> {
        let reviewer = ctx.permit::<Reviewer>()?;
        let released = reviewer
            .release(scalars::uuid("id", &id)?, redact, redact_all == Some(true))
            .await?;
        Ok(Some(Memory::touched(&ctx.view().later(), released)))
    }

    /// Deletes a quarantined memory for good, with its history and edges. True if there was one, and `CONFLICT` if it is not in quarantine.
    async fn delete_quarantined_memory(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The memory's id.")] id: ID,
    ) -> Result<Option<bool>> {
        let reviewer = ctx.permit::<Reviewer>()?;
        reviewer
            .delete_quarantined(scalars::lookup(&id))
            .await
            .map(Some)
    }
}
