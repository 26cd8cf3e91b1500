//! Puts memories, their vectors and their terms into the tables.

use serde_json::json;

use super::draft::Prints;
use crate::{
    embed::Embedding,
    error::Result,
    memory::{
        Category, Label, Memory,
        row::{COLUMNS, Row},
    },
    tenant::WriteTx,
    text::Terms,
};

/// A memory with all that makes it findable. A quarantined one has no vector and no terms.
pub(in crate::memory) struct Entry {
    pub memory: Memory,
    pub prints: Prints,
    pub vector: Option<Embedding>,
    pub terms: Option<Terms>,
}

impl Entry {
    /// What conflict detection needs of it, if it has a vector.
    pub(super) fn written(&self) -> Option<crate::memory::conflicts::Written<'_>> {
        Some((&self.memory, self.vector.as_ref()?))
    }
}

/// The `category` and `labels` columns. The usual single certain label takes no room.
pub(in crate::memory) fn stored_labels(labels: &[Label]) -> (Category, &[Label]) {
    let category = labels
        .first()
        .map(|label| label.category)
        .unwrap_or_default();
    (
        category,
        if labels == [Label::certain(category)] {
            &[]
        } else {
            labels
        },
    )
}

/// Where an inserted memory's times, revision and votes come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::memory) enum Past {
    /// It has none, and begins now by the database's clock.
    None,
    /// It is restored with those that it had.
    Kept,
}

/// Inserts new memories with two statements, however many there are.
pub(in crate::memory) async fn insert(tx: &WriteTx, entries: &[Entry]) -> Result<Vec<Row>> {
    insert_with(tx, entries, Past::None).await
}

/// As [`insert`], for memories that may have a past.
pub(in crate::memory) async fn insert_with(
    tx: &WriteTx,
    entries: &[Entry],
    past: Past,
) -> Result<Vec<Row>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    // The vectors travel as one binary array, which each row slices.
    let mut vectors: Vec<f32> = Vec::new();
    let rows: Vec<_> = entries
        .iter()
        .map(|Entry { memory, prints, vector, terms }| {
            let (category, labels) = stored_labels(&memory.labels);
            let slice = vector.as_ref().map(|vector| {
                vectors.extend(vector.as_slice());
                [vectors.len() - vector.as_slice().len() + 1, vectors.len()]
            });
            json!({
                "id": memory.id, "agent_id": memory.agent_id, "actor_id": memory.actor_id, "session_id": memory.session_id,
                "content": memory.text.content, "tags": memory.text.tags, "metadata": memory.text.metadata,
                "redactions": memory.redactions, "category": category, "labels": labels, "status": memory.status,
                "observed_at": memory.observed_at, "expires_at": memory.expires_at,
                "created_at": memory.created_at, "updated_at": memory.updated_at, "superseded_at": memory.superseded_at,
                "revision": memory.revision, "helpful_votes": memory.helpful_votes, "unhelpful_votes": memory.unhelpful_votes,
                "term_count": terms.as_ref().map_or(0, |terms| terms.length), "slice": slice,
                "content_print": prints.content, "tags_print": prints.tags.unwrap_or(0),
                "metadata_print": prints.metadata.unwrap_or(0), "vector_print": prints.vector.unwrap_or(0),
            })
        })
        .collect();
    let columns = "id, agent_id, actor_id, session_id, content, tags, metadata, redactions, category, labels, status,
        observed_at, expires_at, term_count, content_print, tags_print, metadata_print, vector_print";
    let past = match past {
        Past::None => "",
        Past::Kept => {
            ", created_at, updated_at, superseded_at, revision, helpful_votes, unhelpful_votes"
        }
    };
    let inserted = tx
        .sql(format!(
            "INSERT INTO memories AS m (org_id, {columns}{past}, embedding)
             SELECT $1, {columns}{past}, ($3::real[])[slice[1]:slice[2]]::halfvec
             FROM jsonb_to_recordset($2) r (id uuid, agent_id uuid, actor_id text, session_id text, content text, tags text[],
                 metadata jsonb, redactions text[], category text, labels jsonb, status text, observed_at timestamptz,
                 expires_at timestamptz, term_count integer, content_print uuid, tags_print bigint, metadata_print bigint,
                 created_at timestamptz, updated_at timestamptz, superseded_at timestamptz,
                 revision integer, helpful_votes integer, unhelpful_votes integer,
                 vector_print bigint, slice integer[])
             RETURNING {COLUMNS}"
        ))
        .bind(json!(rows))
        .bind(vectors)
        .all()
        .await?;
    insert_terms(
        tx,
        entries
            .iter()
            .filter_map(|entry| Some((&entry.memory, entry.terms.as_ref()?)))
            .collect(),
    )
    .await?;
    Ok(inserted)
}

/// Adds the postings of memories that have none.
pub(in crate::memory) async fn insert_terms(
    tx: &WriteTx,
    memories: Vec<(&Memory, &Terms)>,
) -> Result<()> {
    let rows: Vec<_> = memories
        .into_iter()
        .map(|(memory, terms)| {
            let (words, frequencies): (Vec<&str>, Vec<u16>) = terms.counts.iter().map(|(word, count)| (word.as_str(), *count)).unzip();
            json!({"id": memory.id, "agent": memory.agent_id, "actor": memory.actor_id, "length": terms.length, "terms": words, "frequencies": frequencies})
        })
        .collect();
    tx.sql(
        "INSERT INTO memory_terms (org_id, agent_id, actor_id, memory_id, term_count, term, frequency)
         SELECT $1, m.agent, m.actor, m.id, m.length, t.term, t.frequency
         FROM jsonb_to_recordset($2) m (id uuid, agent uuid, actor text, length integer, terms text[], frequencies integer[]),
              unnest(m.terms, m.frequencies) t (term, frequency)",
    )
    .bind(json!(rows))
    .execute()
    .await?;
    Ok(())
}
