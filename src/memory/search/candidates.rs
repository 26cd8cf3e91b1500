//! One statement that finds the memories which could make the page, all within the filter.
//!
//! One plan serves tenants of every size, so the text leaves the planner no choices: each lookup is
//! a fenced lateral subquery that only one index suits.

use chrono::{DateTime, Utc};
use pgvector::Vector;
use sea_orm::{DbErr, FromQueryResult, QueryResult};
use uuid::Uuid;

use super::Query;
use super::index::LARGE;
use super::words::Words;
use crate::entity::hint::{MEMORIES_BY_INDEXED, PER_ROW};
use crate::error::Result;
use crate::memory::row::READABLE;
use crate::tenant::{Columns, Sql, Tx};

/// How many of each source's best bring the turns around them.
const EXPANDED: usize = 8;
/// How many turns each way count as around.
pub(super) const AROUND: usize = 2;
/// The breadth of the HNSW search. At 100 it loses one neighbour in fifty.
const EF_SEARCH: usize = 400;
/// Neighbours asked of HNSW for each candidate wanted, without and with a filter to get past.
const SURPLUS: [usize; 2] = [6, 40];
/// The matches among which a search by words alone looks for timely ones.
const TIMELY_MATCHES: usize = 1024;

/// A memory that meets the filter. It appears once for each run of turns that it is part of.
pub(super) struct Candidate {
    pub id: Uuid,
    pub cache_token: Uuid,
    pub session_id: Option<String>,
    pub observed_at: DateTime<Utc>,
    pub cosine: Option<f64>,
    /// What stands before a colon at its start, as in "Ana: hello". It has not passed the guard.
    pub speaker: Option<String>,
    pub asks: bool,
    /// The memory that the run was read around, and this one's place in the run.
    pub run: Uuid,
    pub step: i64,
}

impl FromQueryResult for Candidate {
    fn from_query_result(row: &QueryResult, _: &str) -> Result<Self, DbErr> {
        let mut columns = Columns::of(row)?;
        Ok(Self {
            id: columns.take()?,
            cache_token: columns.take()?,
            session_id: columns.take()?,
            observed_at: columns.take()?,
            cosine: columns.take()?,
            speaker: (columns.take::<&str>()?.split_once(": ")).map(|(name, _)| name.to_owned()),
            asks: columns.take()?,
            run: columns.take()?,
            step: columns.take()?,
        })
    }
}

/// The best `depth` by vector and by words, the timeliest if time counts, and the turns around them.
pub(super) async fn read(
    tx: &Tx,
    query: &Query<'_>,
    words: &Words,
    depth: usize,
) -> Result<Vec<Candidate>> {
    if query.vector.is_none() && words.matches.is_empty() {
        return Ok(Vec::new());
    }
    let mut sql = tx.sql("").bind(query.agent).bind(depth as i64);
    let parts = Parts {
        vector: query
            .vector
            .as_ref()
            .map(|vector| format!("(SELECT {}::halfvec)", sql.param(Vector::from(vector)))),
        source: query.filter.source(&mut sql),
        conditions: query.filter.conditions(&mut sql, Some(query.agent)),
    };
    let timeliness = timeliness(&mut sql, query);
    let (mut tables, mut sources) = (Vec::new(), Vec::new());
    let best =
        |table: &str, order: &str| format!("SELECT id FROM {table} ORDER BY {order} LIMIT $3");

    if parts.vector.is_some() {
        tables.push(parts.near(&mut sql, tx, query, words.scope_size, depth));
        sources.push(best("near", "closeness DESC NULLS LAST, id DESC"));
        sources.extend(timeliness.iter().map(|order| best("near", order)));
    }
    if !query.terms.is_empty() {
        tables.push(parts.matched(&mut sql, query, &words.matches));
        sources.push(best("matched", "place"));
        let first_matches =
            format!("(SELECT * FROM matched ORDER BY place LIMIT {TIMELY_MATCHES}) m");
        sources.extend(
            timeliness
                .iter()
                .filter(|_| parts.vector.is_none())
                .map(|order| best(&first_matches, order)),
        );
    }

    let sources: Vec<_> = sources
        .iter()
        .map(|source| format!("SELECT id, row_number() OVER () AS place FROM ({source}) best"))
        .collect();
    let run = if query.terms.is_empty() {
        "ARRAY[s.id]".to_owned()
    } else {
        run_around_seed()
    };
    sql.push(&format!(
        "WITH {}, seeds AS (SELECT id, min(place) AS place FROM ({}) sources GROUP BY id)
         SELECT candidate.*, s.id AS run, turn.step
         FROM seeds s, unnest({run}) WITH ORDINALITY turn (id, step), LATERAL (
             SELECT m.id, m.cache_token, m.session_id, m.observed_at, {} AS cosine,
                    left(m.content, 40) AS opening, m.content LIKE '%?%' AS asks
             FROM {} WHERE m.agent_id = $2 AND {} {PER_ROW}) candidate",
        tables.join(", "),
        sources.join(" UNION ALL "),
        parts.cosine(),
        parts.by_id("turn.id"),
        parts.conditions,
    ));
    sql.all().await
}

/// Pieces of SQL that the statement uses more than once. `$2` is the agent and `$3` the depth.
struct Parts {
    vector: Option<String>,
    source: String,
    conditions: String,
}

impl Parts {
    fn cosine(&self) -> String {
        self.vector
            .as_ref()
            .map_or("NULL::float8".to_owned(), |vector| {
                format!("-(m.embedding <#> {vector})")
            })
    }

    fn by_id(&self, id: &str) -> String {
        format!(
            "LATERAL (SELECT * FROM {} m WHERE m.org_id = $1 AND m.id = {id} {PER_ROW}) m",
            self.source
        )
    }

    /// The table `near`: the whole scope, or for a large one what HNSW finds and what it has yet to take in.
    fn near(
        &self,
        sql: &mut Sql<'_>,
        tx: &Tx,
        query: &Query<'_>,
        size: i64,
        depth: usize,
    ) -> String {
        let Query { filter, .. } = query;
        let select = format!("SELECT m.id, m.observed_at, {} AS closeness", self.cosine());
        let branches = filter.branches(sql, tx.tenant(), Some(query.agent));
        let exact = branches
            .iter()
            .map(|branch| format!("{select} {branch}"))
            .collect::<Vec<_>>()
            .join(" UNION ALL ");
        // The index knows nothing of the past, and a session has a better one of its own.
        let Some(vector) = self
            .vector
            .as_ref()
            .filter(|_| size >= LARGE && filter.as_of.is_none() && filter.session_id.is_none())
        else {
            return format!("near AS ({exact})");
        };
        let looks_further = filter.is_selective()
            || filter.is_of_one_owner()
            || query.period.is_some()
            || query.recency.weight > 0.0;
        let wanted = sql.param((depth * SURPLUS[usize::from(looks_further)]) as i64);
        let (conditions, enough) = (&self.conditions, "(SELECT count(*) >= $3 FROM found)");
        // If too few of the neighbours pass the filter, the best may lie beyond them: scan after all.
        format!(
            "found AS ({select} FROM nearest_indexed($1, $2, {vector}, {wanted}, {EF_SEARCH}) n (id), {} WHERE {conditions}),
             near AS (
                 SELECT * FROM found WHERE {enough}
                 UNION ALL {select} FROM (
                     SELECT * FROM memories WHERE org_id = $1 AND agent_id = $2 AND NOT indexed AND {MEMORIES_BY_INDEXED} {PER_ROW}) m
                 WHERE {enough} AND {conditions}
                 UNION ALL SELECT * FROM ({exact}) scanned WHERE NOT {enough})",
            self.by_id("n.id"),
        )
    }

    /// The table `matched`: the matches that pass the filter, looked up in order and only as far as needed.
    fn matched(&self, sql: &mut Sql<'_>, query: &Query<'_>, matches: &[Uuid]) -> String {
        // Reading one session is cheaper than looking up every match that is not in it.
        let in_session = query.filter.session_id.as_ref().map(|session| {
            let session = sql.param(session);
            format!("AND (w.id IN (SELECT id FROM memories WHERE org_id = $1 AND agent_id = $2 AND session_id = {session})) IS TRUE")
        });
        format!(
            "matched AS (
                 SELECT m.id, m.observed_at, w.place, 1 / sqrt(w.place) AS closeness
                 FROM unnest({}::uuid[]) WITH ORDINALITY w (id, place), {} WHERE {} {} ORDER BY w.place)",
            sql.param(matches.to_vec()),
            self.by_id("w.id"),
            self.conditions,
            in_session.unwrap_or_default(),
        )
    }
}

/// An order that foresees the credit for time, so that what it will lift is among the candidates.
fn timeliness(sql: &mut Sql<'_>, query: &Query<'_>) -> Option<String> {
    let relevance = match query.period {
        Some(period) => format!(
            "closeness + ({})::int * {}",
            period.sql(sql),
            super::rank::DATE
        ),
        None if query.recency.weight > 0.0 => "closeness".to_owned(),
        None => return None,
    };
    Some(format!(
        "{} DESC NULLS LAST, id DESC",
        query.recency.sql(sql, &relevance)
    ))
}

/// The ids of seed `s` and, if it is among the best, of the turns on each side, in the order they were said.
fn run_around_seed() -> String {
    let turns = |side: &str, direction: &str| {
        format!(
            "SELECT m.id, m.observed_at, m.created_at FROM memories m
             WHERE m.org_id = $1 AND m.agent_id = $2 AND m.session_id = c.session_id AND {READABLE}
               AND (m.observed_at, m.created_at, m.id) {side} (c.observed_at, c.created_at, c.id)
             ORDER BY m.observed_at {direction}, m.created_at {direction}, m.id {direction} LIMIT {AROUND}"
        )
    };
    format!(
        "coalesce((
             SELECT ARRAY(SELECT id FROM ({}) earlier ORDER BY observed_at, created_at, id) || c.id || ARRAY(SELECT id FROM ({}) later)
             FROM memories c WHERE s.place <= {EXPANDED} AND c.org_id = $1 AND c.id = s.id), ARRAY[s.id])",
        turns("<", "DESC"),
        turns(">", "ASC"),
    )
}
