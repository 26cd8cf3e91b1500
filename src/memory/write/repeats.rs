//! Tells a new memory from a repeat of a stored one, and from a retry of an earlier request.

use super::fingerprints::Owner;
use crate::{memory::Memory, tenant::Fingerprinter};
use std::collections::HashMap;

use sea_orm::{ColumnTrait, QueryFilter};
use serde_json::json;
use uuid::Uuid;

use super::draft::Draft;
use crate::entity::idempotency_record;
use crate::error::{Code, Error, Result};
use crate::memory::row::{Row, stored_labels, with_ids};
use crate::memory::{Category, Label, Status};
use crate::tenant::{Tx, WriteTx};

/// What a write turns out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    New,
    /// It repeats this memory, which may be an earlier item of the same batch.
    Repeat(Uuid),
    /// Its idempotency key was used before, with this result.
    Replay {
        memory: Uuid,
        duplicate: bool,
    },
}

impl Outcome {
    pub(super) fn memory(self, draft: &Draft) -> Uuid {
        match self {
            Self::New => draft.id,
            Self::Repeat(memory) | Self::Replay { memory, .. } => memory,
        }
    }

    pub(super) fn is_duplicate(self) -> bool {
        matches!(
            self,
            Self::Repeat(_)
                | Self::Replay {
                    duplicate: true,
                    ..
                }
        )
    }
}

/// These make writers of the same text or key take turns until they commit. A fixed order rules out
/// deadlock, and the fingerprints are keyed, so one org cannot aim at another's locks.
pub(super) fn locks(drafts: &[Draft]) -> Vec<i64> {
    let fingerprints = drafts.iter().flat_map(|draft| {
        draft
            .fingerprints
            .content
            .into_iter()
            .chain(draft.idempotency.map(|(key, _)| key))
            .chain(draft.key_print)
    });
    let mut locks: Vec<i64> = fingerprints
        .map(|print| print.as_u64_pair().0 as i64)
        .collect();
    locks.sort_unstable();
    locks.dedup();
    locks
}

/// The outcome of each draft, if it were written now.
pub(super) async fn resolve(tx: &Tx, drafts: &[Draft]) -> Result<Vec<Outcome>> {
    let stored = stored_repeats(tx, drafts).await?;
    let mut keys = used_keys(tx, drafts).await?;
    let mut outcomes: Vec<Outcome> = Vec::with_capacity(drafts.len());
    for (at, draft) in drafts.iter().enumerate() {
        let earlier = || {
            drafts
                .iter()
                .zip(&outcomes)
                .find(|(other, outcome)| **outcome == Outcome::New && repeats(draft, other))
        };
        // Once the batch has given its key another value, only that one can be repeated.
        let holder = drafts.iter().zip(&outcomes).rfind(|(other, outcome)| {
            **outcome == Outcome::New
                && draft.key_print.is_some()
                && other.key_print == draft.key_print
        });
        let repeated = match holder {
            Some((holder, _)) => repeats(draft, holder).then_some(holder.id),
            None => stored
                .get(&draft.id)
                .copied()
                .or_else(|| earlier().map(|(other, _)| other.id)),
        };
        let mut outcome = repeated
            .filter(|_| !draft.is_turn())
            .map_or(Outcome::New, Outcome::Repeat);
        if let Some((key, request)) = draft.idempotency {
            match keys.get(&key) {
                Some(&(first_request, memory, duplicate))
                    if first_request == request || first_request.is_nil() =>
                {
                    outcome = Outcome::Replay { memory, duplicate }
                }
                Some(_) => return Err(conflict(draft).at(at)),
                None => drop(keys.insert(
                    key,
                    (request, outcome.memory(draft), outcome.is_duplicate()),
                )),
            }
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn conflict(draft: &Draft) -> Error {
    Code::Conflict.error(match draft.input.message_id {
        Some(_) => "id: this session already has a different message with this id",
        None => "idempotencyKey: already used for a different write",
    })
}

/// Whether every field that `draft` gives is as `other` would store it. Expiry must match even when
/// it is left out, or a lasting write would vanish with the passing memory that it repeated.
fn repeats(draft: &Draft, other: &Draft) -> bool {
    let same = |given: Option<i64>, stored: Option<i64>| {
        given.is_none_or(|given| given == stored.unwrap_or(0))
    };
    let default_labels = [Label::certain(Category::default())];
    draft.fingerprints.content == other.fingerprints.content
        && same(draft.fingerprints.tags, other.fingerprints.tags)
        && same(draft.fingerprints.metadata, other.fingerprints.metadata)
        && same(draft.fingerprints.vector, other.fingerprints.vector)
        && draft.input.fields.labels.as_deref().is_none_or(|labels| {
            labels
                == other
                    .input
                    .fields
                    .labels
                    .as_deref()
                    .unwrap_or(&default_labels)
        })
        && draft
            .input
            .observed_at
            .is_none_or(|time| time == other.observed_at)
        && draft.input.expires_at == other.input.expires_at
}

/// The same rule as [`repeats`], against the table. A repeat of a quarantined write is not stored twice either.
async fn stored_repeats(tx: &Tx, drafts: &[Draft]) -> Result<HashMap<Uuid, Uuid>> {
    let wanted: Vec<_> = drafts
        .iter()
        .map(|draft| {
            let (fingerprints, input) = (&draft.fingerprints, &draft.input);
            let (category, labels) = input.fields.labels.as_deref().map(stored_labels).unzip();
            json!({
                "id": draft.id, "agent": draft.agent_id, "content": fingerprints.content, "tags": fingerprints.tags, "metadata": fingerprints.metadata,
                "vector": fingerprints.vector, "category": category, "labels": labels,
                "observed_at": input.observed_at, "expires_at": input.expires_at,
            })
        })
        .collect();
    let found = tx.sql(
        "SELECT w.id, m.id FROM jsonb_to_recordset($2) w (id uuid, agent uuid, content uuid, tags bigint, metadata bigint,
             vector bigint, category text, labels jsonb, observed_at timestamptz, expires_at timestamptz),
         LATERAL (
             SELECT m.id FROM memories m
             WHERE m.org_id = $1 AND m.content_print = w.content AND m.agent_id = w.agent AND m.status <> 'superseded'
               -- Ranges, so that the index also serves a text that was stored many times.
               AND m.observed_at BETWEEN coalesce(w.observed_at, '-infinity') AND coalesce(w.observed_at, 'infinity')
               AND m.metadata_print BETWEEN coalesce(w.metadata, -9223372036854775807 - 1) AND coalesce(w.metadata, 9223372036854775807)
               AND m.tags_print = coalesce(w.tags, m.tags_print) AND m.vector_print = coalesce(w.vector, m.vector_print)
               AND (w.category IS NULL OR (m.category, m.labels) = (w.category, w.labels))
               AND CASE WHEN m.retained_from IS NULL THEN m.expires_at ELSE m.own_expiry END IS NOT DISTINCT FROM w.expires_at
               AND (m.retained_from IS NULL OR m.expires_at > now())
             ORDER BY m.observed_at DESC, m.created_at DESC LIMIT 1) m",
    );
    let mut found: Vec<(Uuid, Uuid)> = found.bind(json!(wanted)).values().await?;
    if !found.is_empty() {
        let valid =
            treated_as_stored(tx, found.iter().map(|(_, stored)| *stored).collect()).await?;
        found.retain(|(_, stored)| valid.contains(stored));
    }
    Ok(found.into_iter().collect())
}

/// Those of the memories that today's policy treats as they are stored. Counting a write as a
/// repeat of any other would lose it behind a row that the caller cannot see.
async fn treated_as_stored(tx: &Tx, ids: Vec<Uuid>) -> Result<Vec<Uuid>> {
    let rows = Row::all(tx, with_ids(tx, ids)).await?;
    let policy = &tx.settings().await?.pii_policy;
    let stands = |memory: &Memory| match memory.status {
        Status::Quarantined => {
            memory.verdict.found.is_empty()
                && policy.may_quarantine(&memory.text, memory.actor_id.is_some())
        }
        _ => policy.passes(memory),
    };
    let memories = rows.into_iter().filter_map(Row::into_memory);
    Ok(memories.filter(stands).map(|memory| memory.id).collect())
}

/// For each key that has a record: the request's fingerprint, the memory and the duplicate flag.
async fn used_keys(tx: &Tx, drafts: &[Draft]) -> Result<HashMap<Uuid, (Uuid, Uuid, bool)>> {
    let keys: Vec<Uuid> = drafts
        .iter()
        .filter_map(|draft| draft.idempotency)
        .map(|(key, _)| key)
        .collect();
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let used = idempotency_record::Column::KeyPrint.eq_any(keys);
    let records = tx
        .find(idempotency_record::Entity)
        .filter(used)
        .all(tx)
        .await?;
    Ok(records
        .into_iter()
        .map(|it| (it.key_print, (it.request_print, it.memory_id, it.duplicate)))
        .collect())
}

/// Remembers the result of each idempotency key that was used for the first time.
pub(super) async fn record(tx: &WriteTx, drafts: &[Draft], outcomes: &[Outcome]) -> Result<()> {
    let first_uses = drafts
        .iter()
        .zip(outcomes)
        .filter(|(_, outcome)| !matches!(outcome, Outcome::Replay { .. }));
    let records: Vec<_> = first_uses
        .filter_map(|(draft, outcome)| {
            let (key, request) = draft.idempotency?;
            Some(json!({"key": key, "request": request, "memory": outcome.memory(draft), "duplicate": outcome.is_duplicate()}))
        })
        .collect();
    if !records.is_empty() {
        tx.sql(
            "INSERT INTO idempotency_records (org_id, key_print, request_print, memory_id, duplicate)
             SELECT $1, r.* FROM jsonb_to_recordset($2) r (key uuid, request uuid, memory uuid, duplicate boolean)",
        )
        .bind(json!(records))
        .execute()
        .await?;
    }
    Ok(())
}

/// Records the ids of restored messages. What was first sent is not known, so any text counts as the same.
pub(crate) async fn record_restored(
    tx: &WriteTx,
    fingerprinter: &Fingerprinter,
    memories: &[Memory],
) -> Result<()> {
    let of = |memory: &Memory| {
        Some((
            Owner::of(memory).message(fingerprinter, memory.message_id.as_ref()?),
            memory.id,
        ))
    };
    let (keys, ids): (Vec<Uuid>, Vec<Uuid>) = memories.iter().filter_map(of).unzip();
    if !keys.is_empty() {
        let insert = "INSERT INTO idempotency_records (org_id, key_print, memory_id, request_print, duplicate)
            SELECT $1, r.*, $4, false FROM unnest($2, $3) r ON CONFLICT DO NOTHING";
        tx.sql(insert)
            .bind(keys)
            .bind(ids)
            .bind(Uuid::nil())
            .execute()
            .await?;
    }
    Ok(())
}
