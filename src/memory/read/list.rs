//! Pages of memories, newest first.

use chrono::{DateTime, Datelike, Utc};
use sea_orm::{DbErr, FromQueryResult, QueryResult};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::filter::Filter;
use crate::agents::{self, Agent};
use crate::error::{Code, Result};
use crate::memory::read::hydrate;
use crate::memory::row::{COLUMNS, Row};
use crate::memory::{Memory, Reader, ScreenedMemory};
use crate::page::{Counted, Numbered};
use crate::page::{Page, Pager, Window};
use crate::tenant::{Columns, Order, Position};

/// A memory's place in the order. The id settles ties, so a cursor visits each row once.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ListPosition(
    #[serde(with = "chrono::serde::ts_microseconds")] DateTime<Utc>,
    Uuid,
);

impl From<&Memory> for ListPosition {
    fn from(memory: &Memory) -> Self {
        Self(memory.created_at, memory.id)
    }
}

impl Position for ListPosition {
    fn values(&self) -> Vec<sea_orm::Value> {
        vec![self.0.into(), self.1.into()]
    }
}

type AgentColumns = (String, DateTime<Utc>, Vec<Uuid>, Option<i32>, bool);

struct Listed {
    row: Row,
    /// The page's agent, if it has only one.
    agent: Option<AgentColumns>,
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
        window: &Window<ListPosition>,
    ) -> Result<Page<ScreenedMemory>> {
        filter.check()?;
        let filter = &filter.as_stored(self.snapshot.tx()).await?;
        if window
            .after
            .iter()
            .chain(&window.before)
            .any(|ListPosition(time, _)| time.year() < 1)
        {
            return Err(Code::BadInput.error("after, before: not a cursor from this list"));
        }
        let mut pager = Pager::new(window);
        while let Some(unread) = pager.unread() {
            let rows = self.read_rows(agent, filter, unread).await?;
            let read: Vec<_> = rows
                .iter()
                .map(|row| ListPosition(row.created_at, row.id))
                .collect();
            let shown = hydrate::screen(&self.snapshot, rows).await?;
            pager.add(&read, shown.into_iter().flatten());
        }
        agents::reach(&self.snapshot, agent).await?;
        Ok(pager.page())
    }

    async fn read_rows(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        window: &Window<ListPosition>,
    ) -> Result<Vec<Row>> {
        let mut sql = self.snapshot.tx().sql("");
        let branches = filter.branches(&mut sql, &self.caller.tenant, agent);
        let (bounds, order) = sql.keyset(Order::Descending(&["created_at", "id"]), window);
        // One agent's page brings that agent along, which saves a round trip.
        let columns = format!(
            "{COLUMNS}, (SELECT (name, created_at, reads, retention_days, extract_facts) FROM agents WHERE org_id = $1 AND id = {}) AS agent",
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
            agent: Some((name, created_at, reads, retention_days, extract_facts)),
        }) = rows.first()
        {
            let agent = Agent {
                org_id: self.caller.tenant.org_id(),
                id: row.agent_id,
                name: name.clone(),
                created_at: *created_at,
                reads: reads.clone(),
                retention_days: *retention_days,
                extract_facts: *extract_facts,
            };
            agents::feed(&self.snapshot, agent).await;
        }
        Ok(rows.into_iter().map(|listed| listed.row).collect())
    }

    /// As [`Self::list`], by page number. A row that the guard withholds leaves its page short.
    pub async fn numbered(
        &self,
        filter: &Filter,
        page: Numbered,
    ) -> Result<Counted<ScreenedMemory>> {
        filter.check()?;
        let (mut sql, order) = (
            self.snapshot.tx().sql(""),
            "ORDER BY created_at DESC, id DESC",
        );
        let branches = filter.as_stored(self.snapshot.tx()).await?.branches(
            &mut sql,
            &self.caller.tenant,
            None,
        );
        let (end, skip, size) = (
            sql.param((page.skip + page.size) as i64),
            sql.param(page.skip as i64),
            sql.param(page.size as i64),
        );
        let selects = Vec::from_iter(
            branches
                .iter()
                .map(|branch| format!("(SELECT {COLUMNS} {branch} {order} LIMIT {end})")),
        );
        sql.push(&format!(
            "SELECT * FROM ({}) m {order} OFFSET {skip} LIMIT {size}",
            selects.join(" UNION ALL ")
        ));
        let rows: Vec<Row> = sql.all().await?;
        let total = match page.total(rows.len()) {
            Some(total) => total,
            None => self.count(None, filter).await? as u64,
        };
        let items = hydrate::screen(&self.snapshot, rows)
            .await?
            .into_iter()
            .flatten()
            .collect();
        Ok(Counted { items, total })
    }

    /// How many memories the list has in all.
    pub async fn count(&self, agent: Option<Uuid>, filter: &Filter) -> Result<i64> {
        let filter = &filter.as_stored(self.snapshot.tx()).await?;
        if let (Some(agent), true) = (agent, *filter == Filter::default()) {
            return self.memory_count(agent).await;
        }
        let mut sql = self.snapshot.tx().sql("SELECT ");
        let branches = filter.branches(&mut sql, &self.caller.tenant, agent);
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
