//! Where a series begins and ends.

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use uuid::Uuid;

use super::{Interval, buckets};
use crate::memory::read::order::TimeField;
use crate::{
    error::{Code, Result},
    memory::read::filter::Filter,
    tenant::Tx,
};

const MAX_BUCKETS: usize = 2000;

type Time = DateTime<Utc>;

/// A series to count. A bound that is not given is that of the filter, or else of the memories.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Series {
    pub interval: Interval,
    pub zone: Tz,
    pub field: TimeField,
    pub from: Option<Time>,
    pub to: Option<Time>,
}

/// A series' buckets.
pub(super) struct Buckets {
    pub starts: Vec<Time>,
    /// The same, but beginning and ending where the series does.
    pub edges: Vec<Time>,
}

impl Series {
    pub(super) async fn buckets(
        &self,
        tx: &Tx,
        agent: Option<Uuid>,
        filter: &Filter,
    ) -> Result<Buckets> {
        let (first, last) = match self.from.zip(self.to) {
            Some(_) => (None, None),
            None => self.span(tx, agent, filter).await?,
        };
        let to = self
            .to
            .or(last.map(|last| last + TimeDelta::microseconds(1)));
        let Some((from, to)) = self.from.or(first).zip(to).filter(|(from, to)| from < to) else {
            return Ok(Buckets {
                starts: Vec::new(),
                edges: Vec::new(),
            });
        };
        let starts = Vec::from_iter(
            buckets::starts(self.interval, self.zone, from)
                .take_while(|start| *start < to)
                .take(MAX_BUCKETS + 1),
        );
        if starts.len() > MAX_BUCKETS {
            return Err(Code::LimitExceeded.error(format!(
                "series: more than {MAX_BUCKETS} buckets; give from and to, or a longer interval"
            )));
        }
        Ok(Buckets {
            edges: starts
                .iter()
                .map(|start| from.max(*start))
                .chain([to])
                .collect(),
            starts,
        })
    }

    /// The times of the first and the last memory.
    async fn span(
        &self,
        tx: &Tx,
        agent: Option<Uuid>,
        filter: &Filter,
    ) -> Result<(Option<Time>, Option<Time>)> {
        let ((column, index), mut sql) = (self.field.column(), tx.sql(""));
        let times = if *filter == Filter::default() && tx.tenant().actor().is_none() {
            let (clause, agent) = (
                filter.clause(&mut sql, None),
                sql.param(filter.only_agent(tx.tenant(), agent)),
            );
            let end = |direction| {
                format!(
                    "(SELECT m.{column} {clause} AND m.agent_id = a.id AND {index} ORDER BY m.{column} {direction} LIMIT 1)"
                )
            };
            format!(
                "SELECT m.* FROM agents a, LATERAL ({} UNION ALL {}) m WHERE a.org_id = $1 AND (a.id = {agent}) IS NOT FALSE",
                end("ASC"),
                end("DESC")
            )
        } else {
            Vec::from_iter(
                filter
                    .branches(&mut sql, tx.tenant(), agent)
                    .iter()
                    .map(|branch| format!("SELECT m.{column} {branch}")),
            )
            .join(" UNION ALL ")
        };
        sql.push(&format!(
            "SELECT min({column}), max({column}) FROM ({times}) times"
        ));
        Ok(sql.value().await?.unwrap_or_default())
    }
}
