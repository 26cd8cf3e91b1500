//! Puts entries into the tables, with a few statements however many there are.
//!
//! Rows travel as JSON objects by column name, and their vectors beside them in one array.

use super::entry::Terms;
use crate::memory::row::INDEXED;
use crate::page::MAX_ITEMS;

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Entry, Target};
use crate::error::Result;
use crate::memory::row::{self, COLUMNS, REVISED, Row, Stored, object};
use crate::tenant::{Sql, WriteTx};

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
    // Postgres walks an array of vectors from its start for each one, so none may be long.
    let mut saved = Vec::new();
    while !new.is_empty() {
        let rows = new.drain(..new.len().min(MAX_ITEMS)).collect();
        saved.extend(insert(tx, "memories", rows, &format!("RETURNING {COLUMNS}")).await?);
    }
    insert(tx, "memories", restored, "").await?;
    insert(tx, "memory_revisions", past, "").await?;
    saved.extend(update_memories(tx, changed).await?);
    update_revisions(tx, changed_past).await?;

    Ok(saved)
}

/// The columns of `memories` that [`terms`] fills.
const TERMS: [&str; 5] = [
    "term_count",
    "terms",
    "frequencies",
    "claim",
    "claim_reversed",
];
/// An entry's first vector and its further ones, which `p` says where to find.
const FIRST: &str = "CASE WHEN p.first <= p.last THEN ($vectors)[p.first]::halfvec END";
const FURTHER: &str =
    "CASE WHEN p.first < p.last THEN ($vectors)[p.first + 1 : p.last]::halfvec[] END";
/// The columns that the database's clock fills.
const CLOCKED: &[&str] = &["created_at", "updated_at"];

fn without(mut values: Values, columns: &[&str]) -> Values {
    values.retain(|column, _| !columns.contains(&column.as_str()));
    values
}

/// The columns that an entry is found by, beside its vectors. `None` leaves the stored ones.
fn terms(entry: &Entry) -> Option<Values> {
    let none = Terms::default();
    let Terms { outline, statement } = if entry.is_findable() {
        entry.terms.as_ref()?
    } else {
        &none
    };
    let mut values = object(
        json!({"term_count": outline.length, "terms": outline.terms, "frequencies": outline.frequencies}),
    );
    if !entry.is_past() {
        let claims = statement.as_ref().map(|statement| {
            statement
                .claims(&entry.memory)
                .map(|claim| format!("\\x{}", hex::encode(claim)))
        });
        let [claim, reversed] = claims.map_or_else(Default::default, |claims| claims.map(Some));
        values.extend(object(json!({"claim": claim, "claim_reversed": reversed})));
    }
    Some(values)
}

fn memory_row(entry: &Entry) -> Values {
    let mut values = row::values(&entry.memory);
    values.extend(entry.fingerprints.or_empty().values());
    values.extend(terms(entry).unwrap_or_default());
    values
}

fn revision_row(entry: &Entry) -> Values {
    let memory = &entry.memory;
    let mut values = row::values(memory);
    values.retain(|column, _| REVISED.contains(&column.as_str()));
    values.extend(object(json!({
    "memory_id": memory.id, "valid_from": memory.updated_at, "valid_until": memory.superseded_at,
    })));
    values.extend(terms(entry).unwrap_or_default());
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
    patch.extend(terms(entry).unwrap_or_default());
    patch
}

/// Binds how many vectors come before each entry's, and then all the vectors.
fn bind_vectors<'t>(sql: Sql<'t>, entries: &[&Entry]) -> Sql<'t> {
    let (mut vectors, mut ends) = (Vec::new(), vec![0]);
    for entry in entries {
        vectors.extend(
            entry
                .vector
                .iter()
                .chain(&entry.passages)
                .filter(|_| entry.may_have_vector()),
        );
        ends.push(vectors.len() as i32);
    }
    sql.bind(ends).bind_vectors(vectors.into_iter())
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
        "INSERT INTO {table} (org_id, {columns}, embedding, passages)
         SELECT $1, {columns}, {FIRST}, {FURTHER} FROM jsonb_populate_recordset(NULL::{table}, $2) WITH ORDINALITY r,
             LATERAL (SELECT ($3::int[])[ordinality] + 1, $3[ordinality + 1]) p (first, last)
         {returning}"
    ));
    let insert = bind_vectors(insert.bind(Value::from(rows)), &entries);
    if returning.is_empty() {
        insert.execute().await.map(|_| Vec::new())
    } else {
        insert.all().await
    }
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
        "WITH p AS (
             SELECT *, now(), ($6::int[])[ordinality] + 1 AS first, $6[ordinality + 1] AS last
             FROM ROWS FROM (unnest($2), unnest($3), unnest($4), jsonb_array_elements($5))
                 WITH ORDINALITY p (memory, number, embedded, patch))
         UPDATE {table} t SET ({columns}) = (SELECT {columns} FROM jsonb_populate_record(t, p.patch)),
            embedding = CASE WHEN p.embedded THEN coalesce({FIRST}, t.embedding) END,
             passages = CASE WHEN p.first <= p.last THEN {FURTHER} WHEN p.embedded THEN t.passages END {rest}"
    ));
    let update = update
        .bind(ids)
        .bind(revisions)
        .bind(embedded)
        .bind(Value::from(patches));
    bind_vectors(update, &entries)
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

    let mut columns = without(without(memory_row(first), CLOCKED), &["id"]);
    columns.extend(TERMS.map(|column| (column.into(), Value::Null)));
    let columns = Vec::from_iter(columns.keys().map(String::as_str)).join(", ") + ", pending";
    let stored_terms = TERMS
        .map(|column| format!("'{column}', t.{column}"))
        .join(", ");
    let rest = format!(
        ", indexed = t.indexed AND p.embedded,
            updated_at = CASE WHEN p.patch ? 'revision' THEN greatest(p.now, t.updated_at) ELSE t.updated_at END
         FROM p WHERE t.org_id = $1 AND t.id = ANY($2) AND t.id = p.memory
            AND (p.first <= p.last OR NOT p.embedded OR p.patch NOT IN ('{{}}', (SELECT jsonb_build_object({stored_terms}))))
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
        let columns = [REVISED, INDEXED].concat().join(", ");
        let insert = tx.sql(format!(
            "INSERT INTO memory_revisions (org_id, memory_id, valid_from, valid_until, {columns})
             SELECT $1, id, updated_at, greatest(now(), updated_at), {columns} FROM memories m
             WHERE m.org_id = $1 AND m.id = ANY($2)"
        ));
        insert.bind(ids).execute().await?;
    }
    Ok(())
}
