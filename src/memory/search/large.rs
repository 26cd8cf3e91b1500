//! Candidates from a partition that is too large to hold: by HNSW, by the postings table, and the turns around them.
//!
//! One plan serves tenants of every size, so the text leaves the planner no choices: each lookup is
//! a fenced lateral subquery that only one index suits.

use std::collections::BTreeSet;

use pgvector::Vector;
use uuid::Uuid;

use super::{
    held,
    load::{self},
};
use crate::memory::row::by_id;
use crate::{
    entity::hint::{MEMORIES_BY_INDEXED, PER_ROW},
    error::Result,
    memory::{
        read::filter::Filter,
        row::READABLE,
        stamps::{self, Stamped},
    },
    rank::{Census, Question, Source, WorkingSet},
    tenant::{Owner, Partition, Sql, Tx},
};

/// How many of each kind of candidate bring the turns around them, and how many turns each way.
const EXPANDED: usize = 12;
const AROUND: usize = 2;
/// The breadth of the HNSW search. At 100 it loses one neighbour in fifty.
const EF_SEARCH: usize = 400;
/// Neighbours asked of HNSW for each candidate wanted, without and with a filter to get past.
const SURPLUS: [usize; 2] = [4, 25];
/// The postings read in a first round, shared among the terms. A term with more keeps its newest.
const POSTINGS: usize = 32_000;
/// The memories, spread over the partition's life, that stand for the rest.
const SAMPLE: usize = 64;

/// One round's search of one partition.
pub(super) struct Large<'a> {
    pub tx: &'a Tx,
    pub one: &'a Stamped,
    pub question: &'a Question,
    pub filter: &'a Filter,
    /// How many candidates of each kind are wanted.
    pub depth: usize,
    /// Multiplies the bound on the postings read.
    pub reach: usize,
}

impl Large<'_> {
    /// The candidates, and whether a further round could find more.
    pub async fn source(&self) -> Result<(Source, bool)> {
        let (tx, partition) = (self.tx, &self.one.partition);
        let holders = self.holders().await?;
        let mut found = Vec::new();
        if let Some(vector) = &self.question.vector {
            for order in self.orders() {
                found.push(self.near(vector, order).await?);
            }
        }
        for order in self.orders().filter(|_| !holders.is_empty()) {
            found.push(self.matching(&holders, order).await?);
        }
        let has_more = found.iter().any(|ids| ids.len() == self.depth)
            || holders
                .iter()
                .any(|holders| *holders >= self.postings_each());
        let seeds = Vec::from_iter(
            found
                .iter()
                .flat_map(|ids| ids.iter().take(EXPANDED))
                .copied(),
        );
        if !holders.is_empty() {
            found.push(self.around(seeds).await?);
        }
        let set_of = async |ids: Vec<Uuid>| {
            let rows =
                load::with_ids(tx, partition, &Vec::from_iter(BTreeSet::from_iter(ids))).await?;
            held::changed(WorkingSet::new(tx.tenant().dimension()?), |_| false, rows).await
        };
        let sample = if holders.is_empty() {
            Vec::new()
        } else {
            self.sample().await?
        };
        let census = Census {
            size: self.one.stamp.size as usize,
            holders,
            sample: set_of(sample).await?,
        };
        Ok((
            Source {
                set: set_of(found.concat()).await?,
                census: Some(census),
            },
            has_more,
        ))
    }

    fn postings_each(&self) -> usize {
        POSTINGS * self.reach / self.question.terms.len().max(1)
    }

    fn orders(&self) -> impl Iterator<Item = Order> {
        let is_dated = !self.question.period.stretches().is_empty();
        [
            Some(Order::Best),
            is_dated.then_some(Order::InPeriod),
            (self.question.recency.weight > 0.0).then_some(Order::Recent),
        ]
        .into_iter()
        .flatten()
    }

    /// The filter's conditions, and an order's own.
    fn conditions(&self, sql: &mut Sql<'_>, order: Order) -> String {
        let all = format!(
            "{} AND {}",
            self.filter.conditions(sql, None),
            self.one.partition.conditions(sql)
        );
        if order != Order::InPeriod {
            return all;
        }
        let edges = self
            .question
            .period
            .stretches()
            .iter()
            .flat_map(|times| [times.start, times.end]);
        let edges = sql.param(Vec::from_iter(edges.map(|micros| micros as f64 / 1e6)));
        format!(
            "{all} AND width_bucket(date_part('epoch', m.observed_at), {edges}::float8[]) % 2 = 1"
        )
    }

    /// The rows `m` that the job has yet to put into the indexes.
    fn unindexed(&self, sql: &mut Sql<'_>) -> String {
        let agent = sql.param(self.one.partition.agent);
        format!(
            "(SELECT * FROM memories WHERE org_id = $1 AND agent_id = {agent} AND NOT indexed AND {MEMORIES_BY_INDEXED} {PER_ROW}) m"
        )
    }

    async fn near(&self, vector: &[f32], order: Order) -> Result<Vec<Uuid>> {
        let (filter, partition) = (self.filter, &self.one.partition);
        let mut sql = self
            .tx
            .sql("")
            .bind(self.depth as i64)
            .bind(Vector::from(vector.to_vec()));
        let (source, conditions) = (filter.source(&mut sql), self.conditions(&mut sql, order));
        let select = "SELECT m.id, m.observed_at, m.embedding <#> (SELECT $3::halfvec) AS distance";
        let rows = if filter.session_id.is_some() {
            "true".into()
        } else {
            stamps::rows_of(partition, &mut sql)
        };
        let exact = format!("{select} FROM {source} m WHERE {conditions} AND {rows}");
        // The index knows nothing of the past, and a session has a better one of its own.
        let near = if filter.as_of.is_some() || filter.session_id.is_some() {
            format!("near AS ({exact})")
        } else {
            let looks_further =
                filter.is_selective() || partition.owner != Owner::Everyone || order != Order::Best;
            let wanted = sql.param((self.depth * SURPLUS[usize::from(looks_further)]) as i64);
            let (agent, unindexed, enough) = (
                sql.param(partition.agent),
                self.unindexed(&mut sql),
                "(SELECT count(*) >= $2 FROM found)",
            );
            // If too few of the neighbours pass the filter, the best may lie beyond them: scan after all.
            format!(
                "found AS ({select} FROM nearest_indexed($1, {agent}, $3::halfvec, {wanted}, {EF_SEARCH}) n (id), {} WHERE {conditions}),
                 near AS (SELECT * FROM found WHERE {enough}
                     UNION ALL {select} FROM {unindexed} WHERE {enough} AND {conditions}
                     UNION ALL SELECT * FROM ({exact}) scanned WHERE NOT {enough})",
                by_id("memories", "n.id")
            )
        };
        let by = if order == Order::Recent {
            "observed_at DESC"
        } else {
            "distance"
        };
        sql.push(&format!(
            "WITH {near} SELECT id FROM near ORDER BY {by}, id DESC LIMIT $2"
        ));
        sql.values().await
    }

    /// How many memories hold each term, as far as the bound on postings.
    async fn holders(&self) -> Result<Vec<usize>> {
        let mut sql = self
            .tx
            .sql("")
            .bind(self.question.terms.clone())
            .bind(self.postings_each() as i64);
        let conditions = self.one.partition.conditions(&mut sql);
        sql.push(&format!(
            "SELECT (SELECT count(*) FROM (SELECT FROM memory_terms m WHERE {conditions} AND m.term = q.term ORDER BY memory_id LIMIT $3) held)
             FROM unnest($2::text[]) WITH ORDINALITY q (term, place) ORDER BY place"
        ));
        Ok(sql
            .values::<i64>()
            .await?
            .into_iter()
            .map(|count| count as usize)
            .collect())
    }

    /// The memories that hold the most of the rarest terms. A term that none holds stands for those like it.
    async fn matching(&self, holders: &[usize], order: Order) -> Result<Vec<Uuid>> {
        let (mut terms, mut weights, mut beginnings) = (Vec::new(), Vec::new(), Vec::new());
        for (term, holders) in self.question.terms.iter().zip(holders) {
            let alike = if *holders == 0 {
                Question::terms_like(term)
            } else {
                Vec::new()
            };
            beginnings.extend((!alike.is_empty()).then(|| term.clone()));
            terms.extend(alike.into_iter().chain([term.clone()]));
            weights.resize(
                terms.len(),
                (self.one.stamp.size as f64 / (*holders + 1) as f64).ln_1p(),
            );
        }
        let mut sql = self
            .tx
            .sql("")
            .bind(self.depth as i64)
            .bind(terms)
            .bind(weights)
            .bind(beginnings)
            .bind(self.postings_each() as i64);
        let (own, unindexed) = (
            self.one.partition.conditions(&mut sql),
            self.unindexed(&mut sql),
        );
        let (source, conditions) = (
            self.filter.source(&mut sql),
            self.conditions(&mut sql, order),
        );
        let (first, by) = if order == Order::Recent {
            ("$2 * 25", "observed_at")
        } else {
            ("$2", "weight")
        };
        sql.push(&format!(
            "WITH sought AS (SELECT * FROM unnest($3::text[], $4::float8[]) q (term, weight)), held AS (
                 SELECT p.memory_id AS id, q.weight FROM sought q, LATERAL (
                     SELECT memory_id FROM memory_terms m WHERE {own} AND m.term = q.term ORDER BY memory_id DESC LIMIT $6) p
                 UNION ALL
                 SELECT p.memory_id, 1 FROM unnest($5::text[]) q (term), LATERAL (
                     SELECT memory_id FROM memory_terms m WHERE {own} AND m.term > q.term AND m.term < q.term || chr(1114111) ORDER BY m.term LIMIT $2) p
                 UNION ALL
                 SELECT m.id, q.weight FROM {unindexed}, sought q WHERE m.terms && $3 AND q.term = ANY(m.terms))
             SELECT id FROM (
                 SELECT m.id, m.observed_at, best.weight
                 FROM (SELECT id, sum(weight) AS weight FROM held GROUP BY id ORDER BY 2 DESC, 1 DESC {PER_ROW}) best, {}
                 WHERE {conditions} LIMIT {first}) passing
             ORDER BY {by} DESC, id DESC LIMIT $2",
            by_id(&source, "best.id")
        ));
        sql.values().await
    }

    /// The turns on each side of these, in their own conversations.
    async fn around(&self, seeds: Vec<Uuid>) -> Result<Vec<Uuid>> {
        let turns = |side: &str, direction: &str| {
            format!(
                "(SELECT t.id FROM memories t WHERE t.org_id = $1 AND t.agent_id = m.agent_id AND t.session_id = m.session_id
                      AND t.actor_id IS NOT DISTINCT FROM m.actor_id AND {READABLE}
                      AND (t.observed_at, t.created_at, t.id) {side} (m.observed_at, m.created_at, m.id)
                  ORDER BY t.observed_at {direction}, t.created_at {direction}, t.id {direction} LIMIT {AROUND})"
            )
        };
        let select = format!(
            "SELECT turn.id FROM unnest($2::uuid[]) seed (id), {}, LATERAL ({} UNION ALL {}) turn",
            by_id("memories", "seed.id"),
            turns("<", "DESC"),
            turns(">", "ASC")
        );
        self.tx.sql(select).bind(seeds).values().await
    }

    async fn sample(&self) -> Result<Vec<Uuid>> {
        let (mut sql, partition): (_, &Partition) = (self.tx.sql(""), &self.one.partition);
        let rows = format!(
            "FROM memories m WHERE {}",
            stamps::rows_of(partition, &mut sql)
        );
        sql.push(&format!(
            "SELECT next.id FROM (SELECT (SELECT min(created_at) {rows}) AS first, (SELECT max(created_at) {rows}) AS last {PER_ROW}) life,
                 generate_series(0, {SAMPLE} / 2) step,
                 LATERAL (SELECT id {rows} AND created_at >= first + (last - first) * step / ({SAMPLE} / 2) ORDER BY created_at, id LIMIT 2) next"
        ));
        sql.values().await
    }
}

/// Each way in which a memory can score well needs candidates of its own.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Best,
    InPeriod,
    Recent,
}
