//! Customers and their usage.

use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::{
    Access,
    connection::connection,
    scalars::{self, Time},
};
use crate::{
    access::{
        Provisioner,
        accounts::{Change, OpenAccount},
    },
    error::{Code, Result},
    org::{
        OrgManager,
        usage::{self, Period, Used},
    },
    page::Window,
    tenant::Timed,
};

#[derive(SimpleObject)]
struct Counts {
    /// New memories, passages and extracted facts. A repeat is not one.
    memories_written: i64,
    /// Searches and recalls that succeeded, by any protocol.
    searches: i64,
    /// What the model that extracts facts has reported. A Float, because it can pass 32 bits.
    model_tokens: f64,
    /// The most memories that were stored at any time.
    stored_memories: i64,
    /// The most bytes of content, tags and metadata that were stored at any time.
    stored_bytes: f64,
}

impl From<Used> for Counts {
    fn from(used: Used) -> Self {
        Self {
            memories_written: used.memories_written,
            searches: used.searches,
            model_tokens: used.model_tokens as f64,
            stored_memories: used.stored_memories,
            stored_bytes: used.stored_bytes as f64,
        }
    }
}

/// What an org used on one day in UTC.
#[derive(SimpleObject)]
struct UsageDay {
    /// When the day begins.
    start: Time,
    #[graphql(flatten)]
    counts: Counts,
}

/// What an org used over whole days in UTC, up to a few seconds ago. It never falls when memories are deleted.
#[derive(SimpleObject)]
struct Usage {
    #[graphql(flatten)]
    counts: Counts,
    /// Each day, oldest first.
    days: Vec<UsageDay>,
}

impl From<usage::Usage> for Usage {
    fn from(used: usage::Usage) -> Self {
        let day = |(day, used): &(_, Used)| UsageDay {
            start: Time(usage::start_of(*day)),
            counts: (*used).into(),
        };
        Self {
            counts: used.total().into(),
            days: used.0.iter().map(day).collect(),
        }
    }
}

fn period(from: Option<Time>, to: Option<Time>) -> Period {
    Period {
        from: from.map(|time| time.0),
        to: to.map(|time| time.0),
    }
}

pub struct OrgAccount(OpenAccount);

/// A customer's org, as an operator sees it.
#[Object]
impl OrgAccount {
    /// Its id.
    async fn id(&self) -> ID {
        self.0.account.id.into()
    }

    /// Its name.
    async fn name(&self) -> &str {
        &self.0.account.name
    }

    /// The operator's own id for it, if it was made with one.
    async fn external_id(&self) -> Option<&str> {
        self.0.account.external_id.as_deref()
    }

    /// When it was made.
    async fn created_at(&self) -> Time {
        Time(self.0.account.created_at)
    }

    /// Its home region, if it has one.
    async fn region(&self) -> Option<&str> {
        self.0.account.region.as_deref()
    }

    /// Whether its callers get `ORG_SUSPENDED`.
    async fn suspended(&self) -> bool {
        self.0.account.suspended
    }

    /// The most memories that it may store. Null for no limit.
    async fn max_memories(&self) -> Option<u32> {
        self.0.account.max_memories
    }

    /// The most requests that it may make in a second. Null for no limit.
    async fn requests_per_second(&self) -> Option<u32> {
        self.0.account.requests_per_second
    }

    /// What it has used.
    async fn usage(
        &self,
        #[graphql(desc = "From the day of this time. The org's first when left out.")] from: Option<
            Time,
        >,
        #[graphql(
            desc = "Up to but not including this time, by whole days. Through today when left out."
        )]
        to: Option<Time>,
    ) -> Result<Usage> {
        Ok(self.0.usage(period(from, to)).await?.into())
    }
}

connection! {
    /// A page of orgs.
    OrgAccountConnection, OrgAccountEdge, |org: OrgAccount| Timed(org.0.account.created_at, org.0.account.id)
}

/// A change to an org. What is left out stays as it is.
#[derive(InputObject)]
struct UpdateOrgInput {
    /// The org.
    id: ID,
    /// Its new name.
    name: Option<String>,
    /// True shuts its callers out from their next request on, and false lets them back in. No data is lost.
    suspended: Option<bool>,
    /// The most memories that it may store. Null for no limit.
    max_memories: MaybeUndefined<i32>,
    /// The most requests that it may make in a second. Null for no limit.
    requests_per_second: MaybeUndefined<i32>,
}

fn limit(field: &str, given: MaybeUndefined<i32>) -> Result<Option<Option<u32>>> {
    let limit = given.map_value(u32::try_from).transpose();
    Ok(limit
        .map_err(|_| Code::BadInput.error(format!("{field}: must not be negative")))?
        .into())
}

#[derive(Default)]
pub struct AccountQuery;

#[Object]
impl AccountQuery {
    /// What the caller's own org has used.
    async fn usage(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "From the day of this time. The org's first when left out.")] from: Option<
            Time,
        >,
        #[graphql(
            desc = "Up to but not including this time, by whole days. Through today when left out."
        )]
        to: Option<Time>,
    ) -> Result<Option<Usage>> {
        Ok(Some(
            ctx.permit::<OrgManager>()?
                .usage(period(from, to))
                .await?
                .into(),
        ))
    }

    /// The customers' orgs, oldest first, for an operator.
    async fn orgs(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only the org that was made with this id.")] external_id: Option<String>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
    ) -> Result<Option<OrgAccountConnection>> {
        let page = ctx
            .permit::<Provisioner>()?
            .orgs(
                external_id.as_deref(),
                &Window::parse(first, after, None, None)?,
            )
            .await?;
        Ok(Some(OrgAccountConnection(page.map(OrgAccount))))
    }
}

#[derive(Default)]
pub struct AccountMutation;

#[Object]
impl AccountMutation {
    /// Renames, suspends, resumes or limits an org, for an operator.
    async fn update_org(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The change.")] input: UpdateOrgInput,
    ) -> Result<Option<OrgAccount>> {
        let operator = ctx.permit::<Provisioner>()?;
        let change = Change {
            name: input.name,
            suspended: input.suspended,
            max_memories: limit("maxMemories", input.max_memories)?,
            requests_per_second: limit("requestsPerSecond", input.requests_per_second)?,
        };
        Ok(Some(OrgAccount(
            operator
                .update_org(scalars::uuid("id", &input.id)?, change)
                .await?,
        )))
    }
}
