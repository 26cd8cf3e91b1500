//! Finds what a write disagrees with, at a cost that does not grow with the agent.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{MAX_PER_MEMORY, MIN_SIMILARITY, Statement};
use crate::embed::Embedding;
use crate::entity::hint::{PER_ROW, TERMS_OF_STATEMENTS};
use crate::error::Result;
use crate::memory::row::READABLE;
use crate::memory::{Category, Memory, Status};
use crate::tenant::WriteTx;

/// The newest postings read for each term.
const POSTINGS: usize = 24;
/// The memories, among those, whose vectors are compared.
const CANDIDATES: usize = 12;

/// A memory that is being written.
pub(crate) struct Written<'a> {
    pub memory: &'a Memory,
    pub vector: &'a Embedding,
    /// Set if its text is not new, and may have been judged since this time.
    pub said_since: Option<DateTime<Utc>>,
}

/// An escalation to open.
#[derive(Serialize)]
pub(crate) struct Finding {
    id: Uuid,
    incoming: Uuid,
    existing: Uuid,
    similarity: f64,
    since: Option<DateTime<Utc>>,
}

struct Claim<'a> {
    written: Written<'a>,
    statement: Statement,
}

/// What each memory disagrees with, among those stored and those before it in the batch. It runs
/// before the batch is stored, so that the batch's postings do not crowd out the older ones.
pub(crate) async fn find(tx: &WriteTx, written: Vec<Written<'_>>) -> Result<Vec<Finding>> {
    let language = tx.settings().await?.language;
    let claims: Vec<Claim> = written
        .into_iter()
        .filter(|Written { memory, .. }| {
            memory.status == Status::Active
                && matches!(memory.category(), Category::Factual | Category::Preference)
        })
        .filter_map(|written| {
            let statement = Statement::read(&written.memory.text.content, language)?;
            Some(Claim { written, statement })
        })
        .collect();
    let stored = near(tx, &claims).await?;
    let mut findings = Vec::new();
    for (at, claim) in claims.iter().enumerate() {
        let disagrees = |other: &Statement| claim.statement.disagrees_with(other);
        let among_stored = stored
            .iter()
            .filter(|(incoming, ..)| *incoming == claim.written.memory.id)
            .filter(|(.., content)| {
                Statement::read(content, language).is_some_and(|other| disagrees(&other))
            })
            .map(|&(_, existing, similarity, _)| (existing, similarity));
        let in_batch = claims[..at]
            .iter()
            .filter(|other| claim.shares_scope_with(other) && disagrees(&other.statement))
            .map(|other| (other.written.memory.id, claim.similarity_to(other)))
            .filter(|(_, similarity)| *similarity >= MIN_SIMILARITY);
        let mut found: Vec<_> = among_stored.chain(in_batch).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.truncate(MAX_PER_MEMORY);
        findings.extend(found.into_iter().map(|(existing, similarity)| Finding {
            id: Uuid::now_v7(),
            since: claim.written.said_since,
            incoming: claim.written.memory.id,
            existing,
            similarity: similarity.min(1.0),
        }));
    }
    Ok(findings)
}

impl Claim<'_> {
    fn shares_scope_with(&self, other: &Self) -> bool {
        let (a, b) = (self.written.memory, other.written.memory);
        (a.agent_id, &a.actor_id) == (b.agent_id, &b.actor_id)
    }

    fn similarity_to(&self, other: &Self) -> f64 {
        let [own, other] = [self, other].map(|claim| claim.written.vector.as_slice());
        let products = own.iter().zip(other).map(|(a, b)| a * b);
        products.sum::<f32>().into()
    }
}

/// For each claim, the stored facts and preferences of its own agent and actor that share its
/// rarest terms and lie near it: the claim's id, theirs, the cosine and their text.
async fn near(tx: &WriteTx, claims: &[Claim<'_>]) -> Result<Vec<(Uuid, Uuid, f64, String)>> {
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = claims.iter().map(|Claim { written, statement }| {
        let Memory {
            id,
            agent_id,
            actor_id,
            ..
        } = written.memory;
        json!({"id": id, "agent": agent_id, "actor": actor_id, "terms": statement.terms()})
    });
    // Only `memory_terms_statements` has this order. With `=` for the actor, the primary key would
    // have it too, and would be walked past other users' postings.
    let postings = |of_actor: &str| {
        format!(
            "(SELECT memory_id FROM memory_terms WHERE org_id = $1 AND agent_id = w.agent AND term = t.term
                 AND {TERMS_OF_STATEMENTS} AND {of_actor} ORDER BY actor_id DESC, memory_id DESC LIMIT {POSTINGS})"
        )
    };
    let (private, shared) = (
        postings("w.actor IS NOT NULL AND actor_id BETWEEN w.actor AND w.actor"),
        postings("w.actor IS NULL AND actor_id IS NULL"),
    );
    let select = format!(
        "WITH w AS MATERIALIZED (
             SELECT id, agent, actor COLLATE \"C\" AS actor, terms, ($vectors)[ordinality]::halfvec AS vector
            FROM ROWS FROM (jsonb_to_recordset($2) AS (id uuid, agent uuid, actor text, terms text[])) WITH ORDINALITY r)
         SELECT w.id, c.memory_id, m.similarity, m.content FROM w, LATERAL (
             SELECT memory_id FROM unnest(w.terms) t (term), LATERAL (
                 SELECT memory_id, count(*) OVER () AS holders FROM ({private} UNION ALL {shared}) newest) p
             WHERE memory_id <> w.id
             GROUP BY memory_id ORDER BY sum(1 / sqrt(holders::float8)) DESC, memory_id DESC LIMIT {CANDIDATES}
         ) c, LATERAL (
             SELECT -(m.embedding <#> w.vector) AS similarity, m.content FROM memories m
             WHERE m.org_id = $1 AND m.id = c.memory_id AND m.status = 'active' AND {READABLE}
               AND (m.agent_id = w.agent AND m.actor_id IS NOT DISTINCT FROM w.actor) IS TRUE
               AND m.category IN ('factual', 'preference') {PER_ROW}
         ) m WHERE m.similarity >= {MIN_SIMILARITY}"
    );
    let vectors = claims.iter().map(|claim| Some(claim.written.vector));
    let select = tx.sql(select).bind(wanted.collect::<Value>());
    select.bind_vectors(vectors).values().await
}

/// Opens the escalations, once their memories are stored. Two texts are not put up twice.
pub(crate) async fn open(tx: &WriteTx, findings: Vec<Finding>) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }

    // A memory that is being forgotten just now is passed over, so that it cannot fail the write.
    let insert = format!(
        "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
         SELECT $1, f.id, m.agent_id, f.incoming, f.existing, f.similarity
         FROM jsonb_to_recordset($2) f (id uuid, incoming uuid, existing uuid, similarity float8, since timestamptz), LATERAL (
            SELECT agent_id FROM memories WHERE org_id = $1 AND id = f.existing AND status = 'active'
            FOR KEY SHARE SKIP LOCKED) m
         WHERE f.since IS NULL OR NOT EXISTS (
            SELECT FROM unnest(ARRAY[f.incoming, f.existing]) ends (id),
                LATERAL (SELECT * FROM escalations WHERE org_id = $1 AND incoming_id = ends.id {PER_ROW}) e
            WHERE e.existing_id IN (f.incoming, f.existing) AND (e.resolution IS NULL OR e.created_at >= f.since))"
    );
    tx.sql(insert)
        .bind(json!(findings))
        .execute()
        .await
        .map(drop)
}
