//! Subscriptions.

use async_graphql::{Context, ID, Object};
use futures::{Stream, stream};

use super::enums::MemoryEventKind;
use super::memory::Memory;
use super::{Access, scalars};
use crate::error::Result;
use crate::memory::read::events::Event;
use crate::memory::{Reader, Subscriber};

pub struct MemoryEvent(Event);

/// A committed change to a memory that the subscriber may see.
#[Object]
impl MemoryEvent {
    /// What happened.
    async fn kind(&self) -> MemoryEventKind {
        self.0.kind.into()
    }

    /// Give it as `after` to go on from this event, through any gateway, within 15 minutes.
    async fn cursor(&self) -> Result<String> {
        self.0.view.permit::<Subscriber>()?.cursor(&self.0.position)
    }

    /// The memory that it happened to.
    async fn memory_id(&self) -> ID {
        self.0.memory_id.into()
    }

    /// The memory as it is when the event is sent. Null once it has been deleted.
    async fn memory(&self) -> Option<Result<Memory>> {
        let Event { view, memory, .. } = &self.0;
        let memory = memory.clone().map(|shown| Memory::new(view, shown));
        view.permit::<Reader>().map(|_| memory).transpose()
    }
}

#[derive(Default)]
pub struct EventQuery;

#[Object]
impl EventQuery {
    /// Give it to `memoryEvents` as `after`, to get every change that this query's other fields do not show.
    async fn event_cursor(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        ctx.permit::<Subscriber>()?.current_cursor().await.map(Some)
    }
}

pub struct Subscription;

/// Live changes, over a WebSocket with the graphql-transport-ws protocol.
#[async_graphql::Subscription]
impl Subscription {
    /// Every change that commits from now on, through any gateway. If it cannot keep that promise it ends with an error.
    async fn memory_events(
        &self,
        ctx: &Context<'_>,
        #[graphql(
            desc = "Only this agent's memories. All that the caller can reach when left out."
        )]
        agent_id: Option<ID>,
        #[graphql(
            desc = "Begin after this cursor instead. One that is more than 15 minutes old gets `LIMIT_EXCEEDED`."
        )]
        after: Option<String>,
    ) -> Result<impl Stream<Item = Result<MemoryEvent>> + use<>> {
        let permit = ctx.permit::<Subscriber>()?;
        let feed = permit
            .feed(
                scalars::optional_uuid("agentId", agent_id)?,
                after.as_deref(),
                Clone::clone(ctx.data_unchecked()),
            )
            .await?;
        Ok(stream::try_unfold(feed, async |mut feed| {
            Ok(Some((MemoryEvent(feed.next().await?), feed)))
        }))
    }
}
