//! What an org has used, by day in UTC.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use sea_orm::QueryTrait;
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder};

use super::OrgManager;
use crate::{
    entity::usage_day::{Column, Entity, Model},
    error::{Code, Result},
    request::current_org,
    tenant::{Tx, WriteTx},
};

/// The use of one day, or of several. What is stored is the most that there was at any time, so it never falls either.
#[derive(Clone, Copy, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Used {
    pub memories_written: i64,
    pub searches: i64,
    pub model_tokens: i64,
    pub stored_memories: i64,
    pub stored_bytes: i64,
}

/// Every day of a period, oldest first.
pub struct Usage(pub Vec<(NaiveDate, Used)>);

/// A bound that is not given is the org's first day, or today.
#[derive(Clone, Copy)]
pub struct Period {
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

impl Usage {
    pub fn total(&self) -> Used {
        self.0.iter().fold(Used::default(), |all, (_, day)| Used {
            memories_written: all.memories_written + day.memories_written,
            searches: all.searches + day.searches,
            model_tokens: all.model_tokens + day.model_tokens,
            stored_memories: all.stored_memories.max(day.stored_memories),
            stored_bytes: all.stored_bytes.max(day.stored_bytes),
        })
    }

    /// The days that the period touches, of those since the org was made.
    pub async fn read(tx: &Tx, Period { from, to }: Period) -> Result<Self> {
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Code::BadInput.error("from: must not be later than to"));
        }
        let (made, today) = (
            current_org(tx).await?.created_at.date_naive(),
            Utc::now().date_naive(),
        );
        let first = from.map_or(made, |from| from.date_naive().max(made));
        let last = to.map_or(today, |to| {
            (to - TimeDelta::microseconds(1)).date_naive().min(today)
        });
        let rows = tx
            .find(Entity)
            .filter(Column::Day.between(first, last))
            .order_by_asc(Column::Day)
            .all(tx)
            .await?;
        let (mut rows, mut stored) = (
            rows.into_iter().peekable(),
            last_change(tx, Some(first)).await?,
        );
        let mut day = |date: NaiveDate| {
            let row = rows.next_if(|row| row.day == date);
            let peak = row
                .as_ref()
                .and_then(|row| row.peak_memories.zip(row.peak_bytes));
            let (stored_memories, stored_bytes) =
                peak.or(stored.as_ref().map(totals)).unwrap_or_default();
            let used = Used {
                stored_memories,
                stored_bytes,
                ..Used::default()
            };
            let Some(row) = row else { return used };
            let used = Used {
                memories_written: row.memories_written,
                searches: row.searches,
                model_tokens: row.model_tokens,
                ..used
            };
            if row.memories.is_some() {
                stored = Some(row);
            }
            used
        };
        Ok(Self(
            first
                .iter_days()
                .take_while(|date| *date <= last)
                .map(|date| (date, day(date)))
                .collect(),
        ))
    }
}

pub fn start_of(day: NaiveDate) -> DateTime<Utc> {
    day.and_time(NaiveTime::MIN).and_utc()
}

fn totals(row: &Model) -> (i64, i64) {
    row.memories.zip(row.bytes).unwrap_or_default()
}

/// The last day on which what is stored changed, of all or of those before this one.
async fn last_change(tx: &Tx, before: Option<NaiveDate>) -> Result<Option<Model>> {
    let days = tx
        .find(Entity)
        .filter(Column::Memories.is_not_null())
        .apply_if(before, |days, day| days.filter(Column::Day.lt(day)));
    Ok(days.order_by_desc(Column::Day).one(tx).await?)
}

/// A change to what is stored: its day, and by how many memories and bytes.
pub(crate) struct Change {
    pub day: NaiveDate,
    pub memories: i64,
    pub bytes: i64,
}

/// Counts changes, oldest first. Only one transaction of an org may do so at a time.
pub(crate) async fn count(tx: &WriteTx, changes: &[Change]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let last = last_change(tx, None).await?;
    let (mut memories, mut bytes) = last.as_ref().map(totals).unwrap_or_default();
    for changes in changes.chunk_by(|a, b| a.day == b.day) {
        let mut peak = (memories, bytes);
        for change in changes {
            (memories, bytes) = (memories + change.memories, bytes + change.bytes);
            peak = (peak.0.max(memories), peak.1.max(bytes));
        }
        // A write that commits after midnight has already been passed by the next day's.
        let day = last
            .as_ref()
            .map_or(changes[0].day, |last| last.day.max(changes[0].day));
        let save = tx.sql("INSERT INTO usage_days AS u (org_id, day, memories_written, memories, bytes, peak_memories, peak_bytes)
             SELECT org_id, $2, $3, $4, $5, $6, $7 FROM orgs WHERE org_id = $1 ON CONFLICT (org_id, day) DO UPDATE
             SET memories_written = u.memories_written + $3, memories = $4, bytes = $5, peak_memories = greatest(u.peak_memories, $6), peak_bytes = greatest(u.peak_bytes, $7)");
        let written = changes.iter().filter(|change| change.memories > 0).count() as i64;
        save.bind(day)
            .bind(written)
            .bind(memories)
            .bind(bytes)
            .bind(peak.0)
            .bind(peak.1)
            .execute()
            .await?;
    }
    Ok(())
}

impl OrgManager {
    pub async fn usage(&self, period: Period) -> Result<Usage> {
        Usage::read(self.snapshot.tx(), period).await
    }
}
