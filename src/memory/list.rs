//! Pages of memories, newest first.

use chrono::{DateTime, Datelike, Utc};
use sea_orm::{DbErr, FromQueryResult, QueryResult};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Memory, Reader, Shown,
    agents::Agent,
    filter::Filter,
    row::{COLUMNS, Row},
};
use crate::{
    error::{Code, Result},
    page::{MAX_ITEMS, Page, Window},
    tenant::Columns,
};

/// A memory's place in the order. The id settles ties, so a cursor visits each row once.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place(
    #[serde(with = "chrono::serde::ts_microseconds")] DateTime<Utc>,
    Uuid,
);

impl From<&Memory> for Place {
    fn from(memory: &Memory) -> Self {
        Self(memory.created_at, memory.id)
    }
}

struct Listed {
    row: Row,
    /// The name of the page's agent, if it has only one, and when that was made.
    agent: Option<(String, DateTime<Utc>)>,
}

impl FromQueryResult for Listed {
    fn from_query_result(row: &QueryResult, _: &str) -> Result<Self, DbErr> {
        let mut columns = Columns::of(row)?;
        Ok(Self {
            row: Row::take(&mut columns)?,
            agent: columns.take()?,
        })
    }
}

impl Reader {
    /// One page. Rows that the guard withholds are passed over, so it is full if enough remain.
    pub async fn list(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        window: &Window<Place>,
    ) -> Result<Page<Shown>> {
        filter.check()?;
        if window
            .after
            .iter()
            .chain(&window.before)
            .any(|Place(time, _)| time.year() < 1)
        {
            return Err(Code::BadInput.error("after, before: not a cursor from this list"));
        }
        let (mut rest, mut limit, mut found) = (window.clone(), window.limit(), Vec::new());
        loop {
            let rows = self.read_rows(agent, filter, &rest, limit).await?;
            let is_last = rows.len() < limit;
            let reached = rows.last().map(|row| Place(row.created_at, row.id));
            let shown = if filter.as_of.is_some() {
                self.screen(rows).await?
            } else {
                self.adopt(rows).await?
            };
            found.extend(shown.into_iter().flatten());
            if is_last || found.len() >= window.limit() {
                if let Some(agent) = agent {
                    self.reach_agent(agent).await?;
                }
                return Ok(window.page(found));
            }
            if let Some(place) = reached {
                rest.pass(place);
            }
            limit = (limit * 2).min(4 * MAX_ITEMS);
        }
    }

    async fn read_rows(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        window: &Window<Place>,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let mut sql = self.tx().sql("");
        let branches = filter.branches(&mut sql, &self.caller().tenant, agent);
        let mut bounds = String::new();
        for (operator, place) in [("<", window.after), (">", window.before)] {
            if let Some(Place(time, id)) = place {
                bounds += &format!(
                    " AND (m.created_at, m.id) {operator} ({}, {})",
                    sql.param(time),
                    sql.param(id)
                );
            }
        }
        let direction = if window.backwards { "ASC" } else { "DESC" };
        let order = format!(
            "ORDER BY created_at {direction}, id {direction} LIMIT {}",
            sql.param(limit as i64)
        );
        // One agent's page brings that agent along, which saves a round trip.
        let columns = format!(
            "{COLUMNS}, (SELECT (name, created_at) FROM agents WHERE org_id = $1 AND id = {}) AS agent",
            sql.param(agent)
        );
        let selects: Vec<_> = branches
            .iter()
            .map(|branch| format!("(SELECT {columns} {branch}{bounds} {order})"))
            .collect();
        sql.push(&selects.join(" UNION ALL "));
        if selects.len() > 1 {
            sql.push(&order);
        }
        let rows: Vec<Listed> = sql.all().await?;
        if let Some(Listed {
            row,
            agent: Some((name, created_at)),
        }) = rows.first()
        {
            let agent = Agent {
                org_id: self.caller().tenant.org_id(),
                id: row.agent_id,
                name: name.clone(),
                created_at: *created_at,
            };
            self.loaders().agents.prime(agent.id, Some(agent.into()));
        }
        Ok(rows.into_iter().map(|listed| listed.row).collect())
    }

    /// How many memories the list has in all.
    pub async fn count(&self, agent: Option<Uuid>, filter: &Filter) -> Result<i64> {
        if let (Some(agent), true) = (agent, *filter == Filter::default()) {
            return self.memory_count(agent).await;
        }
        let mut sql = self.tx().sql("SELECT ");
        let branches = filter.branches(&mut sql, &self.caller().tenant, agent);
        sql.push(
            &branches
                .iter()
                .map(|branch| format!("(SELECT count(*) {branch})"))
                .collect::<Vec<_>>()
                .join(" + "),
        );
        Ok(sql.value().await?.unwrap_or_default())
    }
}
