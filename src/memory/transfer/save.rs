//! Puts restored records into the tables.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    check::redactions,
    record::{MemoryRecord, Record, RevisionRecord},
};
use crate::{
    audit,
    embed::Embedding,
    error::Result,
    memory::{
        Memory, Status,
        write::{
            draft::Prints,
            input::Fields,
            store::{self, Entry, Past, stored_labels},
        },
    },
    pii::{Admitted, Verdict},
    tenant::{Fingerprinter, WriteTx},
    text::Terms,
};

/// A record's text under one version of the org's settings.
pub(super) struct Prepared {
    /// As the record gave it.
    pub fields: Fields,
    pub admitted: Admitted,
    pub terms: Option<Terms>,
    pub vector: Option<Embedding>,
}

/// Inserts records that the org lacks, with one statement for each table, and an audit entry.
pub(super) async fn insert(
    tx: &WriteTx,
    printer: &Fingerprinter,
    records: Vec<(&Record, Option<Prepared>)>,
) -> Result<()> {
    let (mut agents, mut memories, mut revisions, mut edges) = (vec![], vec![], vec![], vec![]);
    if records.is_empty() {
        return Ok(());
    }
    let subjects: BTreeSet<Uuid> = records
        .iter()
        .flat_map(|(record, _)| subjects(record))
        .collect();
    for record in records {
        match record {
            (Record::Agent(agent), _) => agents.push(json!(agent)),
            (Record::Memory(memory), prepared) => {
                memories.extend(prepared.map(|prepared| entry(printer, memory, prepared)))
            }
            (Record::Revision(past), prepared) => {
                revisions.extend(prepared.map(|prepared| revision_row(past, prepared)))
            }
            (Record::Relationship(edge), _) => edges.push(json!(edge)),
        }
    }
    let counts = json!({"agents": agents.len(), "memories": memories.len(), "revisions": revisions.len(), "relationships": edges.len()});
    let entry = audit::Entry::about("memory.restore", memories.iter().map(|entry| &entry.memory));
    entry.subjects(subjects).detail(counts).record(tx).await?;

    let statement = r#"INSERT INTO agents (org_id, id, name, created_at)
        SELECT $1, r.* FROM jsonb_to_recordset($2) r (id uuid, name text, "createdAt" timestamptz)"#;
    insert_rows(tx, statement, agents).await?;
    store::insert_with(tx, &memories, Past::Kept).await?;
    let statement = "INSERT INTO memory_revisions (org_id, memory_id, revision, valid_from, valid_until, content, tags,
            metadata, redactions, category, labels, term_count, terms, frequencies, verdict, embedding)
        SELECT $1, memory, revision, valid_from, valid_until, content, tags,
            metadata, redactions, category, labels, term_count, terms, frequencies, verdict, vector::halfvec
        FROM jsonb_to_recordset($2) r (memory uuid, revision integer, valid_from timestamptz, valid_until timestamptz,
            content text, tags text[], metadata jsonb, redactions text[], category text, labels jsonb,
            term_count integer, terms text[], frequencies integer[], verdict jsonb, vector real[])";
    insert_rows(tx, statement, revisions).await?;
    // `relate` does not wait for a restore, and may have just added the same edge.
    let statement = r#"INSERT INTO relationships (org_id, source_id, target_id, kind, created_at)
        SELECT $1, r.* FROM jsonb_to_recordset($2) r ("sourceId" uuid, "targetId" uuid, kind text, "createdAt" timestamptz)
        ON CONFLICT DO NOTHING"#;
    insert_rows(tx, statement, edges).await
}

/// What a record adds or adds to.
fn subjects(record: &Record) -> Vec<Uuid> {
    match record {
        Record::Agent(agent) => vec![agent.id],
        Record::Memory(memory) => vec![memory.id],
        Record::Revision(past) => vec![past.memory_id],
        Record::Relationship(edge) => vec![edge.source_id, edge.target_id],
    }
}

async fn insert_rows(tx: &WriteTx, statement: &str, rows: Vec<Value>) -> Result<()> {
    if !rows.is_empty() {
        tx.sql(statement).bind(Value::Array(rows)).execute().await?;
    }
    Ok(())
}

fn entry(printer: &Fingerprinter, record: &MemoryRecord, prepared: Prepared) -> Entry {
    let Prepared {
        fields,
        admitted,
        terms,
        vector,
    } = prepared;
    let memory = Memory {
        id: record.id,
        agent_id: record.agent_id,
        actor_id: record.actor_id.clone(),
        session_id: record.session_id.clone(),
        text: admitted.text,
        labels: record.labels.clone(),
        status: if admitted.quarantined {
            Status::Quarantined
        } else {
            record.status
        },
        redactions: redactions(&record.redactions, admitted.redactions),
        revision: record.revision,
        helpful_votes: record.helpful_votes,
        unhelpful_votes: record.unhelpful_votes,
        observed_at: record.observed_at,
        created_at: record.created_at,
        updated_at: record.updated_at,
        expires_at: record.expires_at,
        superseded_at: record.superseded_at,
        verdict: Verdict::default(),
    };
    let prints = Prints::of(
        printer,
        record.agent_id,
        record.actor_id.as_deref(),
        record.session_id.as_deref(),
        &fields,
    );
    Entry {
        memory,
        prints,
        vector,
        terms,
    }
}

fn revision_row(record: &RevisionRecord, prepared: Prepared) -> Value {
    let Prepared {
        admitted:
            Admitted {
                text,
                redactions: redacted,
                quarantined,
            },
        terms,
        vector,
        ..
    } = prepared;
    // A revision has no status to hold it, and the guard cannot see what the analyzer caught.
    let verdict = Verdict {
        unchecked: quarantined,
        ..Verdict::default()
    };
    let (category, labels) = stored_labels(&record.labels);
    let counts = terms.iter().flat_map(|terms| terms.counts.iter());
    let (words, frequencies): (Vec<&str>, Vec<u16>) =
        counts.map(|(word, count)| (word.as_str(), *count)).unzip();
    json!({
        "memory": record.memory_id, "revision": record.revision, "valid_from": record.valid_from, "valid_until": record.valid_until,
        "content": text.content, "tags": text.tags, "metadata": text.metadata,
        "redactions": redactions(&record.redactions, redacted), "category": category, "labels": labels,
        "term_count": terms.as_ref().map_or(0, |terms| terms.length), "terms": words, "frequencies": frequencies,
        "vector": vector.as_ref().map(Embedding::as_slice), "verdict": verdict.column(),
    })
}
