//! Listing and settling conflicts.

use async_graphql::{Context, ID, InputObject, Object};
use uuid::Uuid;

use super::{
    Access,
    connection::{Paged, connection},
    memory::Memory,
    scalars::{self, Time},
};
use crate::{
    access::can,
    error::Result,
    memory::{
        Reader, View,
        conflicts::{self, Resolution},
    },
    page::{self, Page, Window},
};

pub struct Conflict {
    row: conflicts::Conflict,
    view: View,
}

impl Conflict {
    fn new(view: &View, row: conflicts::Conflict) -> Self {
        let view = view.clone();
        Self { row, view }
    }

    /// A memory's open conflicts.
    pub(super) async fn of(reader: &Reader, memory: Uuid) -> Result<Vec<Self>> {
        let rows = reader.conflicts_of(memory).await?;
        Ok(rows.into_iter().map(|row| Self::new(reader, row)).collect())
    }
}

impl Paged for Conflict {
    fn cursor(&self) -> String {
        page::cursor(&self.row.id)
    }
}

/// An escalation: two facts or preferences, of one agent and one actor, that seem to disagree.
#[Object]
impl Conflict {
    /// Pass it to `resolveConflict`.
    async fn id(&self) -> ID {
        self.row.id.into()
    }

    /// The memory whose write opened it. Without `memory:read`, only its id shows.
    async fn incoming(&self) -> Memory {
        Memory::touched(&self.view, self.row.incoming.clone())
    }

    /// The memory that was there before. Without `memory:read`, only its id shows.
    async fn existing(&self) -> Memory {
        Memory::touched(&self.view, self.row.existing.clone())
    }

    /// The cosine of their vectors when it was opened.
    async fn similarity(&self) -> f64 {
        self.row.similarity
    }

    /// When it was opened.
    async fn created_at(&self) -> Time {
        Time(self.row.created_at)
    }

    /// How it was settled. Null while it is open.
    async fn resolution(&self) -> Option<Resolution> {
        self.row.resolution
    }

    /// When it was settled.
    async fn resolved_at(&self) -> Option<Time> {
        self.row.resolved_at.map(Time)
    }
}

pub struct ConflictConnection {
    page: Page<Conflict>,
}

connection! {
    /// A page of conflicts.
    ConflictConnection, ConflictEdge, Conflict {}
}

/// How to settle a conflict.
#[derive(InputObject)]
struct ResolveConflictInput {
    /// The conflict.
    id: ID,
    /// What to do.
    resolution: Resolution,
    /// With SUPERSEDE, the memory that stays active. The incoming one when left out.
    keep_id: Option<ID>,
}

#[derive(Default)]
pub struct ConflictQuery;

#[Object]
impl ConflictQuery {
    /// Open conflicts, newest first.
    #[expect(
        clippy::too_many_arguments,
        reason = "each is an argument of the field"
    )]
    async fn conflicts(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's. All that the caller can reach when left out.")]
        agent_id: Option<ID>,
        #[graphql(desc = "List the resolved ones instead.")] resolved: Option<bool>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<ConflictConnection>> {
        let reviewer = ctx.view().permit::<can::Review>()?;
        let agent = scalars::optional_uuid("agentId", agent_id)?;
        let window = Window::parse(first, after, last, before)?;
        let page = (reviewer.conflicts(agent, resolved.unwrap_or(false), &window)).await?;
        Ok(Some(ConflictConnection {
            page: page.map(|row| Conflict::new(&reviewer, row)),
        }))
    }
}

#[derive(Default)]
pub struct ConflictMutation;

#[Object]
impl ConflictMutation {
    /// Settles an open conflict. `CONFLICT` if it has been settled already.
    async fn resolve_conflict(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The decision.")] input: ResolveConflictInput,
    ) -> Result<Option<Conflict>> {
        let reviewer = ctx.view().act::<can::Review>()?;
        let id = scalars::uuid("id", &input.id)?;
        let keep = scalars::optional_uuid("keepId", input.keep_id)?;
        let settled = reviewer
            .resolve_conflict(id, input.resolution, keep)
            .await?;
        Ok(Some(Conflict::new(&ctx.view().later(), settled)))
    }
}
