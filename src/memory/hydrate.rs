//! From ids that Postgres has allowed to memories that may be shown: Redis, Postgres, the guard.

use std::{collections::HashMap, sync::Arc};

use uuid::Uuid;

use super::{
    Memory, Reader, Shown, View,
    row::{COLUMNS, READABLE, Row},
};
use crate::{access::Caller, error::Result, pii::Policy};

/// The most bodies fetched at once, so that the budget is checked before memory runs out.
const CHUNK: usize = 256;

/// A memory's id and cache token, as this snapshot has just returned them.
pub(super) type Allowed = (Uuid, Uuid);

/// The guard, with its count of what it withholds.
pub(super) fn screen(caller: &Caller, policy: &Policy, memory: Option<Memory>) -> Option<Shown> {
    let shown = memory.and_then(|memory| policy.guard(memory)).map(Arc::new);
    if shown.is_none() {
        caller.services.metrics.pii_reconfirm.inc();
    }
    shown
}

impl View {
    /// The memories in the order given, with `None` for each that the guard withholds.
    pub(super) async fn hydrate(&self, allowed: &[Allowed]) -> Result<Vec<Option<Shown>>> {
        let known = &self.loaders().memories;
        let mut unknown: Vec<Allowed> = allowed
            .iter()
            .filter(|(id, _)| known.peek(*id).is_none())
            .copied()
            .collect();
        unknown.sort_unstable();
        unknown.dedup();
        for chunk in unknown.chunks(CHUNK) {
            let missed = self.take_from_redis(chunk).await?;
            self.take_from_postgres(missed).await?;
        }
        Ok(allowed
            .iter()
            .map(|(id, _)| known.peek(*id).flatten())
            .collect())
    }

    /// Returns the ids that Redis could not supply.
    async fn take_from_redis(&self, allowed: &[Allowed]) -> Result<Vec<Uuid>> {
        let (caller, settings) = (self.caller(), self.tx().settings().await?);
        let mut missed = Vec::new();
        for (&(id, _), body) in allowed
            .iter()
            .zip(caller.tenant.cache().bodies(allowed).await)
        {
            let cached = body.and_then(|body| serde_json::from_slice::<Memory>(&body).ok());
            // If the guard stops a cached body, the row itself has the last word.
            match cached
                .filter(|memory| memory.id == id)
                .and_then(|memory| settings.pii_policy.guard(memory))
            {
                Some(memory) => {
                    self.spend(memory.text.size())?;
                    self.loaders().memories.prime(id, Some(Arc::new(memory)));
                }
                None => missed.push(id),
            }
        }
        caller
            .services
            .metrics
            .cache_hits
            .inc_by((allowed.len() - missed.len()) as u64);
        caller
            .services
            .metrics
            .cache_misses
            .inc_by(missed.len() as u64);
        Ok(missed)
    }

    async fn take_from_postgres(&self, ids: Vec<Uuid>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let select = format!(
            "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = ANY($2) AND {READABLE}"
        );
        let rows: Vec<Row> = self.tx().sql(select).bind(ids).all().await?;
        let tokens: Vec<Uuid> = rows.iter().map(|row| row.cache_token).collect();
        let shown = self.adopt(rows).await?;
        let bodies = shown.iter().zip(tokens).filter_map(|(memory, token)| {
            let memory: &Memory = memory.as_ref()?;
            Some((memory.id, token, serde_json::to_string(memory).ok()?))
        });
        self.caller()
            .tenant
            .cache()
            .store_bodies(self.tx(), bodies.collect::<Vec<_>>())
            .await;
        Ok(())
    }

    /// Screens current rows that a query has already read whole, and hands them to the loader.
    pub(super) async fn adopt(&self, rows: Vec<Row>) -> Result<Vec<Option<Shown>>> {
        let ids: Vec<Uuid> = rows.iter().map(|row| row.id).collect();
        let shown = self.screen(rows).await?;
        for (id, memory) in ids.into_iter().zip(&shown) {
            self.loaders().memories.prime(id, memory.clone());
        }
        Ok(shown)
    }

    /// Screens rows, current or past, without remembering them.
    pub(super) async fn screen(&self, rows: Vec<Row>) -> Result<Vec<Option<Shown>>> {
        let settings = self.tx().settings().await?;
        let mut shown = Vec::with_capacity(rows.len());
        for memory in rows.into_iter().map(Row::into_memory) {
            self.spend(memory.as_ref().map_or(0, |memory| memory.text.size()))?;
            shown.push(screen(self.caller(), &settings.pii_policy, memory));
        }
        Ok(shown)
    }
}

impl Reader {
    /// An active or superseded memory. One that the caller may not see does not exist.
    pub async fn memory(&self, id: Uuid) -> Result<Option<Shown>> {
        self.load(|loaders| &loaders.memories, id, fetch).await
    }
}

async fn fetch(view: View, ids: Vec<Uuid>) -> Result<HashMap<Uuid, Option<Shown>>> {
    let select = format!(
        "SELECT m.id, m.cache_token FROM memories m WHERE m.org_id = $1 AND m.id = ANY($2) AND {READABLE}"
    );
    let allowed: Vec<Allowed> = view.tx().sql(select).bind(ids).values().await?;
    let shown = view.hydrate(&allowed).await?;
    Ok(allowed.into_iter().map(|(id, _)| id).zip(shown).collect())
}
