//! Counts of memories, for dashboards. They come through the same filter and policies as lists.

mod buckets;

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::filter::Filter;
use crate::agents;
use crate::calendar;
use crate::error::{Code, Result};
use crate::memory::{Category, Reader, Status};
use crate::pii::{self, FreeText, Guarded, Screened, Verdict};
use crate::tenant::Sql;

pub use self::buckets::Interval;

const MAX_BUCKETS: usize = 2000;

/// Which of a memory's times a series goes by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TimeField {
    #[default]
    ObservedAt,
    CreatedAt,
}

/// A series to count. A bound that is not given is that of the filter, or else of the memories.
pub struct Series {
    pub interval: Interval,
    pub zone: String,
    pub field: TimeField,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// A tag, which is free text like any other.
pub struct Tag {
    text: FreeText,
    /// Whether every memory that has it is private to an actor.
    is_private: bool,
    /// That of a memory that has it.
    verdict: Verdict,
}

impl Tag {
    pub fn name(&self) -> &str {
        &self.text.content
    }
}

impl Guarded for Tag {
    fn free_text(&self) -> &FreeText {
        &self.text
    }

    fn is_private(&self) -> bool {
        self.is_private
    }

    fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// A tag, whether all its memories are private, their count, whether any has no verdict, and the
/// verdicts of the rest.
type TagRow = (String, bool, i64, bool, Option<Vec<String>>);

/// The memories that are counted.
pub struct Stats {
    reader: Reader,
    agent: Option<Uuid>,
    filter: Filter,
}

impl Reader {
    /// The memories that counts are then taken of.
    pub async fn stats(self, agent: Option<Uuid>, filter: Filter) -> Result<Stats> {
        filter.check()?;
        let filter = filter.as_stored(self.snapshot.tx()).await?;
        agents::reach(&self.snapshot, agent).await?;
        Ok(Stats {
            reader: self,
            agent,
            filter,
        })
    }
}

impl Stats {
    pub async fn count(&self) -> Result<i64> {
        self.reader.count(self.agent, &self.filter).await
    }

    /// A statement that begins by naming some columns of the filter's rows `counted`.
    fn over(&self, filter: &Filter, columns: &str) -> Sql<'_> {
        let mut sql = self.reader.snapshot.tx().sql("WITH counted AS (");
        let branches = filter.branches(&mut sql, &self.reader.caller.tenant, self.agent);
        sql.push(
            &branches
                .iter()
                .map(|branch| format!("SELECT {columns} {branch}"))
                .collect::<Vec<_>>()
                .join(" UNION ALL "),
        );
        sql.push(") ");
        sql
    }

    /// The count for each value of an expression, largest first.
    async fn grouped<T: std::str::FromStr>(
        &self,
        filter: &Filter,
        value: &str,
    ) -> Result<Vec<(T, i64)>> {
        let mut sql = self.over(filter, &format!("{value} AS value"));
        sql.push(
            "SELECT value::text, count(*) FROM counted GROUP BY counted.value ORDER BY 2 DESC, 1",
        );
        let groups: Vec<(String, i64)> = sql.values().await?;
        self.reader.snapshot.spend(64 * groups.len())?;
        Ok(groups
            .into_iter()
            .filter_map(|(value, count)| Some((value.parse().ok()?, count)))
            .collect())
    }

    pub async fn by_agent(&self) -> Result<Vec<(Uuid, i64)>> {
        self.grouped(&self.filter, "m.agent_id").await
    }

    pub async fn by_category(&self) -> Result<Vec<(Category, i64)>> {
        self.grouped(&self.filter, "m.category").await
    }

    /// With only active memories this would say nothing, so here the default is both statuses.
    pub async fn by_status(&self) -> Result<Vec<(Status, i64)>> {
        let statuses = self
            .filter
            .statuses
            .clone()
            .or_else(|| Some(vec![Status::Active, Status::Superseded]));
        self.grouped(
            &Filter {
                statuses,
                ..self.filter.clone()
            },
            "m.status",
        )
        .await
    }

    pub async fn by_redaction(&self) -> Result<Vec<(pii::Category, i64)>> {
        let names: Vec<(String, i64)> = self.grouped(&self.filter, "unnest(m.redactions)").await?;
        Ok(names
            .into_iter()
            .filter_map(|(name, count)| Some((pii::Category::from_name(&name)?, count)))
            .collect())
    }

    /// The commonest tags that the guard lets through.
    pub async fn by_tag(&self, first: usize) -> Result<Vec<(Screened<Tag>, i64)>> {
        let (settings, mut found, mut read) =
            (self.reader.snapshot.tx().settings().await?, Vec::new(), 0);
        while found.len() < first {
            let mut sql = self.over(&self.filter, "m.tags, m.actor_id, m.verdict");
            let limit = first.max(read);
            let page = format!(
                "LIMIT {} OFFSET {}",
                sql.param(limit as i64),
                sql.param(read as i64)
            );
            // A memory counts once, however often it has the tag.
            sql.push(&format!(
                "SELECT tag, bool_and(actor_id IS NOT NULL), count(*), bool_or(verdict IS NULL),
                        array_agg(DISTINCT verdict::text) FILTER (WHERE verdict IS NOT NULL)
                 FROM counted, unnest(tags) WITH ORDINALITY t (tag, nth)
                 WHERE array_position(tags, tag) = nth GROUP BY tag ORDER BY 3 DESC, tag COLLATE \"C\" {page}"
            ));
            let rows: Vec<TagRow> = sql.values().await?;
            let is_last = rows.len() < limit;
            read += rows.len();
            for (content, is_private, count, has_plain, verdicts) in rows {
                self.reader.snapshot.spend(content.len())?;
                let text = FreeText {
                    content,
                    tags: Vec::new(),
                    metadata: Default::default(),
                };
                // It may be shown if any one of its memories could show it.
                let others = verdicts
                    .iter()
                    .flatten()
                    .map(|json| Verdict::read(Some(json)));
                let mut verdicts = has_plain.then(Verdict::default).into_iter().chain(others);
                match verdicts.find_map(|verdict| {
                    settings.pii_policy.guard(Tag {
                        text: text.clone(),
                        is_private,
                        verdict,
                    })
                }) {
                    Some(tag) => found.push((tag, count)),
                    None => drop(self.reader.caller.services.metrics.pii_reconfirm.inc()),
                }
            }
            if is_last {
                break;
            }
        }
        found.truncate(first);
        Ok(found)
    }

    /// The start and count of every bucket from the first to the last, empty ones included.
    pub async fn series(&self, series: Series) -> Result<Vec<(DateTime<Utc>, i64)>> {
        let zone = calendar::zone(&series.zone)?;
        if series
            .from
            .zip(series.to)
            .is_some_and(|(from, to)| from > to)
        {
            return Err(Code::BadInput.error("from: must not be later than to"));
        }
        let (column, after, before) = match series.field {
            TimeField::ObservedAt => (
                "m.observed_at AS at",
                self.filter.observed_after,
                self.filter.observed_before,
            ),
            TimeField::CreatedAt => ("m.created_at AS at", None, None),
        };
        let Some((from, to)) = self
            .span(column, series.from.or(after), series.to.or(before))
            .await?
        else {
            return Ok(Vec::new());
        };
        let starts: Vec<_> = buckets::starts(series.interval, zone, from)
            .take_while(|start| *start < to)
            .take(MAX_BUCKETS + 1)
            .collect();
        if starts.len() > MAX_BUCKETS {
            return Err(Code::LimitExceeded.error(format!(
                "series: more than {MAX_BUCKETS} buckets; give from and to, or a longer interval"
            )));
        }
        self.reader.snapshot.spend(512 * starts.len())?;

        let mut sql = self.over(&self.filter, column);
        let (bounds, from, to) = (sql.param(starts.clone()), sql.param(from), sql.param(to));
        sql.push(&format!("SELECT width_bucket(at, {bounds}), count(*) FROM counted WHERE at >= {from} AND at < {to} GROUP BY 1"));
        let counts: HashMap<i32, i64> = sql.values::<(i32, i64)>().await?.into_iter().collect();
        Ok(starts
            .into_iter()
            .zip(1..)
            .map(|(start, nth)| (start, counts.get(&nth).copied().unwrap_or(0)))
            .collect())
    }

    /// The half-open range that a series covers. `None` if it is empty.
    async fn span(
        &self,
        column: &str,
        mut from: Option<DateTime<Utc>>,
        mut to: Option<DateTime<Utc>>,
    ) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>> {
        if from.is_none() || to.is_none() {
            let mut sql = self.over(&self.filter, column);
            sql.push("SELECT min(at), max(at) FROM counted");
            let (first, last) = sql
                .value::<(Option<DateTime<Utc>>, Option<DateTime<Utc>>)>()
                .await?
                .unwrap_or_default();
            (from, to) = (
                from.or(first),
                to.or(last.map(|last| last + TimeDelta::microseconds(1))),
            );
        }
        Ok(from.zip(to).filter(|(from, to)| from < to))
    }
}
