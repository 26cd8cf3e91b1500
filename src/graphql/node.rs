//! Fetching by id alone, as Relay and other caches do.

use async_graphql::{Context, ID, Interface, Object};

use super::{Access, agents::Agent, memory::Memory, scalars};
use crate::{access::can, error::Result};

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
        let (permit, id) = (ctx.view().permit::<can::SeeAgents>()?, scalars::lookup(&id));
        if let Ok(reader) = ctx.reader()
            && let Some(shown) = reader.memory(id).await?
        {
            return Ok(Some(Node::Memory(Memory::new(&reader, shown))));
        }
        Ok(permit
            .agent(id)
            .await?
            .map(|_| Node::Agent(Agent::by_id(&permit, id))))
    }
}
