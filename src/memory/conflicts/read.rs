//! Lists escalations. One shows only while both of its ends can be shown.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use uuid::Uuid;

use super::{Conflict, MAX_PER_MEMORY};
use crate::agents;
use crate::entity::hint::{OPEN_WITHOUT_INDEX, PER_ROW};
use crate::error::Result;
use crate::memory::read::hydrate::Allowed;
use crate::memory::row::READABLE;
use crate::memory::{Reader, Reviewer, ScreenedMemory};
use crate::page::{Page, Pager, Window};
use crate::request::{LoaderKey, Snapshot};
use crate::tenant::Order;

#[derive(FromQueryResult)]
pub(super) struct ConflictRow {
    pub id: Uuid,
    pub incoming_id: Uuid,
    pub existing_id: Uuid,
    incoming_token: Uuid,
    existing_token: Uuid,
    similarity: f64,
    created_at: DateTime<Utc>,
    pub resolution: Option<String>,
    resolved_at: Option<DateTime<Utc>>,
}

impl ConflictRow {
    pub(super) fn between(&self, incoming: ScreenedMemory, existing: ScreenedMemory) -> Conflict {
        Conflict {
            id: self.id,
            incoming,
            existing,
            similarity: self.similarity,
            created_at: self.created_at,
            resolution: self.resolution.as_ref().and_then(|name| name.parse().ok()),
            resolved_at: self.resolved_at,
        }
    }
}

/// Selects a [`ConflictRow`] for each escalation `e` whose ends are readable. Conditions may follow.
pub(super) fn select() -> String {
    let end = |id: &str| {
        format!(
            "LATERAL (SELECT cache_token FROM memories m WHERE m.org_id = $1 AND m.id = e.{id} AND {READABLE}
                 AND (m.status = 'active' OR e.resolution IS NOT NULL) {PER_ROW})"
        )
    };
    format!(
        "SELECT e.*, a.cache_token AS incoming_token, b.cache_token AS existing_token
         FROM escalations e, {} a, {} b WHERE e.org_id = $1",
        end("incoming_id"),
        end("existing_id")
    )
}

/// Leaves out the rows of which the guard withholds an end.
async fn show(snapshot: &Snapshot, rows: &[ConflictRow]) -> Result<Vec<Conflict>> {
    let ends = |row: &ConflictRow| {
        [
            Allowed(row.incoming_id, row.incoming_token),
            Allowed(row.existing_id, row.existing_token),
        ]
    };
    let allowed: Vec<_> = rows.iter().flat_map(ends).collect();
    let shown = snapshot.load_all(&allowed).await?;
    Ok(rows
        .iter()
        .zip(shown.chunks(2))
        .filter_map(|(row, ends)| Some(row.between(ends[0].clone()?, ends[1].clone()?)))
        .collect())
}

impl Reviewer {
    /// The open escalations, or else the resolved ones, newest first.
    pub async fn conflicts(
        &self,
        agent: Option<Uuid>,
        resolved: bool,
        window: &Window<Uuid>,
    ) -> Result<Page<Conflict>> {
        agents::reach(&self.snapshot, agent).await?;
        let state = if resolved { "NOT NULL" } else { "NULL" };
        let select = format!(
            "{} AND e.resolution IS {state} AND ($2::uuid IS NULL OR e.agent_id = $2)",
            select()
        );
        let mut pager = Pager::new(window);
        while let Some(unread) = pager.unread() {
            let sql = self.snapshot.tx().sql(&select).bind(agent);
            let rows: Vec<ConflictRow> = sql.own_window(Order::NEWEST_FIRST, unread).await?;
            let read: Vec<_> = rows.iter().map(|row| row.id).collect();
            pager.add(&read, show(&self.snapshot, &rows).await?);
        }
        Ok(pager.page())
    }
}

impl Reader {
    /// The newest open escalations of which a memory is either end.
    pub async fn conflicts_of(&self, memory: Uuid) -> Result<Vec<Conflict>> {
        self.snapshot.load(ConflictsOf(memory)).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ConflictsOf(Uuid);

impl LoaderKey for ConflictsOf {
    type Value = Vec<Conflict>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        // Twice what is shown, so that a few withheld ends do not shorten a list.
        let newest_at = |end: &str| {
            format!(
                "(SELECT * FROM ({} AND e.{end} = own.id AND {OPEN_WITHOUT_INDEX} {PER_ROW}) e ORDER BY id DESC LIMIT {})",
                select(),
                2 * MAX_PER_MEMORY
            )
        };
        let select = format!(
            "SELECT DISTINCT e.* FROM unnest($2) own (id), LATERAL ({} UNION ALL {}) e ORDER BY e.id DESC",
            newest_at("incoming_id"),
            newest_at("existing_id")
        );
        let memories = Vec::from_iter(keys.iter().map(|key| key.0));
        let rows = snapshot.tx().sql(select).bind(memories).all().await?;
        let mut found: HashMap<_, _> = keys.iter().map(|key| (*key, Vec::new())).collect();
        for conflict in show(snapshot, &rows).await? {
            for end in [conflict.incoming.id, conflict.existing.id] {
                if let Some(list) = found
                    .get_mut(&Self(end))
                    .filter(|list| list.len() < MAX_PER_MEMORY)
                {
                    list.push(conflict.clone());
                }
            }
        }
        Ok(found)
    }
}
