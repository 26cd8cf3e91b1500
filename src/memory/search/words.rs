//! BM25 over the postings of a query's terms.
//!
//! Every statistic is read under the caller's policies and within one agent, so no score depends on
//! a memory that the caller cannot see.

use std::{cmp::Ordering, collections::HashMap};

use sea_orm::FromQueryResult;
use uuid::Uuid;

use super::Query;
use crate::{error::Result, tenant::Tx};

const SATURATION: f64 = 1.2;
/// BM25's `b`. It is low because among short texts a longer one usually has more to say.
const LENGTH_PENALTY: f64 = 0.2;
/// The postings read in a first round, shared among the terms. A term with more keeps its newest.
const POSTINGS: usize = 256_000;
/// The matches offered to a filter that is expected to pass nearly all of them.
const OFFERED: usize = 1024;
/// More postings than this are scored off the async threads.
const INLINE_POSTINGS: usize = 10_000;
/// An identifier, or a whole query, picks memories out only if at most this many hold it.
const FEW: usize = 5;

/// What the text index says about a query.
pub(super) struct Words {
    /// How many of the agent's memories the caller may see.
    pub scope_size: i64,
    /// False if none of those is private.
    pub may_have_private: bool,
    /// Memories that hold a term, best first, before any filter.
    pub matches: Vec<Uuid>,
    /// Whether those are all of them.
    pub is_complete: bool,
    /// For each term, its weight in each memory that holds it, sorted by id.
    weights: Vec<Vec<(Uuid, f64)>>,
    exact: HashMap<Uuid, f64>,
}

/// One term's postings, as parallel arrays, beside the size of the scope.
#[derive(FromQueryResult)]
struct Postings {
    size: i64,
    total_length: i64,
    has_actors: bool,
    holders: i64,
    ids: Vec<Uuid>,
    frequencies: Vec<i32>,
    lengths: Vec<i32>,
}

/// A memory that said something else at the time asked about: its length, and each term's frequency.
type Revised = HashMap<Uuid, (i32, Vec<i32>)>;

impl Words {
    /// `reach` multiplies the bounds on what is read.
    pub async fn read(tx: &Tx, query: &Query<'_>, reach: usize) -> Result<Self> {
        let postings =
            read_postings(tx, query, POSTINGS * reach / query.terms.len().max(1)).await?;
        let revised = read_revised(tx, query).await?;
        let offered = if query.filter.is_selective() {
            usize::MAX
        } else {
            OFFERED * reach
        };
        let is_small = postings.iter().map(|term| term.ids.len()).sum::<usize>() <= INLINE_POSTINGS;
        let identifiers: Vec<bool> = query.terms.iter().map(|term| is_identifier(term)).collect();
        let score = move || Self::score(&postings, &identifiers, &revised, offered);
        if is_small {
            Ok(score())
        } else {
            Ok(tokio::task::spawn_blocking(score).await?)
        }
    }

    fn score(
        postings: &[Postings],
        identifiers: &[bool],
        revised: &Revised,
        offered: usize,
    ) -> Self {
        let (scope_size, total_length) = postings
            .first()
            .map_or((0, 0), |term| (term.size, term.total_length));
        let may_have_private = postings.first().is_some_and(|term| term.has_actors);
        let postings = &postings[..identifiers.len()];
        let average_length = (total_length as f64 / scope_size.max(1) as f64).max(1.0);
        let rarity = |term: &Postings| {
            (1.0 + ((scope_size - term.holders).max(0) as f64 + 0.5)
                / (term.holders.max(1) as f64 + 0.5))
                .ln()
        };
        // Terms that nothing holds count here too, so matching a scrap of a query stays a weak match.
        let norm = postings
            .iter()
            .map(|term| rarity(term).powi(2))
            .sum::<f64>()
            .sqrt();

        let mut weights = Vec::new();
        for (at, term) in postings.iter().enumerate() {
            let share = rarity(term) / norm;
            let current = term
                .ids
                .iter()
                .zip(term.frequencies.iter().zip(&term.lengths))
                .filter(|(id, _)| !revised.contains_key(id));
            let past = revised
                .iter()
                .map(|(id, (length, frequencies))| (id, (&frequencies[at], length)));
            let mut held: Vec<(Uuid, f64)> = (current
                .chain(past)
                .filter(|(_, (frequency, _))| **frequency > 0))
            .map(|(id, (&frequency, &length))| {
                (
                    *id,
                    share * saturate(frequency.into(), f64::from(length.max(0)) / average_length),
                )
            })
            .collect();
            held.sort_unstable_by_key(|(id, _)| id.as_u128());
            weights.push(held);
        }

        let mut matches = totals(&weights);
        let exact = exact_matches(&weights, identifiers, &matches);
        for (id, exactness) in &exact {
            if let Ok(at) = matches.binary_search_by_key(id, |found| found.id) {
                matches[at].exactness = *exactness;
            }
        }
        let is_complete = matches.len() <= offered
            && postings
                .iter()
                .all(|term| term.ids.len() as i64 == term.holders);
        if matches.len() > offered {
            matches.select_nth_unstable_by(offered, Match::best_first);
            matches.truncate(offered);
        }
        matches.sort_unstable_by(Match::best_first);
        Self {
            scope_size,
            may_have_private,
            is_complete,
            matches: matches.into_iter().map(|found| found.id).collect(),
            weights,
            exact,
        }
    }

    /// Each term's weight in a memory. Holding the only term of a query once gives about 1.
    pub fn weights(&self, id: Uuid) -> Vec<f64> {
        self.weights
            .iter()
            .map(|held| {
                held.binary_search_by_key(&id.as_u128(), |(id, _)| id.as_u128())
                    .map_or(0.0, |at| held[at].1)
            })
            .collect()
    }

    /// From 0 to 1: how surely the query picks out this very memory.
    pub fn exactness(&self, id: Uuid) -> f64 {
        self.exact.get(&id).copied().unwrap_or(0.0)
    }
}

/// A memory that holds some of the terms.
struct Match {
    id: Uuid,
    exactness: f64,
    weight: f64,
    terms: usize,
}

impl Match {
    fn best_first(a: &Self, b: &Self) -> Ordering {
        (b.exactness.total_cmp(&a.exactness))
            .then_with(|| b.weight.total_cmp(&a.weight))
            .then_with(|| b.id.cmp(&a.id))
    }
}

/// Each memory's weights added up, sorted by id. The sort only has to merge the terms' runs.
fn totals(weights: &[Vec<(Uuid, f64)>]) -> Vec<Match> {
    let mut all = weights.concat();
    all.sort_by_key(|(id, _)| id.as_u128());
    all.chunk_by(|a, b| a.0 == b.0)
        .map(|held| Match {
            id: held[0].0,
            exactness: 0.0,
            weight: held.iter().map(|(_, weight)| weight).sum(),
            terms: held.len(),
        })
        .collect()
}

fn saturate(frequency: f64, relative_length: f64) -> f64 {
    frequency * (SATURATION + 1.0)
        / (frequency + SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * relative_length))
}

/// A code or a long number, but not a year.
fn is_identifier(term: &str) -> bool {
    term.len() >= 4
        && term.contains(|c: char| c.is_ascii_digit())
        && !matches!(term.parse(), Ok(1900..=2099))
}

/// The few memories that hold the whole query, and those that hold a share of its rare identifiers.
fn exact_matches(
    weights: &[Vec<(Uuid, f64)>],
    identifiers: &[bool],
    matches: &[Match],
) -> HashMap<Uuid, f64> {
    let rare: Vec<_> = weights
        .iter()
        .zip(identifiers)
        .filter(|(held, is_identifier)| **is_identifier && held.len() <= FEW)
        .collect();
    let mut exact = HashMap::new();
    for (id, _) in rare.iter().flat_map(|(held, _)| *held) {
        *exact.entry(*id).or_default() += 1.0 / rare.len() as f64;
    }
    let whole: Vec<_> = matches
        .iter()
        .filter(|found| found.terms == weights.len())
        .take(FEW + 1)
        .collect();
    if whole.len() <= FEW {
        exact.extend(whole.into_iter().map(|found| (found.id, 1.0)));
    }
    exact
}

/// A row for each term, in order, and at least one, which has the sizes.
async fn read_postings(tx: &Tx, query: &Query<'_>, limit: usize) -> Result<Vec<Postings>> {
    let mut sql = tx
        .sql("")
        .bind(query.agent)
        .bind(query.terms.clone())
        .bind(limit as i64);
    let actor = query
        .filter
        .actor
        .as_ref()
        .map(|actor| format!("AND actor_id = {}", sql.param(actor.as_str())));
    let actor = actor.or_else(|| {
        query
            .filter
            .is_of_one_owner()
            .then(|| "AND actor_id IS NULL".into())
    });
    let scope = format!(
        "org_id = $1 AND agent_id = $2 {}",
        actor.unwrap_or_default()
    );
    sql.push(&format!(
        "SELECT size, total_length, has_actors, coalesce(ids, '{{}}') AS ids, coalesce(frequencies, '{{}}') AS frequencies,
                coalesce(lengths, '{{}}') AS lengths,
                CASE WHEN taken = $4 THEN (SELECT count(*) FROM memory_terms WHERE {scope} AND term = q.term) ELSE taken END AS holders
         FROM (SELECT coalesce(sum(searchable), 0)::bigint AS size, coalesce(sum(terms), 0)::bigint AS total_length,
                      count(actor_id) > 0 AS has_actors
               FROM memory_tallies WHERE {scope}) sizes
         LEFT JOIN unnest($3::text[]) WITH ORDINALITY q (term, place) ON true,
         LATERAL (
             SELECT count(*) AS taken, array_agg(memory_id) AS ids, array_agg(frequency) AS frequencies, array_agg(term_count) AS lengths
             FROM (SELECT * FROM memory_terms WHERE {scope} AND term = q.term ORDER BY memory_id DESC LIMIT $4) newest) postings
         ORDER BY q.place"
    ));
    sql.all().await
}

/// Past revisions are in no index, so a search of the past reads those of its scope.
async fn read_revised(tx: &Tx, query: &Query<'_>) -> Result<Revised> {
    if query.filter.as_of.is_none() || query.terms.is_empty() {
        return Ok(Revised::new());
    }
    let mut sql = tx.sql("").bind(query.terms.clone());
    let frequencies = "ARRAY(SELECT coalesce(m.frequencies[array_position(m.terms, term)], 0) FROM unnest($2::text[]) term)";
    let selects: Vec<_> = (query
        .filter
        .branches(&mut sql, tx.tenant(), Some(query.agent))
        .iter())
    .map(|branch| {
        format!("SELECT m.id, m.term_count, {frequencies} {branch} AND m.terms IS NOT NULL")
    })
    .collect();
    sql.push(&selects.join(" UNION ALL "));
    let rows: Vec<(Uuid, i32, Vec<i32>)> = sql.values().await?;
    Ok(rows
        .into_iter()
        .map(|(id, length, frequencies)| (id, (length, frequencies)))
        .collect())
}
