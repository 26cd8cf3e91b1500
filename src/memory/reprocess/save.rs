//! Writes findings to rows that the transaction has locked.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Finding;
use crate::{
    embed::Embedding,
    error::Result,
    memory::write::{draft::Prints, input::Fields, store},
    tenant::{Fingerprinter, WriteTx},
};

/// A caught memory goes into quarantine, and any other comes out of it. Whatever is caught loses
/// its vector and its terms; the outbox then takes it out of Redis.
pub(in crate::memory) async fn save(
    tx: &WriteTx,
    printer: &Fingerprinter,
    findings: &[Finding],
) -> Result<()> {
    let (past, current): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.stored.is_past);
    if !current.is_empty() {
        save_memories(tx, printer, &current).await?;
    }
    if !past.is_empty() {
        save_revisions(tx, &past).await?;
    }
    Ok(())
}

fn ids(findings: &[&Finding]) -> Vec<Uuid> {
    findings
        .iter()
        .map(|finding| finding.stored.memory.id)
        .collect()
}

/// What both tables take.
fn record(finding: &Finding) -> Value {
    let memory = &finding.stored.memory;
    json!({
        "id": memory.id, "caught": finding.is_caught(), "verdict": finding.verdict.column(),
        "length": finding.terms.as_ref().map_or(0, |terms| terms.length),
        "vector": finding.vector.as_ref().map(Embedding::as_slice), "blank": memory.text.content.trim().is_empty(),
    })
}

async fn save_memories(tx: &WriteTx, printer: &Fingerprinter, findings: &[&Finding]) -> Result<()> {
    let with_prints = |finding: &&Finding| {
        let memory = &finding.stored.memory;
        let text = memory.text.clone();
        let fields = Fields {
            content: Some(text.content),
            tags: Some(text.tags),
            metadata: Some(text.metadata),
            ..Fields::default()
        };
        let prints = Prints::of(
            printer,
            memory.agent_id,
            memory.actor_id.as_deref(),
            memory.session_id.as_deref(),
            &fields,
        );
        let mut record = record(finding);
        record["content"] = json!(prints.content);
        record["tags"] = json!(prints.tags);
        record["metadata"] = json!(prints.metadata);
        record
    };
    let records: Value = findings.iter().map(with_prints).collect();
    // In quarantine, `superseded_at` alone remembers which status a memory returns to. Fingerprints
    // are of what a caller sent, so only a pending row gets them from its stored text.
    let update = tx.sql(
        "UPDATE memories m SET pending = false, verdict = r.verdict, term_count = r.length,
             status = CASE WHEN r.caught THEN 'quarantined' WHEN m.status <> 'quarantined' THEN m.status
                           WHEN m.superseded_at IS NULL THEN 'active' ELSE 'superseded' END,
             superseded_at = CASE m.status WHEN 'quarantined' THEN m.superseded_at
                                           WHEN 'superseded' THEN coalesce(m.superseded_at, greatest(now(), m.updated_at)) END,
             embedding = CASE WHEN NOT (r.caught OR r.blank) THEN coalesce(r.vector::halfvec, m.embedding) END,
             indexed = m.indexed AND NOT (r.caught OR r.blank),
             content_print = CASE WHEN m.pending THEN r.content ELSE m.content_print END,
             tags_print = CASE WHEN m.pending THEN r.tags ELSE m.tags_print END,
             metadata_print = CASE WHEN m.pending THEN r.metadata ELSE m.metadata_print END,
             vector_print = CASE WHEN m.pending THEN 0 ELSE m.vector_print END
         FROM jsonb_to_recordset($2) r (id uuid, caught boolean, verdict jsonb, length integer, vector real[], blank boolean,
             content uuid, tags bigint, metadata bigint)
         WHERE m.org_id = $1 AND m.id = ANY($3) AND m.id = r.id
           AND (r.caught OR r.blank OR r.vector IS NOT NULL OR m.term_count <> r.length)",
    );
    update.bind(records).bind(ids(findings)).execute().await?;
    let clear = tx.sql("DELETE FROM memory_terms WHERE org_id = $1 AND memory_id = ANY($2)");
    clear.bind(ids(findings)).execute().await?;
    let findable = findings
        .iter()
        .filter_map(|finding| Some((&finding.stored.memory, finding.terms.as_ref()?)))
        .collect();
    store::insert_terms(tx, findable).await
}

async fn save_revisions(tx: &WriteTx, findings: &[&Finding]) -> Result<()> {
    let with_terms = |finding: &&Finding| {
        let counts = finding.terms.iter().flat_map(|terms| terms.counts.iter());
        let (terms, frequencies): (Vec<&str>, Vec<u16>) =
            counts.map(|(term, count)| (term.as_str(), *count)).unzip();
        let mut record = record(finding);
        record["revision"] = json!(finding.stored.memory.revision);
        record["terms"] = json!(terms);
        record["frequencies"] = json!(frequencies);
        record
    };
    let records: Value = findings.iter().map(with_terms).collect();
    let update = tx.sql(
        "UPDATE memory_revisions p SET verdict = r.verdict, term_count = r.length, terms = r.terms, frequencies = r.frequencies,
             embedding = CASE WHEN NOT (r.caught OR r.blank) THEN coalesce(r.vector::halfvec, p.embedding) END
         FROM jsonb_to_recordset($2) r (id uuid, caught boolean, verdict jsonb, length integer, vector real[], blank boolean,
             revision integer, terms text[], frequencies integer[])
         WHERE p.org_id = $1 AND p.memory_id = ANY($3) AND (p.memory_id, p.revision) = (r.id, r.revision)",
    );
    update
        .bind(records)
        .bind(ids(findings))
        .execute()
        .await
        .map(drop)
}
