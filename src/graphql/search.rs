//! Searching an agent's memories.

use super::Notices;
use crate::calendar;
use async_graphql::{Context, ID, InputObject, Object, SimpleObject};

use super::enums::SearchMode;
use super::filter::{self, MemoryFilter};
use super::memory::Memory;
use super::{Access, scalars};
use crate::error::Result;
use crate::memory::Reader;
use crate::memory::search::DEFAULT_TOP;
use crate::memory::search::{Explanation, Search};
use crate::page;

/// What to look for, and where.
#[derive(InputObject)]
struct SearchInput {
    /// This agent and those that it reads. With no agent named: all that the caller may read.
    agent_id: Option<ID>,
    /// The same, by name.
    agent: Option<String>,
    /// Exactly these agents.
    agent_ids: Option<Vec<ID>>,

    /// A question or some words. Punctuation is text, never syntax.
    query: Option<String>,
    /// The query's vector from the configured model, for callers that already have one.
    embedding: Option<Vec<f32>>,
    /// HYBRID when left out.
    mode: Option<SearchMode>,
    /// Which memories may be found. The active ones when left out.
    filter: Option<MemoryFilter>,
    /// Every end user's private memories are meant. In an agent that holds some, a search needs this, the `Memward-Actor` header, `filter.actorId` or `filter.shared: true`.
    all_actors: Option<bool>,
    /// At most 100. 10 when left out.
    first: Option<i32>,
    /// Leave out hits that score less than this, from 0 to 1.
    min_score: Option<f64>,
    /// How much recency counts beside relevance, from 0 to 1. 0 when left out.
    recency_weight: Option<f64>,
    /// Where the days begin that the query names, as in "yesterday": an IANA name such as Europe/Berlin. UTC when left out.
    time_zone: Option<String>,
}

/// The parts of a score, which add up to it.
#[derive(SimpleObject)]
struct ScoreExplanation {
    /// From the memory's closeness to the query in meaning.
    vector: f64,
    /// From the query's words in the memory.
    text: f64,
    /// From being one of very few that hold an identifier of the query, or all of a list of keywords.
    exact: f64,
    /// From what the turns around it, and the rest of its session, have of the query.
    context: f64,
    /// From being a turn by someone whom the query names, as "Ana: hello" is by Ana.
    speaker: f64,
    /// From having been observed at, or soon after, a time that the query names.
    date: f64,
    /// From more votes in its favour than against.
    votes: f64,
    /// From being recent, if `recencyWeight` was given.
    recency: f64,
}

impl From<Explanation> for ScoreExplanation {
    fn from(parts: Explanation) -> Self {
        let Explanation {
            vector,
            text,
            exact,
            context,
            speaker,
            date,
            votes,
            recency,
        } = parts;
        Self {
            vector,
            text,
            exact,
            context,
            speaker,
            date,
            votes,
            recency,
        }
    }
}

/// A memory that a search found.
#[derive(SimpleObject)]
struct SearchHit {
    /// The memory.
    memory: Memory,
    /// From 0 to 1, higher is better.
    score: f64,
    /// What the score is made of.
    explanation: ScoreExplanation,
}

#[derive(Default)]
pub struct SearchQuery;

#[Object]
impl SearchQuery {
    /// The most relevant memories, best first, in one ranking over all the agents meant. If the query has a value that the org redacts, the response's `extensions.notices` says so.
    async fn search(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The search.")] input: SearchInput,
    ) -> Result<Option<Vec<SearchHit>>> {
        let reader = ctx.permit::<Reader>()?;
        let search = Search {
            agents: scalars::agents(input.agent_id, input.agent, input.agent_ids)?,
            query: input.query,
            embedding: input.embedding,
            mode: input.mode.map(Into::into).unwrap_or_default(),
            filter: filter::read(input.filter)?,
            all_actors: input.all_actors == Some(true),
            first: page::size("first", input.first, DEFAULT_TOP)?,
            min_score: input.min_score,
            recency_weight: input.recency_weight,
            time_zone: calendar::zone(input.time_zone.as_deref().unwrap_or("UTC"))?,
        };
        let as_of = search.filter.as_of.map(scalars::Time);
        let found = reader.search(search).await?;
        for notice in found.notices() {
            Notices::add(ctx, "UNMATCHABLE_VALUE", notice);
        }
        let hits = found.hits.into_iter();
        Ok(Some(
            hits.map(|hit| SearchHit {
                memory: Memory::new(ctx.view(), hit.memory).at(as_of),
                score: hit.score,
                explanation: hit.explanation.into(),
            })
            .collect(),
        ))
    }
}
