//! Puts entries into the tables, with a few statements however many there are.
//!
//! Rows travel as JSON objects by column name, and their vectors beside them in one array.

use sea_orm::{ColumnTrait, QueryFilter};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Entry, Target};
use crate::embed::Embedding;
use crate::entity::memory_term;
use crate::error::Result;
use crate::memory::row::{self, COLUMNS, REVISED, Row, Stored, object};
use crate::tenant::{Sql, WriteTx};
use crate::text::Terms;

type Values = Map<String, Value>;

/// Returns the rows of `memories` that were written. One that nothing would change is left alone.
pub(super) async fn save(tx: &WriteTx, entries: &[Entry]) -> Result<Vec<Row>> {
    let (mut new, mut restored, mut past) = (Vec::new(), Vec::new(), Vec::new());
    let (mut changed, mut changed_past) = (Vec::new(), Vec::new());
    for entry in entries {
        match &entry.target {
            Target::New => new.push((without(memory_row(entry), CLOCKED), entry)),
            Target::Restored => restored.push((memory_row(entry), entry)),
            Target::RestoredRevision => past.push((revision_row(entry), entry)),
            Target::Replacing(old) if old.is_past => changed_past.push((patch(old, entry), entry)),
            Target::Replacing(old) => changed.push((patch(old, entry), entry)),
        }
    }
    let mut saved = insert(tx, "memories", new, &format!("RETURNING {COLUMNS}")).await?;
    insert(tx, "memories", restored, "").await?;
    insert(tx, "memory_revisions", past, "").await?;
    saved.extend(update_memories(tx, changed).await?);
    update_revisions(tx, changed_past).await?;
    insert_terms(tx, entries).await?;
    Ok(saved)
}

/// The columns that the database's clock fills.
const CLOCKED: &[&str] = &["created_at", "updated_at"];

fn without(mut values: Values, columns: &[&str]) -> Values {
    values.retain(|column, _| !columns.contains(&column.as_str()));
    values
}

/// The terms that an entry is found by. `None` leaves the stored ones.
fn terms(entry: &Entry) -> Option<(u32, Vec<&str>, Vec<u16>)> {
    if !entry.is_findable() {
        return Some(Default::default());
    }
    let Terms { length, counts } = entry.terms.as_ref()?;
    let (terms, frequencies) = counts
        .iter()
        .map(|(term, count)| (term.as_str(), *count))
        .unzip();
    Some((*length, terms, frequencies))
}

fn memory_row(entry: &Entry) -> Values {
    let mut values = row::values(&entry.memory);
    values.extend(entry.fingerprints.or_empty().values());
    values.insert(
        "term_count".into(),
        terms(entry).unwrap_or_default().0.into(),
    );
    values
}

fn revision_row(entry: &Entry) -> Values {
    let (memory, (length, terms, frequencies)) = (&entry.memory, terms(entry).unwrap_or_default());
    let mut values = row::values(memory);
    values.retain(|column, _| REVISED.contains(&column.as_str()));
    values.extend(object(json!({
        "memory_id": memory.id, "valid_from": memory.updated_at, "valid_until": memory.superseded_at,
        "term_count": length, "terms": terms, "frequencies": frequencies,
    })));
    values
}

/// The columns that an entry changes. Whatever else was written since it was read is kept.
fn patch(old: &Stored, entry: &Entry) -> Values {
    let (before, mut patch) = (row::values(&old.memory), row::values(&entry.memory));
    patch.retain(|column, value| before.get(column) != Some(value));
    patch.extend(entry.fingerprints.values());
    if old.is_pending {
        patch.insert("pending".into(), false.into());
    }
    if let Some((length, terms, frequencies)) = terms(entry) {
        patch.insert("term_count".into(), length.into());
        if old.is_past {
            patch.extend(object(json!({"terms": terms, "frequencies": frequencies})));
        }
    }
    patch
}

fn vector(entry: &Entry) -> Option<&Embedding> {
    entry.vector.as_ref().filter(|_| entry.may_have_vector())
}

async fn insert(
    tx: &WriteTx,
    table: &str,
    rows: Vec<(Values, &Entry)>,
    returning: &str,
) -> Result<Vec<Row>> {
    let Some((first, _)) = rows.first() else {
        return Ok(Vec::new());
    };
    let columns = Vec::from_iter(first.keys().map(String::as_str)).join(", ");
    let (rows, entries): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let insert = tx.sql(format!(
        "INSERT INTO {table} (org_id, {columns}, embedding)
         SELECT $1, {columns}, ($vectors)[ordinality]::halfvec
         FROM jsonb_populate_recordset(NULL::{table}, $2) WITH ORDINALITY {returning}"
    ));
    insert
        .bind(Value::from(rows))
        .bind_vectors(entries.into_iter().map(vector))
        .all()
        .await
}

/// An `UPDATE` of `columns` and the vector of each row `t` by its patch `p`. `rest` follows them.
fn update<'t>(
    tx: &'t WriteTx,
    table: &str,
    columns: &str,
    rest: &str,
    patches: Vec<(Values, &Entry)>,
) -> Sql<'t> {
    let (patches, entries): (Vec<_>, Vec<_>) = patches.into_iter().unzip();
    let each = entries.iter().map(|entry| {
        (
            entry.memory.id,
            entry.memory.revision,
            entry.may_have_vector(),
        )
    });
    let (ids, revisions, embedded): (Vec<_>, Vec<_>, Vec<_>) = each.collect();
    let update = tx.sql(format!(
        "WITH p (memory, number, embedded, patch, vector) AS (
            SELECT * FROM ROWS FROM (unnest($2), unnest($3), unnest($4), jsonb_array_elements($5), unnest($vectors)))
         UPDATE {table} t SET ({columns}) = (SELECT {columns} FROM jsonb_populate_record(t, p.patch)),
            embedding = CASE WHEN p.embedded THEN coalesce(p.vector::halfvec, t.embedding) END {rest}"
    ));
    let update = update
        .bind(ids)
        .bind(revisions)
        .bind(embedded)
        .bind(Value::from(patches));
    update.bind_vectors(entries.into_iter().map(vector))
}

async fn update_memories(tx: &WriteTx, patches: Vec<(Values, &Entry)>) -> Result<Vec<Row>> {
    let Some((_, first)) = patches.first() else {
        return Ok(Vec::new());
    };
    let having = |column: &str| {
        let having = patches
            .iter()
            .filter(|(patch, _)| patch.contains_key(column));
        Vec::from_iter(having.map(|(_, entry)| entry.memory.id))
    };
    keep_revisions(tx, having("revision")).await?;
    let reindexed = having("term_count");
    if !reindexed.is_empty() {
        let postings = memory_term::Column::MemoryId.eq_any(reindexed);
        tx.delete(memory_term::Entity)
            .filter(postings)
            .exec(tx)
            .await?;
    }

    let columns = without(without(memory_row(first), CLOCKED), &["id"]);
    let columns = Vec::from_iter(columns.keys().map(String::as_str)).join(", ") + ", pending";
    let rest = format!(
        ", indexed = t.indexed AND p.embedded,
            updated_at = CASE WHEN p.patch ? 'revision' THEN greatest(now(), t.updated_at) ELSE t.updated_at END
         FROM p WHERE t.org_id = $1 AND t.id = ANY($2) AND t.id = p.memory
            AND (p.vector IS NOT NULL OR NOT p.embedded OR NOT jsonb_build_object('term_count', t.term_count) @> p.patch)
         RETURNING {COLUMNS}"
    );
    update(tx, "memories", &columns, &rest, patches).all().await
}

async fn update_revisions(tx: &WriteTx, patches: Vec<(Values, &Entry)>) -> Result<()> {
    if !patches.is_empty() {
        let columns =
            "content, tags, metadata, redactions, prints, verdict, term_count, terms, frequencies";
        let rest = "FROM p WHERE t.org_id = $1 AND t.memory_id = ANY($2) AND (t.memory_id, t.revision) = (p.memory, p.number)";
        update(tx, "memory_revisions", columns, rest, patches)
            .execute()
            .await?;
    }
    Ok(())
}

/// Copies what these memories say now into their history.
async fn keep_revisions(tx: &WriteTx, ids: Vec<Uuid>) -> Result<()> {
    if !ids.is_empty() {
        let columns = REVISED.join(", ") + ", embedding, term_count";
        let insert = tx.sql(format!(
            "INSERT INTO memory_revisions (org_id, memory_id, valid_from, valid_until, {columns}, terms, frequencies)
             SELECT $1, id, updated_at, greatest(now(), updated_at), {columns}, t.*
             FROM memories m, LATERAL (
                SELECT coalesce(array_agg(term), '{{}}'), coalesce(array_agg(frequency), '{{}}')
                FROM memory_terms WHERE org_id = $1 AND memory_id = m.id) t
             WHERE m.org_id = $1 AND m.id = ANY($2)"
        ));
        insert.bind(ids).execute().await?;
    }
    Ok(())
}

async fn insert_terms(tx: &WriteTx, entries: &[Entry]) -> Result<()> {
    let postings = |entry: &Entry| {
        let (memory, (length, terms, frequencies)) = (&entry.memory, terms(entry)?);
        Some(json!({
            "id": memory.id, "agent": memory.agent_id, "actor": memory.actor_id,
            "length": length, "terms": terms, "frequencies": frequencies,
        }))
    };
    let current = entries.iter().filter(|entry| !entry.is_past());
    let rows: Vec<_> = current.filter_map(postings).collect();
    if !rows.is_empty() {
        let insert = tx.sql(
            "INSERT INTO memory_terms (org_id, agent_id, actor_id, memory_id, term_count, term, frequency)
             SELECT $1, m.agent, m.actor, m.id, m.length, t.term, t.frequency
             FROM jsonb_to_recordset($2) m (id uuid, agent uuid, actor text, length integer, terms text[], frequencies integer[]),
                unnest(m.terms, m.frequencies) t (term, frequency)",
        );
        insert.bind(Value::from(rows)).execute().await?;
    }
    Ok(())
}
