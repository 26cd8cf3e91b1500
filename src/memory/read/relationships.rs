//! Edges between memories.

use std::collections::HashMap;

use uuid::Uuid;

use super::hydrate::Allowed;
use crate::entity::hint::PER_ROW;
use crate::error::{Error, Result};
use crate::memory::row::READABLE;
use crate::memory::{Reader, RelationshipKind, ScreenedMemory};
use crate::request::{LoaderKey, Snapshot};

/// An edge, seen from one of its ends.
#[derive(Clone)]
pub struct Relationship {
    pub kind: RelationshipKind,
    /// Whether that end is the source.
    pub outgoing: bool,
    pub other: ScreenedMemory,
}

impl Reader {
    /// A memory's edges in both directions, newest first, where the caller may see the other end.
    pub async fn relationships(&self, memory: Uuid, first: usize) -> Result<Vec<Relationship>> {
        self.snapshot.load(Edges { memory, first }).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edges {
    memory: Uuid,
    first: usize,
}

impl LoaderKey for Edges {
    type Value = Vec<Relationship>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let mut limit = keys.iter().map(|key| key.first).max().unwrap_or_default();
        let (mut missing, mut found) = (keys.to_vec(), HashMap::new());
        while !missing.is_empty() {
            let memories = missing.iter().map(|key| key.memory).collect();
            let edges = read_edges(snapshot, memories, limit).await?;
            // A page that the guard has thinned is read again, further.
            missing.retain(|key| {
                let read = edges.get(&key.memory).map_or(&[][..], Vec::as_slice);
                let page: Vec<_> = read.iter().flatten().take(key.first).cloned().collect();
                let is_short = page.len() < key.first && read.len() == limit;
                found.insert(*key, page);
                is_short
            });
            limit *= 4;
        }
        Ok(found)
    }
}

/// Up to `limit` edges of each memory, with `None` where the guard withholds the other end.
async fn read_edges(
    snapshot: &Snapshot,
    mut memories: Vec<Uuid>,
    limit: usize,
) -> Result<HashMap<Uuid, Vec<Option<Relationship>>>> {
    memories.sort_unstable();
    memories.dedup();
    let select = format!(
        "SELECT own.id, e.kind, e.outgoing, e.other, e.cache_token FROM unnest($2) own (id), LATERAL (
             SELECT r.*, m.cache_token FROM (
                 SELECT kind, true AS outgoing, target_id AS other, created_at
                 FROM relationships WHERE org_id = $1 AND source_id = own.id
                 UNION ALL
                 SELECT kind, false, source_id, created_at
                 FROM relationships WHERE org_id = $1 AND target_id = own.id
             ) r, LATERAL (SELECT cache_token FROM memories m WHERE m.org_id = $1 AND m.id = r.other AND {READABLE} {PER_ROW}) m
             ORDER BY r.created_at DESC, r.other, r.kind, r.outgoing LIMIT $3
         ) e ORDER BY e.created_at DESC, e.other, e.kind, e.outgoing"
    );
    let rows: Vec<(Uuid, String, bool, Uuid, Uuid)> = snapshot
        .tx()
        .sql(select)
        .bind(memories)
        .bind(limit as i64)
        .values()
        .await?;
    let others: Vec<Allowed> = rows
        .iter()
        .map(|&(.., other, token)| Allowed(other, token))
        .collect();
    let mut edges: HashMap<Uuid, Vec<_>> = HashMap::new();
    for ((memory, kind, outgoing, ..), other) in
        rows.into_iter().zip(snapshot.load_all(&others).await?)
    {
        let kind = kind.parse().map_err(Error::internal)?;
        edges
            .entry(memory)
            .or_default()
            .push(other.map(|other| Relationship {
                kind,
                outgoing,
                other,
            }));
    }
    Ok(edges)
}
