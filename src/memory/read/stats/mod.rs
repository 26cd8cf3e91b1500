//! Counts of memories, for dashboards. They come through the same filter and policies as lists.

mod buckets;
mod panel;
mod pass;
mod series;

use super::order::TimeField;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::filter::Filter;
use crate::agents;
use crate::error::{Code, Result};
use crate::memory::{Category, Reader, Status};
use crate::pii::{self, FreeText, Guarded, Screened, Verdict};

pub use self::{buckets::Interval, series::Series};
use self::{
    panel::Panel,
    pass::{By, Group},
};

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
        // Nothing else waits for Postgres here, so that every panel is asked for in time for the same pass.
        agents::reach(&self.snapshot, agent).await?;
        Ok(Stats {
            reader: self,
            agent,
            filter,
        })
    }
}

impl Stats {
    /// Counts from the pass that this request's panels share.
    async fn panel(&self, filter: &Filter, by: By) -> Result<Vec<Group>> {
        let snapshot = &self.reader.snapshot;
        let groups = snapshot
            .load(Panel::new(snapshot.tx(), self.agent, filter, by))
            .await?;
        let groups = groups.unwrap_or(Ok(Vec::new()))?;
        snapshot
            .spend(groups.iter().map(|group| 64 + group.value.len()).sum())
            .map(|()| groups)
    }

    pub async fn count(&self) -> Result<i64> {
        if self.filter == Filter::default() {
            return self.reader.count(self.agent, &self.filter).await;
        }
        Ok(self
            .panel(&self.filter, By::Value("true"))
            .await?
            .iter()
            .map(|group| group.count)
            .sum())
    }

    /// The count for each value of an expression, largest first.
    async fn grouped<T: std::str::FromStr>(
        &self,
        filter: &Filter,
        value: &'static str,
    ) -> Result<Vec<(T, i64)>> {
        let groups = self.panel(filter, By::Value(value)).await?.into_iter();
        Ok(groups
            .filter_map(|group| Some((group.value.parse().ok()?, group.count)))
            .collect())
    }

    pub async fn by_agent(&self) -> Result<Vec<(Uuid, i64)>> {
        self.grouped(&self.filter, "agent_id").await
    }

    /// The end users who have most.
    pub async fn by_actor(&self, limit: usize) -> Result<Vec<(String, i64)>> {
        Ok(self
            .panel(&self.filter, By::Actor { limit })
            .await?
            .into_iter()
            .map(|group| (group.value, group.count))
            .collect())
    }

    pub async fn actor_count(&self) -> Result<i64> {
        Ok(self
            .panel(&self.filter, By::AnyActor)
            .await?
            .iter()
            .map(|group| group.count)
            .sum())
    }

    pub async fn by_category(&self) -> Result<Vec<(Category, i64)>> {
        self.grouped(&self.filter, "category").await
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
            "status",
        )
        .await
    }

    pub async fn by_redaction(&self) -> Result<Vec<(pii::Category, i64)>> {
        let names: Vec<(String, i64)> = self.grouped(&self.filter, "unnest(redactions)").await?;
        Ok(names
            .into_iter()
            .filter_map(|(name, count)| Some((pii::Category::from_name(&name)?, count)))
            .collect())
    }

    /// The commonest tags that the guard lets through.
    pub async fn by_tag(&self, first: usize) -> Result<Vec<(Screened<Tag>, i64)>> {
        let (mut found, mut skip) = (Vec::new(), 0);
        while found.len() < first {
            let limit = first.max(skip);
            let groups = self.panel(&self.filter, By::Tag { skip, limit }).await?;
            let (settings, is_last) = (
                self.reader.snapshot.tx().settings().await?,
                groups.len() < limit,
            );
            skip += groups.len();
            for Group {
                value,
                count,
                is_private,
                verdicts,
            } in groups
            {
                let text = FreeText {
                    content: value,
                    ..FreeText::default()
                };
                // It may be shown if any one of its memories could show it.
                let mut verdicts = verdicts
                    .iter()
                    .map(|json| Verdict::read(Some(json.as_str()).filter(|json| !json.is_empty())));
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
    pub async fn series(&self, mut series: Series) -> Result<Vec<(DateTime<Utc>, i64)>> {
        if series
            .from
            .zip(series.to)
            .is_some_and(|(from, to)| from > to)
        {
            return Err(Code::BadInput.error("from: must not be later than to"));
        }
        if series.field == TimeField::ObservedAt {
            (series.from, series.to) = (
                series.from.or(self.filter.observed_after),
                series.to.or(self.filter.observed_before),
            );
        }
        let buckets = self.panel(&self.filter, By::Time(series)).await?;
        self.reader.snapshot.spend(512 * buckets.len())?;
        Ok(buckets
            .into_iter()
            .filter_map(|bucket| Some((bucket.value.parse().ok()?, bucket.count)))
            .collect())
    }
}
