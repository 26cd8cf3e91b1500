//! Finds memories by meaning, by words, by time and by their place in a conversation.
//!
//! Postgres gives the stamps of the caller's partitions, and `held` the working sets that match
//! them, or `large` candidates from a partition that has none. [`crate::rank`] orders those, `sift`
//! keeps the best that pass the filter, and the page is hydrated like any other.

mod held;
mod index;
mod large;
mod load;
mod privacy;
mod sift;
mod upkeep;

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use chrono_tz::Tz;
use rustc_hash::FxHashSet;

use self::large::Large;
use super::{
    Reader, ScreenedMemory,
    read::{
        filter::Filter,
        history,
        hydrate::{Allowed, Filling},
    },
    stamps::{self, Agents, Meant, Scope},
    write::input,
};
use crate::{
    blocking::offload_if_large,
    check,
    embed::Embedding,
    error::{Code, Result},
    page::MAX_ITEMS,
    pii::Categories,
    rank::{Question, Ranked, Recency, Scan, Shortlist, Source, Weights},
};

pub(super) use self::index::review_index;
pub use self::{
    index::maintain_index,
    upkeep::{check_working_sets, keep_checking},
};
pub use crate::rank::Explanation;

/// How many of the best a read returns when the caller names no number.
pub const DEFAULT_TOP: usize = 10;
const MAX_QUERY_BYTES: usize = 32 << 10;

/// What a search goes by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Hybrid,
    Vector,
    Text,
}

/// A search, with one ranking over all its agents.
pub struct Search {
    pub agents: Agents,
    pub query: Option<String>,
    pub embedding: Option<Vec<f32>>,
    pub mode: Mode,
    pub filter: Filter,
    /// Every end user's private memories are meant.
    pub all_actors: bool,
    pub first: usize,
    pub min_score: Option<f64>,
    pub recency_weight: Option<f64>,
    /// Where the days that the query names begin.
    pub time_zone: Tz,
}

/// A memory that a search found.
pub struct Hit {
    pub memory: ScreenedMemory,
    /// From 0 to 1.
    pub score: f64,
    pub explanation: Explanation,
    /// The turn without which it cannot be understood, as its id and token.
    pub(super) partner: Option<Allowed>,
}

/// What a search found.
pub struct Found {
    /// Best first.
    pub hits: Vec<Hit>,
    /// The query has values of these categories, which the org redacts, so no hit is known to be about them.
    unmatchable: Categories,
}

impl Found {
    /// What the caller should know of the hits.
    pub fn notices(&self) -> Vec<String> {
        self.unmatchable.iter().map(|category| format!("this org redacts {category}, so that value in the query cannot be matched, and the hits may be about another; the action FINGERPRINT keeps emails, phone numbers and IP addresses findable")).collect()
    }
}

impl Search {
    /// A hybrid search for the ten best matches of a text.
    pub fn of(agents: Agents, query: String) -> Self {
        Self {
            agents,
            query: Some(query),
            embedding: None,
            mode: Mode::Hybrid,
            filter: Filter::default(),
            all_actors: false,
            first: DEFAULT_TOP,
            min_score: None,
            recency_weight: None,
            time_zone: Tz::UTC,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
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
        let meant = Meant {
            filter: &search.filter,
            actor: None,
            all_actors: search.all_actors,
            ways: "filter.actorId, filter.shared: true",
        };
        let scope = stamps::scope(&self.snapshot, &search.agents, &meant).await?;
        let filter = &search.filter.as_stored(tx).await?;
        let unmatchable =
            privacy::unmatchable(tx, search.query.as_deref().unwrap_or_default()).await?;
        let hits = self.hits(&scope, &search, filter, vector).await?;
        self.caller.tenant.count_search();
        Ok(Found { hits, unmatchable })
    }

    /// `filter` is the search's own, as it is stored.
    pub(super) async fn hits(
        &self,
        scope: &Scope,
        search: &Search,
        filter: &Filter,
        vector: Option<Embedding>,
    ) -> Result<Vec<Hit>> {
        let (tx, question) = (
            self.snapshot.tx(),
            self.question(search, vector, scope.now).await?,
        );
        // A second round is needed only if the guard withholds most of the first.
        let mut reach = 1;
        loop {
            let (sources, has_more) = self
                .sources(scope, &question, filter, search.first, reach)
                .await?;
            let (asked, bytes) = (
                question.clone(),
                sources.iter().map(Source::bytes).sum::<usize>(),
            );
            // A scan reads a thousand bytes in the time that it takes to process one of text.
            let mut scan = offload_if_large(bytes / 1024, || {
                Scan::new(asked, sources, Weights::fitted())
            })
            .await?;
            let shortlist = sift::shortlist(
                tx,
                &mut scan,
                scope,
                filter,
                Shortlist::places_for(search.first) * reach,
            )
            .await?;
            let mut ranked = scan.rank(&shortlist);
            let passing =
                ranked.partition_point(|ranked| ranked.score >= search.min_score.unwrap_or(0.0));
            let is_all = passing < ranked.len() || (shortlist.room() > 0 && !has_more);
            ranked.truncate(passing);
            let hits = self.show(&ranked, search.first, filter.as_of).await?;
            if hits.len() == search.first || is_all {
                return Ok(hits);
            }
            reach *= 4;
        }
    }

    async fn question(
        &self,
        search: &Search,
        vector: Option<Embedding>,
        now: DateTime<Utc>,
    ) -> Result<Question> {
        let text = search
            .query
            .as_deref()
            .filter(|_| search.mode != Mode::Vector)
            .unwrap_or_default();
        let today = search
            .filter
            .as_of
            .unwrap_or(now)
            .with_timezone(&search.time_zone);
        // Ages count from the end of this hour, so that a repeat scores the same.
        let later = now.duration_round_up(TimeDelta::hours(1)).unwrap_or(now);
        Ok(Question {
            fluency: vector
                .as_ref()
                .and_then(|_| self.caller.services.embedder.fluency(text)),
            vector: vector.map(|vector| vector.as_slice().to_vec()),
            recency: Recency {
                weight: search.recency_weight.unwrap_or(0.0),
                now: search.filter.as_of.unwrap_or(later),
            },
            ..privacy::question(self.snapshot.tx(), text, today).await?
        })
    }

    /// What there is to rank in each partition, and whether a further round could find more.
    async fn sources(
        &self,
        scope: &Scope,
        question: &Question,
        filter: &Filter,
        first: usize,
        reach: usize,
    ) -> Result<(Vec<Source>, bool)> {
        let (tx, now) = (self.snapshot.tx(), scope.now.timestamp_micros());
        let (mut sources, mut has_more) = (Vec::new(), false);
        for one in &scope.partitions {
            let mut source = if index::is_too_large(tx.tenant(), one)? {
                let depth = Shortlist::places_for(first) * reach;
                let (source, more) = Large {
                    tx,
                    one,
                    question,
                    filter,
                    depth,
                    reach,
                }
                .source()
                .await?;
                has_more |= more;
                source
            } else {
                Source {
                    set: held::working_set(tx, one, &self.caller.services.metrics).await?,
                    census: None,
                }
            };
            if let Some(time) = filter.as_of {
                let past = load::revised_since(tx, &one.partition, time).await?;
                let revised = FxHashSet::from_iter(past.iter().map(|row| row.item().id));
                source.set = held::changed(
                    source.set,
                    move |item| {
                        item.created_at > time.timestamp_micros() || revised.contains(&item.id)
                    },
                    past,
                )
                .await?;
            }
            if source.set.soonest_expiry() <= now {
                source.set =
                    held::changed(source.set, move |item| item.expires_at <= now, Vec::new())
                        .await?;
            }
            sources.push(source);
        }
        Ok((sources, has_more))
    }

    /// The vector that the caller gave, or else that of its query.
    pub(super) async fn query_vector(&self, search: &mut Search) -> Result<Option<Embedding>> {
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
        ranked: &[Ranked],
        first: usize,
        as_of: Option<DateTime<Utc>>,
    ) -> Result<Vec<Hit>> {
        let (mut filling, mut hits) = (Filling::new(ranked), Vec::new());
        while let Some(next) = filling.next(first.saturating_sub(hits.len())) {
            let allowed: Vec<Allowed> = next
                .iter()
                .map(|ranked| Allowed(ranked.item.id, ranked.item.token))
                .collect();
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
                    partner: ranked.partner.map(|item| Allowed(item.id, item.token)),
                }));
            }
        }
        hits.truncate(first);
        Ok(hits)
    }
}
