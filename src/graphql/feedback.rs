//! Voting on memories.

use async_graphql::{Context, ID, InputObject, Object};

use super::memory::Memory;
use super::{Access, scalars};
use crate::error::Result;
use crate::memory::Writer;

/// A vote on a memory.
#[derive(InputObject)]
struct FeedbackInput {
    /// Any memory that the caller can see, shared ones included.
    memory_id: ID,
    /// Whether it helped.
    helpful: bool,
}

#[derive(Default)]
pub struct FeedbackMutation;

#[Object]
impl FeedbackMutation {
    /// Votes on a memory, in place of the caller's earlier vote. The voter is the bound actor if there is one, and otherwise the key.
    async fn feedback(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The vote.")] input: FeedbackInput,
    ) -> Result<Option<Memory>> {
        let writer = ctx.permit::<Writer>()?;
        let id = scalars::uuid("memoryId", &input.memory_id)?;
        let voted_on = writer.vote(id, Some(input.helpful)).await?;
        Ok(Some(Memory::touched(&ctx.view().later(), voted_on)))
    }
}
