//! Reading memories by id, by page and by heat.

use super::enums::{Direction, TimeField};
use async_graphql::MaybeUndefined;
use async_graphql::{Context, ID, Object};
use uuid::Uuid;

use super::Access;
use super::connection::connection;
use super::filter::{self, MemoryFilter};
use super::memory::Memory;
use super::scalars::{self, Time};
use crate::agents::AgentReader;
use crate::error::Result;
use crate::memory::Reader;
use crate::memory::read::filter::Filter;
use crate::memory::read::order::Sorting;
use crate::memory::search::DEFAULT_TOP;
use crate::page::{self, Window};

connection! {
    /// A page of memories.
    MemoryConnection(Reader, Option<Uuid>, Filter), MemoryEdge, |memory: Memory| memory.ordered_by.place(&memory.shown),

    /// How many memories match, on all pages together.
    async fn total_count(&self) -> Result<i64> {
        let Self(_, reader, agent, filter) = self;
        reader.count(*agent, filter).await
    }
}

#[derive(Default)]
pub struct MemoryQuery;

#[Object]
impl MemoryQuery {
    /// An active or superseded memory. Null, with no error, both for an id that does not exist and for one the caller may not see.
    async fn memory(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The memory's id.")] id: ID,
        #[graphql(desc = "Read it as it was at this time.")] as_of: Option<Time>,
    ) -> Result<Option<Memory>> {
        let (reader, id) = (ctx.permit::<Reader>()?, scalars::lookup(&id));
        Memory::read(ctx.view(), &reader, id, as_of).await
    }

    /// Memories by the time they were stored, newest first.
    #[expect(
        clippy::too_many_arguments,
        reason = "each is an argument of the field"
    )]
    async fn memories(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's. All that the caller can reach when left out.")]
        agent_id: Option<ID>,
        #[graphql(desc = "Which memories. The active ones when left out.")] filter: Option<
            MemoryFilter,
        >,
        #[graphql(desc = "The time to order by. CREATED_AT when left out.")] order_by: Option<
            TimeField,
        >,
        #[graphql(desc = "NEWEST_FIRST when left out.")] direction: Option<Direction>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
        #[graphql(desc = "Page size, counted from the end.")] last: Option<i32>,
        #[graphql(desc = "End before this cursor.")] before: Option<String>,
    ) -> Result<Option<MemoryConnection>> {
        let reader = ctx.permit::<Reader>()?;
        let (agent, filter) = (
            scalars::optional_uuid("agentId", agent_id)?,
            filter::read(filter)?,
        );
        let sorting = Sorting {
            by: order_by.unwrap_or(TimeField::CreatedAt).into(),
            is_oldest_first: direction == Some(Direction::OldestFirst),
        };
        let page = reader
            .list(
                agent,
                &filter,
                sorting,
                &Window::parse(first, after, last, before)?,
            )
            .await?;
        let own = match agent {
            Some(id) => ctx.permit::<AgentReader>()?.agent(id).await?,
            None => None,
        };
        let page = page.map(|shown| {
            let mut memory = Memory::new(ctx.view(), shown).at(filter.as_of.map(Time));
            memory.agent.clone_from(&own);
            memory.ordered_by = sorting.by;
            memory
        });
        Ok(Some(MemoryConnection(page, reader, agent, filter)))
    }

    /// What an agent should have at hand: its active memories by recency, usefulness and confidence. If it holds private memories, say whose you mean, or get `ACTOR_REQUIRED`.
    async fn hot_memories(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The agent.")] agent_id: ID,
        #[graphql(desc = "At most 100. 10 when left out.")] first: Option<i32>,
        #[graphql(
            desc = "Only memories private to this end user. To get the shared ones too, send the `Memward-Actor` header instead."
        )]
        actor_id: MaybeUndefined<String>,
        #[graphql(desc = "True: only shared memories. False: only private ones.")] shared: Option<
            bool,
        >,
        #[graphql(desc = "Every end user's private memories are meant.")] all_actors: Option<bool>,
    ) -> Result<Option<Vec<Memory>>> {
        let reader = ctx.permit::<Reader>()?;
        let filter = Filter {
            actor: scalars::actor("actorId", actor_id)?,
            shared,
            ..Filter::default()
        };
        let hot = reader
            .hot(
                scalars::uuid("agentId", &agent_id)?,
                &filter,
                all_actors == Some(true),
                page::size("first", first, DEFAULT_TOP)?,
            )
            .await?;
        Ok(Some(
            hot.into_iter()
                .map(|shown| Memory::new(ctx.view(), shown))
                .collect(),
        ))
    }
}
