//! Finds what a write disagrees with, at a cost that does not grow with the agent.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    MAX_PER_MEMORY, Statement,
    statement::{LEAST_SIMILARITY, OPENING_BYTES},
};
use crate::embed::Embedding;
use crate::entity::hint::PER_ROW;

use crate::error::Result;
use crate::memory::row::READABLE;
use crate::memory::{Category, Memory, Status};
use crate::tenant::WriteTx;

/// The statements read on each side of a new one, in each of the two indexes.
const NEIGHBOURS: usize = 8;

/// A memory that is being written.
pub(crate) struct Written<'a> {
    pub memory: &'a Memory,
    pub vector: &'a Embedding,
    pub statement: &'a Statement,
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

/// What each memory disagrees with, among those stored and those before it in the batch. It runs
/// before the batch is stored, so that the batch's statements do not crowd out the older ones.
pub(crate) async fn find(tx: &WriteTx, written: Vec<Written<'_>>) -> Result<Vec<Finding>> {
    let language = tx.settings().await?.language;
    let claims: Vec<Written> = written
        .into_iter()
        .filter(|Written { memory, .. }| {
            memory.status == Status::Active
                && matches!(memory.category(), Category::Factual | Category::Preference)
        })
        .collect();
    let stored = near(tx, &claims).await?;
    let mut findings = Vec::new();
    for (at, claim) in claims.iter().enumerate() {
        let disagrees =
            |other: &Statement, similarity| claim.statement.disagrees_with(other, similarity);
        let among_stored = stored
            .iter()
            .filter(|(incoming, ..)| *incoming == claim.memory.id)
            .filter(|(.., similarity, content)| {
                Statement::read(content, language)
                    .is_some_and(|other| disagrees(&other, *similarity))
            })
            .map(|&(_, existing, similarity, _)| (existing, similarity));
        let in_batch = claims[..at]
            .iter()
            .filter(|other| claim.shares_scope_with(other))
            .map(|other| (other, claim.similarity_to(other)))
            .filter(|(other, similarity)| disagrees(other.statement, *similarity))
            .map(|(other, similarity)| (other.memory.id, similarity));
        let mut found: Vec<_> = among_stored.chain(in_batch).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.truncate(MAX_PER_MEMORY);
        findings.extend(found.into_iter().map(|(existing, similarity)| Finding {
            id: Uuid::now_v7(),
            since: claim.said_since,
            incoming: claim.memory.id,
            existing,
            similarity: similarity.min(1.0),
        }));
    }
    Ok(findings)
}

impl Written<'_> {
    fn shares_scope_with(&self, other: &Self) -> bool {
        let (a, b) = (self.memory, other.memory);
        (a.agent_id, &a.actor_id) == (b.agent_id, &b.actor_id)
    }

    fn similarity_to(&self, other: &Self) -> f64 {
        let [own, other] = [self, other].map(|claim| claim.vector.as_slice());
        let products = own.iter().zip(other).map(|(a, b)| a * b);
        products.sum::<f32>().into()
    }
}

/// For each claim, the stored facts and preferences of its own agent and actor that begin or end
/// most like it: the claim's id, theirs, the cosine and their text.
async fn near(tx: &WriteTx, claims: &[Written<'_>]) -> Result<Vec<(Uuid, Uuid, f64, String)>> {
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = claims.iter().map(|Written { memory, statement, .. }| {
        let [claim, reversed] = statement.claims(memory).map(|claim| format!("\\x{}", hex::encode(claim)));
        json!({"id": memory.id, "agent": memory.agent_id, "actor": memory.actor_id, "claim": claim, "claim_reversed": reversed})
    });
    let neighbours = ["claim", "claim_reversed"].map(|column| {
        let opening = format!("substr(w.{column}, 1, {OPENING_BYTES})");
        let select = |range: &str, direction: &str| {
            format!(
                "(SELECT * FROM memories m WHERE m.org_id = $1 AND m.status = 'active' AND m.category IN ('factual', 'preference')
                      AND {range} ORDER BY m.{column} {direction} LIMIT {NEIGHBOURS})"
            )
        };
        let before = select(&format!("m.{column} >= {opening} AND m.{column} < w.{column}"), "DESC");
        let after = select(&format!("m.{column} >= w.{column} AND m.{column} <= {opening} || '\\xffffff'"), "ASC");
        format!("{before} UNION ALL {after}")
    });
    let select = format!(
        "WITH w AS MATERIALIZED (
             SELECT r.*, ($vectors)[ordinality]::halfvec AS vector
             FROM ROWS FROM (jsonb_to_recordset($2) AS (id uuid, agent uuid, actor text, claim bytea, claim_reversed bytea)) WITH ORDINALITY r)
         SELECT DISTINCT w.id, m.id, -(m.embedding <#> w.vector), m.content FROM w, LATERAL ({}) m
         WHERE m.id <> w.id AND m.agent_id = w.agent AND m.actor_id IS NOT DISTINCT FROM w.actor COLLATE \"C\"
           AND {READABLE} AND -(m.embedding <#> w.vector) >= {LEAST_SIMILARITY}",
        neighbours.join(" UNION ALL ")
    );
    let select = tx.sql(select).bind(wanted.collect::<Value>());
    select
        .bind_vectors(claims.iter().map(|claim| claim.vector))
        .values()
        .await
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
