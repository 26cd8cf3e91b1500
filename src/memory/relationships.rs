//! Edges between memories.

use std::collections::HashMap;

use uuid::Uuid;

use super::{
    Reader, Shown, View, Writer,
    hydrate::Allowed,
    row::READABLE,
    write::{self, Locked},
};
use crate::{
    error::{Code, Error, Result},
    tenant::WriteTx,
};

/// How a source memory stands to a target.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    async_graphql::Enum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[graphql(name = "RelationshipKind")]
pub enum Kind {
    /// The source replaces the target.
    Supersedes,
    /// The two cannot both be true.
    Contradicts,
    /// The source is a narrower case of the target.
    Specializes,
    /// The source is a wider case of the target.
    Generalizes,
    /// The source was merged from the target, among others.
    MergedFrom,
    /// The source was worked out from the target.
    DerivedFrom,
}

/// An edge, seen from one of its ends.
#[derive(Clone)]
pub struct Relationship {
    pub kind: Kind,
    /// Whether that end is the source.
    pub outgoing: bool,
    pub other: Shown,
}

impl Reader {
    /// A memory's edges in both directions, newest first, where the caller may see the other end.
    pub async fn relationships(&self, memory: Uuid, first: usize) -> Result<Vec<Relationship>> {
        self.load(|loaders| &loaders.relationships, (memory, first), fetch)
            .await
    }
}

type Wanted = (Uuid, usize);

async fn fetch(view: View, wanted: Vec<Wanted>) -> Result<HashMap<Wanted, Vec<Relationship>>> {
    let mut limit = wanted
        .iter()
        .map(|(_, first)| *first)
        .max()
        .unwrap_or_default();
    let mut missing = wanted;
    let mut found = HashMap::new();
    while !missing.is_empty() {
        let edges = read_edges(
            &view,
            missing.iter().map(|(memory, _)| *memory).collect(),
            limit,
        )
        .await?;
        // A page that the guard has thinned is read again, further.
        missing.retain(|&(memory, first)| {
            let read = edges.get(&memory).map_or(&[][..], Vec::as_slice);
            let page: Vec<_> = read.iter().flatten().take(first).cloned().collect();
            let is_short = page.len() < first && read.len() == limit;
            found.insert((memory, first), page);
            is_short
        });
        limit *= 4;
    }
    Ok(found)
}

/// Up to `limit` edges of each memory, with `None` where the guard withholds the other end.
async fn read_edges(
    view: &View,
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
             ) r, LATERAL (SELECT cache_token FROM memories m WHERE m.org_id = $1 AND m.id = r.other AND {READABLE} OFFSET 0) m
             ORDER BY r.created_at DESC, r.other, r.kind, r.outgoing LIMIT $3
         ) e ORDER BY e.created_at DESC, e.other, e.kind, e.outgoing"
    );
    let rows: Vec<(Uuid, String, bool, Uuid, Uuid)> = view
        .tx()
        .sql(select)
        .bind(memories)
        .bind(limit as i64)
        .values()
        .await?;
    let others: Vec<Allowed> = rows
        .iter()
        .map(|&(.., other, token)| (other, token))
        .collect();
    let mut edges: HashMap<Uuid, Vec<_>> = HashMap::new();
    for ((memory, kind, outgoing, ..), other) in rows.into_iter().zip(view.hydrate(&others).await?)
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

impl Writer {
    /// Adds an edge, unless it is there already, and returns its source and target.
    pub async fn relate(&self, source: Uuid, target: Uuid, kind: Kind) -> Result<(Shown, Shown)> {
        if source == target {
            return Err(Code::BadInput.error("targetId: a memory cannot be related to itself"));
        }
        let tx = self.tenant.write();
        let source = write::find(self, &tx, "sourceId", source, Locked::No).await?;
        let target = write::find(self, &tx, "targetId", target, Locked::No).await?;
        if self.tenant.actor_id().is_some()
            && source.actor_id.is_none()
            && target.actor_id.is_none()
        {
            return Err(Code::Forbidden
                .error("a caller bound to an actor cannot relate two shared memories"));
        }
        insert(&tx, source.id, target.id, kind).await?;
        let detail = serde_json::json!({"kind": <&str>::from(kind)});
        crate::audit::Entry::about("memory.relate", [&**source, &**target])
            .detail(detail)
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok((source, target))
    }
}

pub(super) async fn insert(tx: &WriteTx, source: Uuid, target: Uuid, kind: Kind) -> Result<()> {
    tx.sql("INSERT INTO relationships (org_id, source_id, target_id, kind) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
        .bind(source)
        .bind(target)
        .bind(<&str>::from(kind))
        .execute()
        .await?;
    Ok(())
}
