//! Asks Postgres for the memories that could make the page, with the evidence for each.

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use uuid::Uuid;

use crate::{embed::Embedding, error::Result, memory::filter::Filter, tenant::Tx};

/// A memory that meets the filter, and how well it matches.
#[derive(FromQueryResult)]
pub(super) struct Candidate {
    pub id: Uuid,
    pub cache_token: Uuid,
    pub observed_at: DateTime<Utc>,
    pub cosine: Option<f64>,
    /// BM25, as a share of what a memory of average length with every query word would get.
    pub words: Option<f64>,
}

/// The best `depth` memories by vector and the best `depth` by words.
pub(super) async fn read(
    tx: &Tx,
    agent: Uuid,
    filter: &Filter,
    vector: Option<&Embedding>,
    terms: &[String],
    depth: usize,
) -> Result<Vec<Candidate>> {
    let mut sql = tx.sql("");
    let vector = vector.map(|vector| {
        format!(
            "(SELECT {}::real[]::halfvec)",
            sql.param(vector.as_slice().to_vec())
        )
    });
    let cosine = vector.as_ref().map_or("NULL::float8".to_owned(), |vector| {
        format!("-(m.embedding <#> {vector})")
    });
    let scope: Vec<_> = (filter.branches(&mut sql, tx.tenant(), Some(agent)).iter())
        .map(|branch| {
            format!("SELECT m.id, m.cache_token, m.observed_at, {cosine} AS cosine {branch}")
        })
        .collect();
    let (agent, terms, depth) = (
        sql.param(agent),
        sql.param(terms.to_vec()),
        sql.param(depth as i64),
    );
    sql.push(&format!(
        "WITH size AS MATERIALIZED (
             SELECT greatest(sum(searchable), 1)::float8 AS rows, greatest(sum(terms) / greatest(sum(searchable), 1), 1)::float8 AS length
             FROM memory_tallies WHERE org_id = $1 AND agent_id = {agent}),
         postings AS MATERIALIZED (
             SELECT memory_id, term, frequency, term_count, count(*) OVER (PARTITION BY term) AS holders
             FROM memory_terms WHERE org_id = $1 AND agent_id = {agent} AND term = ANY({terms})),
         matches AS (
             SELECT memory_id, sum(ln(1 + (greatest(rows - holders, 0) + 0.5) / (holders + 0.5))
                 * frequency * 2.2 / (frequency + 1.2 * (0.6 + 0.4 * term_count / length))) AS words
             FROM postings, size GROUP BY memory_id),
         scored AS MATERIALIZED (
             SELECT id, min(cache_token::text)::uuid AS cache_token, min(observed_at) AS observed_at, min(cosine) AS cosine,
                    min(words) / (SELECT max(words) FROM matches) AS words
             FROM (SELECT *, NULL::float8 AS words FROM ({}) scope
                   UNION ALL SELECT memory_id, NULL, NULL, NULL, words FROM matches) evidence
             GROUP BY id HAVING count(observed_at) > 0)
         (SELECT * FROM scored WHERE cosine IS NOT NULL ORDER BY cosine DESC, id DESC LIMIT {depth})
         UNION
         (SELECT * FROM scored WHERE words IS NOT NULL ORDER BY words DESC, id DESC LIMIT {depth})",
        scope.join(" UNION ALL ")
    ));
    sql.all().await
}
