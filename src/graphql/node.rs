//! Fetching by id alone, as Relay and other caches do.

use async_graphql::{Context, ID, Interface, Object};

use super::agents::Agent;
use super::memory::Memory;
use super::{Access, scalars};
use crate::agents::AgentReader;
use crate::error::Result;
use crate::memory::Reader;

/// Something that `node` can fetch.
#[derive(Interface)]
#[graphql(field(name = "id", ty = "ID", desc = "Unique among all types."))]
enum Node {
    Agent(Agent),
    Memory(Memory),
}

#[derive(Default)]
pub struct NodeQuery;

#[Object]
impl NodeQuery {
    /// The agent or memory with this id. Null if there is none that the caller may see.
    async fn node(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Its id.")] id: ID,
    ) -> Result<Option<Node>> {
        let permit = ctx.permit::<AgentReader>()?;
        let (id, as_of) = scalars::split(&id).unwrap_or_default();
        if let Ok(reader) = ctx.permit::<Reader>()
            && let Some(memory) = Memory::read(ctx.view(), &reader, id, as_of).await?
        {
            return Ok(Some(Node::Memory(memory)));
        }
        Ok(permit
            .agent(id)
            .await?
            .map(|_| Node::Agent(Agent::by_id(ctx.view(), id))))
    }
}
