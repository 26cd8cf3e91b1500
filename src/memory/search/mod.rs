//! Finds an agent's memories by meaning, by words and by their place in a conversation.
//!
//! A search is two statements: `words` reads the postings of the query's terms, and `candidates`
//! the best memories by vector and by words, with the turns around them. `rank` then scores those.

mod candidates;
mod index;
mod privacy;
mod rank;
mod time;
mod words;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use self::rank::Ranked;
use self::time::{Period, Recency};
use self::words::Words;
use super::read::filter::Filter;
use super::read::hydrate::Allowed;
use super::write::input;
use super::{Reader, ScreenedMemory};
use crate::embed::Embedding;
use crate::error::{Code, Result};
use crate::memory::read::history;
use crate::memory::whom;
use crate::page::MAX_ITEMS;
use crate::pii::Categories;
use crate::text::Language;
use crate::{agents, check};

pub(super) use self::index::review_index;
pub use self::{index::maintain_index, rank::Explanation};

const MAX_QUERY_BYTES: usize = 32 << 10;
/// The fewest candidates taken from each source. Pages up to this size are prefixes of one order.
const DEPTH: usize = 24;

/// What a search goes by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Hybrid,
    Vector,
    Text,
}

/// A search within one agent.
pub struct Search {
    pub agent: Uuid,
    pub query: Option<String>,
    pub embedding: Option<Vec<f32>>,
    pub mode: Mode,
    pub filter: Filter,
    /// Every end user's private memories are meant.
    pub all_actors: bool,
    pub first: usize,
    pub min_score: Option<f64>,
    pub recency_weight: Option<f64>,
}

/// A memory that a search found.
pub struct Hit {
    pub memory: ScreenedMemory,
    /// From 0 to 1.
    pub score: f64,
    pub explanation: Explanation,
}

/// What a search found.
pub struct Found {
    /// Best first.
    pub hits: Vec<Hit>,
    /// The query has values of these categories, which the org redacts, so no hit is known to be about them.
    pub unmatchable: Categories,
}

/// A checked search, in the form that its stages use.
struct Query<'s> {
    agent: Uuid,
    filter: &'s Filter,
    /// Absent in a search by words alone.
    vector: Option<Embedding>,
    /// Empty in a search by vector alone.
    terms: Vec<String>,
    language: Language,
    period: Option<Period>,
    recency: Recency,
}

impl Search {
    fn check(&self) -> Result<()> {
        self.filter.check()?;
        check::at_most("first", self.first, MAX_ITEMS)?;
        for (field, value) in [
            ("minScore", self.min_score),
            ("recencyWeight", self.recency_weight),
        ] {
            if value.is_some_and(|value| !(0.0..=1.0).contains(&value)) {
                return Err(Code::BadInput.error(format!("{field}: must be from 0 to 1")));
            }
        }
        match &self.query {
            Some(query) => check::filled("query", query, MAX_QUERY_BYTES),
            None if self.mode == Mode::Text => {
                Err(Code::BadInput.error("query: a TEXT search needs one"))
            }
            None if self.embedding.is_none() => {
                Err(Code::BadInput.error("query: give a query, an embedding or both"))
            }
            None => Ok(()),
        }
    }
}

impl Reader {
    /// The best matches, best first. The page is full whenever enough memories qualify.
    pub async fn search(&self, mut search: Search) -> Result<Found> {
        search.check()?;
        let embedding = self.query_vector(&mut search);
        let vector = self.snapshot.before_connecting(embedding).await?;
        let tx = self.snapshot.tx();
        let language = self.snapshot.tx().settings().await?.language;
        let unmatchable =
            privacy::unmatchable(tx, search.query.as_deref().unwrap_or_default()).await?;
        let text = search
            .query
            .as_deref()
            .filter(|_| search.mode != Mode::Vector);
        let query = Query {
            agent: search.agent,
            filter: &search.filter.as_stored(tx).await?,
            vector,
            terms: privacy::terms(tx, text.unwrap_or_default()).await?,
            language,
            period: text.and_then(Period::named_in),
            recency: Recency::new(search.recency_weight.unwrap_or(0.0), search.filter.as_of),
        };

        // A second round is needed only if the guard withholds, or the filter refuses, most of the first.
        let mut reach = 1;
        loop {
            let words = Words::read(self.snapshot.tx(), &query, reach).await?;
            // A tally that the caller can see already proves that it reaches the agent.
            if words.scope_size == 0 {
                agents::reach(&self.snapshot, Some(query.agent)).await?;
            }
            if words.may_have_private {
                let ways = "filter.actorId, filter.shared: true";
                whom::require_for_read(tx, search.agent, &search.filter, search.all_actors, ways)
                    .await?;
            }
            let depth = search.first.max(DEPTH) * reach;
            let found = candidates::read(self.snapshot.tx(), &query, &words, depth).await?;
            let mut ranked = rank::rank(&query, &words, &found);
            let is_all = ranked.len() < depth && (query.vector.is_some() || words.is_complete);
            let passing =
                ranked.partition_point(|ranked| ranked.score >= search.min_score.unwrap_or(0.0));
            let is_all = is_all || passing < ranked.len();
            ranked.truncate(passing);
            let hits = self
                .show(&ranked, search.first, search.filter.as_of)
                .await?;
            if hits.len() == search.first || is_all {
                return Ok(Found { hits, unmatchable });
            }
            reach *= 4;
        }
    }

    /// The vector that the caller gave, or else that of its query.
    async fn query_vector(&self, search: &mut Search) -> Result<Option<Embedding>> {
        let caller = &self.caller;
        let embedder = &caller.services.embedder;
        let given = search
            .embedding
            .take()
            .map(|values| input::embedding(values, embedder.model().dimension))
            .transpose()?;
        if search.mode == Mode::Text {
            return Ok(None);
        }
        let (None, Some(query)) = (&given, &search.query) else {
            return Ok(given);
        };
        let redacted = privacy::for_embedder(&self.snapshot, query).await?;
        Ok(Some(
            embedder
                .embed_query(caller.tenant.org_id(), &redacted)
                .await?,
        ))
    }

    /// The first `first` that the guard lets through.
    async fn show(
        &self,
        mut ranked: &[Ranked],
        first: usize,
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Vec<Hit>> {
        let (mut hits, mut seen) = (Vec::new(), 0);
        while hits.len() < first && !ranked.is_empty() {
            let next;
            (next, ranked) = ranked.split_at((first - hits.len()).max(seen / 2).min(ranked.len()));
            seen += next.len();
            let allowed: Vec<Allowed> = next.iter().map(|ranked| ranked.allowed).collect();
            let shown = match as_of {
                Some(time) => {
                    let ids: Vec<_> = allowed.iter().map(|key| key.0).collect();
                    history::as_of(&self.snapshot, &ids, time).await?
                }
                None => self.snapshot.load_all(&allowed).await?,
            };
            for (memory, ranked) in shown.into_iter().zip(next) {
                let (score, explanation) = (ranked.score, ranked.explanation);
                hits.extend(memory.map(|memory| Hit {
                    memory,
                    score,
                    explanation,
                }));
            }
        }
        hits.truncate(first);
        Ok(hits)
    }
}
