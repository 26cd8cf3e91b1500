//! Finds an agent's memories by meaning and by words.

mod candidates;
mod index;
mod terms;

use chrono::Utc;
use uuid::Uuid;

use self::candidates::Candidate;
pub use self::index::maintain_index;
pub(crate) use self::terms::document_terms;
use super::{Reader, Shown, filter::Filter};
use crate::{
    check,
    embed::Embedding,
    error::{Code, Result},
    page::MAX_ITEMS,
    pii, text,
};

const MAX_QUERY_BYTES: usize = 32 << 10;

/// What a search goes by.
#[derive(Clone, Copy, Default, PartialEq, Eq, async_graphql::Enum)]
#[graphql(name = "SearchMode")]
pub enum Mode {
    /// Meaning and words together.
    #[default]
    Hybrid,
    /// Meaning alone: the order of cosine similarity.
    Vector,
    /// Words alone: only memories that hold a word of the query.
    Text,
}

/// A search within one agent.
pub struct Search {
    pub agent: Uuid,
    pub query: Option<String>,
    pub embedding: Option<Vec<f32>>,
    pub mode: Mode,
    pub filter: Filter,
    pub first: usize,
    pub min_score: Option<f64>,
    pub recency_weight: Option<f64>,
}

/// A memory that a search found.
pub struct Hit {
    pub memory: Shown,
    /// From 0 to 1.
    pub score: f64,
    pub explanation: Explanation,
}

/// The parts of a score, which add up to it.
#[derive(Clone, Copy, Default, async_graphql::SimpleObject)]
#[graphql(name = "ScoreExplanation")]
pub struct Explanation {
    /// From closeness in meaning.
    pub vector: f64,
    /// From the query's words.
    pub text: f64,
    /// From being recent, if `recencyWeight` was given.
    pub recency: f64,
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

    fn explain(&self, candidate: &Candidate, text_share: f64) -> (f64, Explanation) {
        let weight = self.recency_weight.unwrap_or(0.0);
        let days = (Utc::now() - candidate.observed_at).num_days().max(0) as f64;
        let parts = Explanation {
            vector: (1.0 - weight)
                * (1.0 - text_share)
                * candidate
                    .cosine
                    .map_or(0.0, |cosine| (1.0 + cosine.clamp(-1.0, 1.0)) / 2.0),
            text: (1.0 - weight) * text_share * candidate.words.unwrap_or(0.0),
            recency: weight / (1.0 + days / 30.0),
        };
        ((parts.vector + parts.text + parts.recency).min(1.0), parts)
    }
}

impl Reader {
    /// The best matches, best first. The page is full whenever enough memories qualify.
    pub async fn search(&self, mut search: Search) -> Result<Vec<Hit>> {
        search.check()?;
        let vector = self.query_vector(&mut search).await?;
        self.reach_agent(search.agent).await?;
        let language = self.tx().settings().await?.language;
        let query = search
            .query
            .as_deref()
            .filter(|_| search.mode != Mode::Vector);
        let terms = query
            .map(|query| text::query_terms(query, language))
            .unwrap_or_default();
        let text_share = if vector.is_none() {
            1.0
        } else if terms.is_empty() {
            0.0
        } else {
            0.3
        };

        let mut depth = search.first.max(50);
        loop {
            let found = candidates::read(
                self.tx(),
                search.agent,
                &search.filter,
                vector.as_ref(),
                &terms,
                depth,
            )
            .await?;
            let mut ranked: Vec<_> = found
                .iter()
                .map(|candidate| (candidate, search.explain(candidate, text_share)))
                .collect();
            ranked.retain(|(_, (score, _))| *score >= search.min_score.unwrap_or(0.0));
            ranked.sort_by(|(a, (a_score, _)), (b, (b_score, _))| {
                b_score.total_cmp(a_score).then(b.id.cmp(&a.id))
            });
            let mut hits = Vec::new();
            for chunk in ranked.chunks(search.first.max(1)) {
                if hits.len() >= search.first {
                    break;
                }
                let allowed: Vec<(Uuid, Uuid)> = chunk
                    .iter()
                    .map(|(candidate, _)| (candidate.id, candidate.cache_token))
                    .collect();
                let ids: Vec<Uuid> = allowed.iter().map(|(id, _)| *id).collect();
                let shown = match search.filter.as_of {
                    Some(time) => self.hydrate_as_of(&ids, time).await?,
                    None => self.hydrate(&allowed).await?,
                };
                hits.extend(shown.into_iter().zip(chunk).filter_map(
                    |(memory, &(_, (score, explanation)))| {
                        Some(Hit {
                            memory: memory?,
                            score,
                            explanation,
                        })
                    },
                ));
            }
            if hits.len() >= search.first || ranked.len() < depth {
                hits.truncate(search.first);
                return Ok(hits);
            }
            depth *= 4;
        }
    }

    /// Runs before the transaction begins, so that no connection waits for the embedder.
    async fn query_vector(&self, search: &mut Search) -> Result<Option<Embedding>> {
        let caller = self.caller();
        let embedder = &caller.services.embedder;
        let given = search
            .embedding
            .take()
            .map(|values| Embedding::new(values, embedder.model().dimension))
            .transpose();
        let given = given.map_err(|cause| Code::BadInput.error(format!("embedding: {cause}")))?;
        if search.mode == Mode::Text {
            return Ok(None);
        }
        let (None, Some(query)) = (&given, &search.query) else {
            return Ok(given);
        };
        let redacted = pii::redact_pii(query).text;
        Ok(Some(
            embedder
                .embed_query(caller.tenant.org_id(), &redacted)
                .await?,
        ))
    }
}
