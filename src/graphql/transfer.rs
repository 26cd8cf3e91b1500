//! Exporting records, and restoring them.

use async_graphql::{Context, ID, MaybeUndefined, Object, SimpleObject};

use super::Access;
use super::enums::RestoreOutcome;
use super::scalars::{self, Json};
use crate::error::{Code, Error, Result};
use crate::page::{MAX_ITEMS, Window};
use crate::transfer::export::Subject;
use crate::transfer::restore::Restored;
use crate::transfer::{Exporter, Restorer};

/// A part of an export. It may be empty although more follow.
#[derive(SimpleObject)]
struct ExportPage {
    /// Agents, memories, revisions and relationships, each after those it refers to.
    records: Vec<Json>,
    /// How many memories and revisions the PII guard kept out of this page.
    withheld: usize,
    /// How many quarantined memories were kept out of this page for want of `memory:review`.
    withheld_in_quarantine: usize,
    /// Pass it as `after`, with the same other arguments. Null on the last page.
    next_cursor: Option<String>,
}

/// What restoring one record did, or would do.
#[derive(SimpleObject)]
struct RestoreResult {
    /// What became of the record.
    outcome: RestoreOutcome,
    /// For an agent: its id in this org. It differs if the org had an agent of that name.
    agent_id: Option<ID>,
    /// Whether it is private to an actor.
    private: bool,
    /// Whether it was stored in quarantine.
    quarantined: bool,
    /// The categories that this org's policy redacted in it just now.
    redactions: Vec<String>,
}

fn results(restored: Result<Vec<Restored>>) -> Result<Option<Vec<RestoreResult>>> {
    let result = |one: Restored| RestoreResult {
        outcome: one.outcome.into(),
        agent_id: one.agent_id.map(Into::into),
        private: one.private,
        quarantined: one.quarantined,
        redactions: one.redactions,
    };
    Ok(Some(
        restored
            .map_err(in_batch)?
            .into_iter()
            .map(result)
            .collect(),
    ))
}

fn in_batch(mut error: Error) -> Error {
    if let Some(item) = error.item {
        error.message = format!("records[{item}]: {}", error.message).into();
    }
    error
}

fn read_batch(ctx: &Context<'_>, records: Vec<Json>) -> Result<Vec<serde_json::Value>> {
    let read = |(at, record): (usize, Json)| {
        record
            .exact(ctx, "metadata")
            .map_err(|error| in_batch(error.at(at)))
    };
    records.into_iter().enumerate().map(read).collect()
}

#[derive(Default)]
pub struct TransferQuery;

#[Object]
impl TransferQuery {
    /// All that is stored and that the caller may see, in every state, as versioned records. Needs `memory:export`. Quarantined memories also need `memory:review`, and come redacted.
    async fn export(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's memories.")] agent_id: Option<ID>,
        #[graphql(desc = "The same, by name.")] agent_name: Option<String>,
        #[graphql(desc = "Only the memories private to this end user.")] actor_id: MaybeUndefined<
            String,
        >,
        #[graphql(
            desc = "The most memories, revisions and relationships in the page; 100 when left out."
        )]
        first: Option<i32>,
        #[graphql(desc = "The `nextCursor` of the page before.")] after: Option<String>,
    ) -> Result<Option<ExportPage>> {
        let exporter = ctx.permit::<Exporter>()?;
        if agent_id.is_some() && agent_name.is_some() {
            return Err(
                Code::BadInput.error("agentName: give either agentId or agentName, not both")
            );
        }
        let subject = Subject {
            agent: scalars::optional_uuid("agentId", agent_id)?,
            actor: scalars::actor("actorId", actor_id)?,
        };
        let window = Window::parse(first.or(Some(MAX_ITEMS as i32)), after, None, None)?;
        let page = exporter
            .export(subject, agent_name.as_deref(), &window)
            .await?;
        Ok(Some(ExportPage {
            records: page.records.into_iter().map(Json).collect(),
            withheld: page.withheld,
            withheld_in_quarantine: page.withheld_in_quarantine,
            next_cursor: page.next,
        }))
    }

    /// What `restore` would do with these records, without storing anything. The agents and memories that they refer to are taken to exist.
    async fn preview_restore(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 100.")] records: Vec<Json>,
    ) -> Result<Option<Vec<RestoreResult>>> {
        let restorer = ctx.permit::<Restorer>()?;
        results(restorer.preview(read_batch(ctx, records)?).await)
    }
}

#[derive(Default)]
pub struct TransferMutation;

#[Object]
impl TransferMutation {
    /// Stores the records of an export that the org lacks, under its PII policy, and overwrites nothing. All or nothing; results in input order. Needs an unbound credential with `memory:write`, `memory:read` and `memory:review`, and `agent:manage` to create an agent.
    async fn restore(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 100.")] records: Vec<Json>,
    ) -> Result<Option<Vec<RestoreResult>>> {
        let restorer = ctx.permit::<Restorer>()?;
        results(restorer.restore(read_batch(ctx, records)?).await)
    }
}
