//! Lists escalations. One shows only while both of its ends can be shown.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use uuid::Uuid;

use super::{Conflict, MAX_PER_MEMORY};
use crate::{
    access::{Permit, can},
    error::Result,
    memory::{Reader, Shown, View, row::READABLE},
    page::{Page, Window},
};

#[derive(FromQueryResult)]
pub(super) struct Row {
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

impl Row {
    pub(super) fn between(&self, incoming: Shown, existing: Shown) -> Conflict {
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

/// Selects a [`Row`] for each escalation `e` whose ends are readable. Conditions may follow.
pub(super) fn select() -> String {
    let end = |id: &str| {
        format!(
            "LATERAL (SELECT cache_token FROM memories m WHERE m.org_id = $1 AND m.id = e.{id} AND {READABLE}
                 AND (m.status = 'active' OR e.resolution IS NOT NULL) OFFSET 0)"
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
async fn show(view: &View, rows: &[Row]) -> Result<Vec<Conflict>> {
    let ends = |row: &Row| {
        [
            (row.incoming_id, row.incoming_token),
            (row.existing_id, row.existing_token),
        ]
    };
    let allowed: Vec<_> = rows.iter().flat_map(ends).collect();
    let shown = view.hydrate(&allowed).await?;
    Ok(rows
        .iter()
        .zip(shown.chunks(2))
        .filter_map(|(row, ends)| Some(row.between(ends[0].clone()?, ends[1].clone()?)))
        .collect())
}

impl Permit<can::Review, View> {
    /// The open escalations, or else the resolved ones, newest first.
    pub async fn conflicts(
        &self,
        agent: Option<Uuid>,
        resolved: bool,
        window: &Window<Uuid>,
    ) -> Result<Page<Conflict>> {
        if let Some(agent) = agent {
            self.reach_agent(agent).await?;
        }
        let select = format!(
            "{} AND e.resolution IS {} AND ($2::uuid IS NULL OR e.agent_id = $2) AND e.id < $3 AND e.id > $4
             ORDER BY e.id {} LIMIT $5",
            select(),
            if resolved { "NOT NULL" } else { "NULL" },
            if window.backwards { "ASC" } else { "DESC" }
        );
        let (mut rest, mut found) = (window.clone(), Vec::new());
        // A page that the guard has thinned is read further.
        loop {
            let below = rest.after.unwrap_or(Uuid::max());
            let above = rest.before.unwrap_or(Uuid::nil());
            let sql = self.tx().sql(&select).bind(agent).bind(below).bind(above);
            let rows: Vec<Row> = sql.bind(window.limit() as i64).all().await?;
            found.extend(show(self, &rows).await?);
            match rows.get(window.limit() - 1) {
                Some(last) if found.len() < window.limit() => rest.pass(last.id),
                _ => return Ok(window.page(found)),
            }
        }
    }
}

impl Reader {
    /// The newest open escalations of which a memory is either end.
    pub async fn conflicts_of(&self, memory: Uuid) -> Result<Vec<Conflict>> {
        self.load(|loaders| &loaders.conflicts, memory, fetch).await
    }
}

async fn fetch(view: View, memories: Vec<Uuid>) -> Result<HashMap<Uuid, Vec<Conflict>>> {
    // Twice what is shown, so that a few withheld ends do not shorten a list.
    let newest_at = |end: &str| {
        format!(
            "(SELECT * FROM ({} AND e.{end} = own.id AND e.resolved_at IS NULL OFFSET 0) e ORDER BY id DESC LIMIT {})",
            select(),
            2 * MAX_PER_MEMORY
        )
    };
    let select = format!(
        "SELECT DISTINCT e.* FROM unnest($2) own (id), LATERAL ({} UNION ALL {}) e ORDER BY e.id DESC",
        newest_at("incoming_id"),
        newest_at("existing_id")
    );
    let rows = view.tx().sql(select).bind(memories.clone()).all().await?;
    let mut found: HashMap<_, _> = memories.into_iter().map(|id| (id, Vec::new())).collect();
    for conflict in show(&view, &rows).await? {
        for end in [conflict.incoming.id, conflict.existing.id] {
            if let Some(list) = found
                .get_mut(&end)
                .filter(|list| list.len() < MAX_PER_MEMORY)
            {
                list.push(conflict.clone());
            }
        }
    }
    Ok(found)
}
