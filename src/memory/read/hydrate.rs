//! From ids that Postgres has allowed to memories that may be shown: Redis, Postgres, the guard.

use std::collections::HashMap;
use std::sync::Arc;

use sea_orm::{QueryFilter, QuerySelect};
use uuid::Uuid;

use crate::entity::memory::Column;
use crate::error::Result;
use crate::memory::row::{Row, readable, with_ids};
use crate::memory::{Memory, Reader, ScreenedMemory};
use crate::pii::Policy;
use crate::request::{Caller, LoaderKey, Snapshot};

/// The most bodies fetched at once, so that the budget is checked before memory runs out.
const CHUNK: usize = 256;

/// A memory's id and cache token, as this snapshot has just returned them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Allowed(pub Uuid, pub Uuid);

type Bodies = HashMap<Allowed, Option<ScreenedMemory>>;

/// Hands out a ranking in batches, until a page is full of what the guard lets through.
pub(crate) struct Filling<'r, T> {
    rest: &'r [T],
    seen: usize,
}

impl<'r, T> Filling<'r, T> {
    pub fn new(ranking: &'r [T]) -> Self {
        Self {
            rest: ranking,
            seen: 0,
        }
    }

    /// As many as are lacking, and more once many have been passed over.
    pub fn next(&mut self, lacking: usize) -> Option<&'r [T]> {
        let next = self
            .rest
            .split_off(..lacking.max(self.seen / 2).min(self.rest.len()))?;
        self.seen += next.len();
        (lacking > 0 && !next.is_empty()).then_some(next)
    }
}

/// The guard, with its count of what it withholds.
pub(crate) fn guard(
    caller: &Caller,
    policy: &Policy,
    memory: Option<Memory>,
) -> Option<ScreenedMemory> {
    let shown = memory.and_then(|memory| policy.guard(memory)).map(Arc::new);
    if shown.is_none() {
        caller.services.metrics.pii_reconfirm.inc();
    }
    shown
}

/// Takes rows, current or past, through the guard.
pub(crate) async fn screen(
    snapshot: &Snapshot,
    rows: Vec<Row>,
) -> Result<Vec<Option<ScreenedMemory>>> {
    let settings = snapshot.tx().settings().await?;
    let mut shown = Vec::with_capacity(rows.len());
    for memory in rows.into_iter().map(Row::into_memory) {
        snapshot.spend(memory.as_ref().map_or(0, |memory| memory.text.size()))?;
        shown.push(guard(snapshot.caller(), &settings.pii_policy, memory));
    }
    Ok(shown)
}

/// The value is `None` if the guard withholds the memory.
impl LoaderKey for Allowed {
    type Value = Option<ScreenedMemory>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<Bodies> {
        let mut found = Bodies::with_capacity(keys.len());
        for chunk in keys.chunks(CHUNK) {
            let missed = take_from_redis(snapshot, chunk, &mut found).await?;
            if !missed.is_empty() {
                take_from_postgres(snapshot, missed, &mut found).await?;
            }
        }
        Ok(found)
    }
}

/// Returns the ids that Redis could not supply.
async fn take_from_redis(
    snapshot: &Snapshot,
    allowed: &[Allowed],
    found: &mut Bodies,
) -> Result<Vec<Uuid>> {
    let (caller, settings) = (snapshot.caller(), snapshot.tx().settings().await?);
    let wanted: Vec<_> = allowed.iter().map(|key| (key.0, key.1)).collect();
    let mut missed = Vec::new();
    for (key, body) in allowed
        .iter()
        .zip(caller.tenant.cache().bodies(&wanted).await)
    {
        let cached = body.and_then(|body| serde_json::from_slice::<Memory>(&body).ok());
        let cached = cached.filter(|memory| memory.id == key.0);
        // If the guard stops a cached body, the row itself has the last word.
        match cached.and_then(|memory| settings.pii_policy.guard(memory)) {
            Some(memory) => {
                snapshot.spend(memory.text.size())?;
                found.insert(*key, Some(Arc::new(memory)));
            }
            None => missed.push(key.0),
        }
    }
    let metrics = &caller.services.metrics;
    metrics
        .cache_hits
        .inc_by((allowed.len() - missed.len()) as u64);
    metrics.cache_misses.inc_by(missed.len() as u64);
    Ok(missed)
}

async fn take_from_postgres(snapshot: &Snapshot, ids: Vec<Uuid>, found: &mut Bodies) -> Result<()> {
    let tx = snapshot.tx();
    let rows = Row::all(tx, with_ids(tx, ids).filter(readable())).await?;
    let keys: Vec<_> = rows
        .iter()
        .map(|row| Allowed(row.id, row.cache_token))
        .collect();
    let mut bodies = Vec::new();
    for (key, shown) in keys.into_iter().zip(screen(snapshot, rows).await?) {
        let body = shown
            .as_ref()
            .and_then(|shown| serde_json::to_vec::<Memory>(shown).ok());
        bodies.extend(body.map(|body| (key.0, key.1, body)));
        found.insert(key, shown);
    }
    tx.tenant().cache().store_bodies(bodies).await;
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct MemoryId(pub Uuid);

impl LoaderKey for MemoryId {
    type Value = Option<ScreenedMemory>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let (tx, ids) = (snapshot.tx(), Vec::from_iter(keys.iter().map(|key| key.0)));
        let select = with_ids(tx, ids).filter(readable()).select_only();
        let select = select
            .columns([Column::Id, Column::CacheToken])
            .into_tuple();
        let allowed = Vec::from_iter(
            select
                .all(tx)
                .await?
                .into_iter()
                .map(|(id, token)| Allowed(id, token)),
        );
        let shown = Allowed::fetch(snapshot, &allowed).await?.into_iter();
        Ok(shown.map(|(key, memory)| (Self(key.0), memory)).collect())
    }
}

impl Reader {
    /// An active or superseded memory. One that the caller may not see does not exist.
    pub async fn memory(&self, id: Uuid) -> Result<Option<ScreenedMemory>> {
        self.snapshot.load(MemoryId(id)).await
    }
}
