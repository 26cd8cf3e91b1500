//! Finds what a write disagrees with, at a cost that does not grow with the agent.

use serde_json::json;
use uuid::Uuid;

use super::{MAX_PER_MEMORY, MIN_SIMILARITY, Statement};
use crate::{
    embed::Embedding,
    error::Result,
    memory::{Category, Memory, Status, row::READABLE},
    tenant::WriteTx,
};

/// The newest postings read for each term.
const POSTINGS: usize = 24;
/// The memories, among those, whose vectors are compared.
const CANDIDATES: usize = 12;

/// A memory that is being written, with its vector.
pub(in crate::memory) type Written<'a> = (&'a Memory, &'a Embedding);

/// An escalation to open.
pub(in crate::memory) struct Finding {
    incoming: Uuid,
    existing: Uuid,
    similarity: f64,
}

struct Claim<'a> {
    memory: &'a Memory,
    vector: &'a [f32],
    statement: Statement,
}

/// What each memory disagrees with, among those stored and those before it in the batch. It runs
/// before the batch is stored, so that the batch's postings do not crowd out the older ones.
pub(in crate::memory) async fn find(
    tx: &WriteTx,
    written: Vec<Written<'_>>,
) -> Result<Vec<Finding>> {
    let language = tx.settings().await?.language;
    let claims: Vec<Claim> = written
        .into_iter()
        .filter(|(memory, _)| {
            memory.status == Status::Active
                && matches!(memory.category(), Category::Factual | Category::Preference)
        })
        .filter_map(|(memory, vector)| {
            Some(Claim {
                statement: Statement::read(&memory.text.content, language)?,
                vector: vector.as_slice(),
                memory,
            })
        })
        .collect();
    let stored = near(tx, &claims).await?;
    let mut findings = Vec::new();
    for (at, claim) in claims.iter().enumerate() {
        let disagrees = |other: &Statement| claim.statement.disagrees_with(other);
        let among_stored = stored
            .iter()
            .filter(|(incoming, ..)| *incoming == claim.memory.id)
            .filter(|(.., content)| {
                Statement::read(content, language).is_some_and(|other| disagrees(&other))
            })
            .map(|&(_, existing, similarity, _)| (existing, similarity));
        let in_batch = claims[..at]
            .iter()
            .filter(|other| claim.shares_scope_with(other) && disagrees(&other.statement))
            .map(|other| (other.memory.id, claim.similarity_to(other)))
            .filter(|(_, similarity)| *similarity >= MIN_SIMILARITY);
        let mut found: Vec<_> = among_stored.chain(in_batch).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.truncate(MAX_PER_MEMORY);
        findings.extend(found.into_iter().map(|(existing, similarity)| Finding {
            incoming: claim.memory.id,
            existing,
            similarity: similarity.min(1.0),
        }));
    }
    Ok(findings)
}

impl Claim<'_> {
    fn shares_scope_with(&self, other: &Self) -> bool {
        let (a, b) = (self.memory, other.memory);
        (a.agent_id, &a.actor_id) == (b.agent_id, &b.actor_id)
    }

    fn similarity_to(&self, other: &Self) -> f64 {
        let products = self.vector.iter().zip(other.vector).map(|(a, b)| a * b);
        products.sum::<f32>().into()
    }
}

/// For each claim, the stored facts and preferences of its own agent and actor that share its
/// rarest terms and lie near it: the claim's id, theirs, the cosine and their text.
async fn near(tx: &WriteTx, claims: &[Claim<'_>]) -> Result<Vec<(Uuid, Uuid, f64, String)>> {
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let mut vectors: Vec<f32> = Vec::new();
    let wanted: Vec<_> = claims
        .iter()
        .map(|Claim { memory, vector, statement }| {
            vectors.extend(*vector);
            json!({
                "id": memory.id, "agent": memory.agent_id, "actor": memory.actor_id, "terms": statement.terms(),
                "low": vectors.len() - vector.len() + 1, "high": vectors.len(),
            })
        })
        .collect();
    // Only `memory_terms_statements` has this order. With `=` for the actor, the primary key would
    // have it too, and would be walked past other users' postings.
    let postings = |of_actor: &str| {
        format!(
            "(SELECT memory_id FROM memory_terms WHERE org_id = $1 AND agent_id = w.agent AND term = t.term
                 AND term_count <= 16 AND {of_actor} ORDER BY actor_id DESC, memory_id DESC LIMIT {POSTINGS})"
        )
    };
    let (private, shared) = (
        postings("w.actor IS NOT NULL AND actor_id BETWEEN w.actor AND w.actor"),
        postings("w.actor IS NULL AND actor_id IS NULL"),
    );
    let select = format!(
        "WITH w AS MATERIALIZED (
             SELECT id, agent, actor COLLATE \"C\" AS actor, terms, ($3::real[])[low:high]::halfvec AS vector
             FROM jsonb_to_recordset($2) r (id uuid, agent uuid, actor text, terms text[], low integer, high integer))
         SELECT w.id, c.memory_id, m.similarity, m.content FROM w, LATERAL (
             SELECT memory_id FROM unnest(w.terms) t (term), LATERAL (
                 SELECT memory_id, count(*) OVER () AS holders FROM ({private} UNION ALL {shared}) newest) p
             WHERE memory_id <> w.id
             GROUP BY memory_id ORDER BY sum(1 / sqrt(holders::float8)) DESC, memory_id DESC LIMIT {CANDIDATES}
         ) c, LATERAL (
             SELECT -(m.embedding <#> w.vector) AS similarity, m.content FROM memories m
             WHERE m.org_id = $1 AND m.id = c.memory_id AND m.status = 'active' AND {READABLE}
               AND (m.agent_id = w.agent AND m.actor_id IS NOT DISTINCT FROM w.actor) IS TRUE
               AND m.category IN ('factual', 'preference') OFFSET 0
         ) m WHERE m.similarity >= {MIN_SIMILARITY}"
    );
    (tx.sql(select).bind(json!(wanted)).bind(vectors).values()).await
}

/// Opens the escalations, once their memories are stored.
pub(in crate::memory) async fn open(tx: &WriteTx, findings: Vec<Finding>) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let rows: Vec<_> = findings
        .iter()
        .map(|found| json!({"id": Uuid::now_v7(), "incoming": found.incoming, "existing": found.existing, "similarity": found.similarity}))
        .collect();
    // A memory that is being forgotten just now is passed over, so that it cannot fail the write.
    tx.sql(
        "INSERT INTO escalations (org_id, id, agent_id, incoming_id, existing_id, similarity)
         SELECT $1, f.id, m.agent_id, f.incoming, f.existing, f.similarity
         FROM jsonb_to_recordset($2) f (id uuid, incoming uuid, existing uuid, similarity float8), LATERAL (
             SELECT agent_id FROM memories WHERE org_id = $1 AND id = f.existing AND status = 'active'
             FOR KEY SHARE SKIP LOCKED) m",
    )
    .bind(json!(rows))
    .execute()
    .await?;
    Ok(())
}
