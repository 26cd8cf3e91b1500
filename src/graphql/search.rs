//! Searching an agent's memories.

use async_graphql::{Context, ID, InputObject, Object, SimpleObject};

use super::{
    Access,
    filter::{self, MemoryFilter},
    memories::DEFAULT_TOP,
    memory::Memory,
    scalars,
};
use crate::{
    error::Result,
    memory::search::{Explanation, Mode, Search},
    page,
};

/// What to look for, and where.
#[derive(InputObject)]
struct SearchInput {
    /// The agent whose memories are searched.
    agent_id: ID,
    /// A question or some words. Punctuation is text, never syntax.
    query: Option<String>,
    /// The query's vector from the configured model, for callers that already have one.
    embedding: Option<Vec<f32>>,
    /// HYBRID when left out.
    mode: Option<Mode>,
    /// Which memories may be found. The active ones when left out.
    filter: Option<MemoryFilter>,
    /// At most 100. 10 when left out.
    first: Option<i32>,
    /// Leave out hits that score less than this, from 0 to 1.
    min_score: Option<f64>,
    /// How much recency counts beside relevance, from 0 to 1. 0 when left out.
    recency_weight: Option<f64>,
}

/// A memory that a search found.
#[derive(SimpleObject)]
struct SearchHit {
    /// The memory.
    memory: Memory,
    /// From 0 to 1, higher is better.
    score: f64,
    /// What the score is made of.
    explanation: Explanation,
}

#[derive(Default)]
pub struct SearchQuery;

#[Object]
impl SearchQuery {
    /// An agent's most relevant memories, best first.
    async fn search(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The search.")] input: SearchInput,
    ) -> Result<Option<Vec<SearchHit>>> {
        let reader = ctx.reader()?;
        let search = Search {
            agent: scalars::uuid("agentId", &input.agent_id)?,
            query: input.query,
            embedding: input.embedding,
            mode: input.mode.unwrap_or_default(),
            filter: filter::read(input.filter)?,
            first: page::size("first", input.first, DEFAULT_TOP)?,
            min_score: input.min_score,
            recency_weight: input.recency_weight,
        };
        let hits = reader.search(search).await?.into_iter();
        Ok(Some(
            hits.map(|hit| SearchHit {
                memory: Memory::new(&reader, hit.memory),
                score: hit.score,
                explanation: hit.explanation,
            })
            .collect(),
        ))
    }
}
