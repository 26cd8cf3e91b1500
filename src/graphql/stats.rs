//! Counts for dashboards.

use async_graphql::{Context, ID, Object, SimpleObject};

use super::Access;
use super::agents::Agent;
use super::enums::{Category, Interval, MemoryStatus, TimeField};
use super::filter::{self, MemoryFilter};
use super::scalars::{self, Time};
use crate::error::Result;
use crate::memory::Reader;
use crate::memory::read::stats::{self, Series, Tag};
use crate::page;
use crate::pii::Screened;
use crate::request::View;

/// How many memories an agent has.
#[derive(SimpleObject)]
struct AgentCount {
    /// The agent.
    agent: Agent,
    /// How many.
    count: i64,
}

/// How many memories are private to an end user.
#[derive(SimpleObject)]
struct ActorCount {
    /// The end user.
    actor_id: String,
    /// How many.
    count: i64,
}

/// How many memories have a category as their most confident.
#[derive(SimpleObject)]
struct CategoryCount {
    /// The category.
    category: Category,
    /// How many.
    count: i64,
}

/// How many memories have a status.
#[derive(SimpleObject)]
struct StatusCount {
    /// The status.
    status: MemoryStatus,
    /// How many.
    count: i64,
}

/// How many memories had one kind of personal data redacted.
#[derive(SimpleObject)]
struct RedactionCount {
    /// Spelled as in the placeholders.
    category: String,
    /// How many.
    count: i64,
}

struct TagCount(Screened<Tag>, i64);

/// How many memories have a tag.
#[Object]
impl TagCount {
    /// The tag.
    async fn tag(&self) -> &str {
        self.0.name()
    }

    /// How many.
    async fn count(&self) -> i64 {
        self.1
    }
}

/// One hour, day, week or month of a series.
#[derive(SimpleObject)]
struct Bucket {
    /// When it begins in the series' time zone, given in UTC.
    start: Time,
    /// How many memories fall in it.
    count: i64,
}

struct Stats(stats::Stats, View);

/// Counts of the memories that the caller may see and the filter lets through. Groups come largest first, and empty ones are left out.
#[Object]
impl Stats {
    /// How many there are.
    async fn memory_count(&self) -> Result<i64> {
        self.0.count().await
    }

    /// By agent.
    async fn by_agent(
        &self,
        #[graphql(desc = "At most 100, which is also the default.")] first: Option<i32>,
    ) -> Result<Vec<AgentCount>> {
        let first = page::size("first", first, page::MAX_ITEMS)?;
        let counts = self.0.by_agent().await?.into_iter().take(first);
        Ok(counts
            .map(|(id, count)| AgentCount {
                agent: Agent::by_id(&self.1, id),
                count,
            })
            .collect())
    }

    /// The end users who have most.
    async fn by_actor(
        &self,
        #[graphql(desc = "At most 100. 20 when left out.")] first: Option<i32>,
    ) -> Result<Vec<ActorCount>> {
        let counts = self
            .0
            .by_actor(page::size("first", first, page::DEFAULT_SIZE)?)
            .await?;
        Ok(counts
            .into_iter()
            .map(|(actor_id, count)| ActorCount { actor_id, count })
            .collect())
    }

    /// How many end users have any.
    async fn actor_count(&self) -> Result<i64> {
        self.0.actor_count().await
    }

    /// By most confident category.
    async fn by_category(&self) -> Result<Vec<CategoryCount>> {
        Ok(self
            .0
            .by_category()
            .await?
            .into_iter()
            .map(|(category, count)| CategoryCount {
                category: category.into(),
                count,
            })
            .collect())
    }

    /// By status. Superseded memories are counted too, unless the filter names statuses.
    async fn by_status(&self) -> Result<Vec<StatusCount>> {
        Ok(self
            .0
            .by_status()
            .await?
            .into_iter()
            .map(|(status, count)| StatusCount {
                status: status.into(),
                count,
            })
            .collect())
    }

    /// The commonest tags.
    async fn by_tag(
        &self,
        #[graphql(desc = "At most 100. 20 when left out.")] first: Option<i32>,
    ) -> Result<Vec<TagCount>> {
        let counts = self
            .0
            .by_tag(page::size("first", first, page::DEFAULT_SIZE)?)
            .await?;
        Ok(counts
            .into_iter()
            .map(|(tag, count)| TagCount(tag, count))
            .collect())
    }

    /// By the kinds of personal data that were redacted.
    async fn by_redaction(&self) -> Result<Vec<RedactionCount>> {
        Ok(self
            .0
            .by_redaction()
            .await?
            .into_iter()
            .map(|(category, count)| RedactionCount {
                category: category.name().into(),
                count,
            })
            .collect())
    }

    /// Counts over time, oldest first, with empty buckets filled in. At most 2,000 buckets. Null only with an error, which fails no other count.
    async fn series(
        &self,
        #[graphql(desc = "The length of a bucket.")] interval: Interval,
        #[graphql(desc = "An IANA name, such as Europe/Lisbon. UTC when left out.")]
        time_zone: Option<String>,
        #[graphql(
            desc = "Count from this time. The filter's bound, or else the first memory, when left out."
        )]
        from: Option<Time>,
        #[graphql(
            desc = "Count up to but not including this time. The filter's bound, or else the last memory, when left out."
        )]
        to: Option<Time>,
        #[graphql(desc = "Which time to go by. OBSERVED_AT when left out.")] of: Option<TimeField>,
    ) -> Option<Result<Vec<Bucket>>> {
        let (from, to) = (from.map(|time| time.0), to.map(|time| time.0));
        let counted = async {
            let zone = crate::calendar::zone(time_zone.as_deref().unwrap_or("UTC"))?;
            self.0
                .series(Series {
                    interval: interval.into(),
                    zone,
                    field: of.map(Into::into).unwrap_or_default(),
                    from,
                    to,
                })
                .await
        };
        Some(counted.await.map(|counts| {
            counts
                .into_iter()
                .map(|(start, count)| Bucket {
                    start: Time(start),
                    count,
                })
                .collect()
        }))
    }
}

#[derive(Default)]
pub struct StatsQuery;

#[Object]
impl StatsQuery {
    /// Counts of memories. Only the fields that are asked for are worked out.
    async fn stats(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's. All that the caller can reach when left out.")]
        agent_id: Option<ID>,
        #[graphql(desc = "Which memories. The active ones when left out.")] filter: Option<
            MemoryFilter,
        >,
    ) -> Result<Option<Stats>> {
        let stats = ctx
            .permit::<Reader>()?
            .stats(
                scalars::optional_uuid("agentId", agent_id)?,
                filter::read(filter)?,
            )
            .await?;
        Ok(Some(Stats(stats, ctx.view().clone())))
    }
}
