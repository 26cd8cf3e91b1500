//! Listing and settling conflicts.

use async_graphql::{Context, ID, InputObject, Object, SimpleObject};
use uuid::Uuid;

use super::Access;
use super::connection::connection;
use super::enums::ConflictResolution;
use super::memory::Memory;
use super::scalars::{self, Time};
use crate::error::Result;
use crate::memory::{Reader, Reviewer, conflicts};
use crate::page::Window;
use crate::request::View;

/// An escalation: two facts or preferences, of one agent and one actor, that seem to disagree.
#[derive(SimpleObject)]
pub struct Conflict {
    /// Pass it to `resolveConflict`.
    id: ID,
    /// The memory whose write opened it. Without `memory:read`, only its id shows.
    incoming: Memory,
    /// The memory that was there before. Without `memory:read`, only its id shows.
    existing: Memory,
    /// The cosine of their vectors when it was opened.
    similarity: f64,
    /// When it was opened.
    created_at: Time,
    /// How it was settled. Null while it is open.
    resolution: Option<ConflictResolution>,
    /// When it was settled.
    resolved_at: Option<Time>,
}

impl Conflict {
    fn new(view: &View, row: conflicts::Conflict) -> Self {
        Self {
            id: row.id.into(),
            incoming: Memory::touched(view, row.incoming),
            existing: Memory::touched(view, row.existing),
            similarity: row.similarity,
            created_at: Time(row.created_at),
            resolution: row.resolution.map(Into::into),
            resolved_at: row.resolved_at.map(Time),
        }
    }

    /// A memory's open conflicts.
    pub(super) async fn of(view: &View, memory: Uuid) -> Result<Vec<Self>> {
        let rows = view.permit::<Reader>()?.conflicts_of(memory).await?;
        Ok(rows.into_iter().map(|row| Self::new(view, row)).collect())
    }
}

connection! {
    /// A page of conflicts.
    ConflictConnection, ConflictEdge, |conflict: Conflict| conflict.id.0
}

/// How to settle a conflict.
#[derive(InputObject)]
struct ResolveConflictInput {
    /// The conflict.
    id: ID,
    /// What to do.
    resolution: ConflictResolution,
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
        let reviewer = ctx.permit::<Reviewer>()?;
        let agent = scalars::optional_uuid("agentId", agent_id)?;
        let window = Window::parse(first, after, last, before)?;
        let page = (reviewer.conflicts(agent, resolved.unwrap_or(false), &window)).await?;
        Ok(Some(ConflictConnection(
            page.map(|row| Conflict::new(ctx.view(), row)),
        )))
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
        let reviewer = ctx.permit::<Reviewer>()?;
        let id = scalars::uuid("id", &input.id)?;
        let keep = scalars::optional_uuid("keepId", input.keep_id)?;
        let settled = reviewer
            .resolve_conflict(id, input.resolution.into(), keep)
            .await?;
        Ok(Some(Conflict::new(&ctx.view().later(), settled)))
    }
}
