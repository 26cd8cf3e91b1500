//! Reading out all that is stored, a page at a time.
//!
//! An export makes three passes: agents that have no memories, then memories with each agent
//! ahead of its first, then revisions and edges. So a record only refers to earlier ones, however
//! the org changes between pages.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::json;
use uuid::Uuid;

use super::links::Link;
use super::record::Record;
use crate::agents::{self, Agent};
use crate::audit;
use crate::entity::hint::MEMORIES_OF_ACTORS;
use crate::entity::hint::MEMORIES_OF_AGENT;
use crate::error::{Code, Result};
use crate::memory::read::hydrate;
use crate::memory::row::{COLUMNS, Row};
use crate::memory::{Memory, Status};
use crate::page::{self, Window};
use crate::pii::{Categories, Policy, SECOND_TIER, Screened};
use crate::request::require_agent;
use crate::tenant::{ActorId, Scope, Sql};
use crate::transfer::Exporter;

/// Whose memories are wanted, within what the caller may see. The default is all of them.
#[derive(Default)]
pub struct Subject {
    pub agent: Option<Uuid>,
    pub actor: Option<ActorId>,
}

/// A memory's place in an export: its agent, when it was created, and its id.
pub(super) type Key = (Uuid, DateTime<Utc>, Uuid);

/// The pass that an export is in, and the last thing it has read there.
#[derive(Clone, Serialize, Deserialize)]
pub enum ExportPosition {
    Agents(Option<Uuid>),
    Memories(Option<Key>),
    /// The last memory that is finished with, and the last link read of the one after it.
    Links(Option<Key>, Option<Link>),
}

/// One page. It may be empty although more follow.
#[derive(Default)]
pub struct Exported {
    pub records: Vec<Value>,
    /// Memories and revisions that the guard stopped.
    pub withheld: usize,
    /// Quarantined memories that the caller lacks the scope for.
    pub withheld_in_quarantine: usize,
    /// The cursor of the next page.
    pub next: Option<String>,
}

impl Subject {
    /// Appends the conditions that hold a memory `m` to this subject.
    pub(super) fn narrow(&self, sql: &mut Sql) {
        if let Some(agent) = self.agent {
            let agent = sql.param(agent);
            sql.push(&format!(" AND m.agent_id = {agent}"));
        }
        if let Some(actor) = &self.actor {
            let actor = sql.param(actor.as_str());
            sql.push(&format!(" AND m.actor_id = {actor}"));
        }
    }

    /// Ends a statement so that it reads the subject's next memories along an index.
    pub(super) fn walk(&self, sql: &mut Sql, own: Option<&str>, after: Option<Key>, limit: usize) {
        self.narrow(sql);
        let indexes = match (&self.actor, own) {
            (Some(_), _) => vec![MEMORIES_OF_ACTORS.into()],
            (None, Some(own)) => vec![
                format!("m.actor_id = {}", sql.param(own)),
                "m.actor_id IS NULL".into(),
            ],
            (None, None) => vec![MEMORIES_OF_AGENT.into()],
        };
        if let Some((agent, created_at, id)) = after {
            let rest = format!("{}, {}", sql.param(created_at), sql.param(id));
            // Beside an equality on the agent, a comparison that led with it would not seek.
            let condition = match self.agent {
                Some(_) => format!(" AND (m.created_at, m.id) > ({rest})"),
                None => format!(
                    " AND (m.agent_id, m.created_at, m.id) > ({}, {rest})",
                    sql.param(agent)
                ),
            };
            sql.push(&condition);
        }
        let (select, order) = (
            sql.take_text(),
            format!(
                "ORDER BY agent_id, created_at, id LIMIT {}",
                sql.param(limit as i64)
            ),
        );
        sql.merge(
            indexes.iter().map(|index| format!("{select} AND {index}")),
            &order,
        );
    }
}

impl Exporter {
    /// Checks whose memories are wanted, and commits the page's audit entry before any of it is read.
    /// The agent may be given by name, since the scope to export does not list agents.
    async fn begin_page(
        &self,
        mut subject: Subject,
        agent_name: Option<&str>,
        is_first: bool,
    ) -> Result<Subject> {
        let (tx, actor) = (
            self.caller.tenant.write(),
            subject.actor.as_ref().map(ActorId::as_str),
        );
        // An empty export would tell the person who asked that nothing is stored about them.
        if self
            .caller
            .tenant
            .actor_id()
            .zip(actor)
            .is_some_and(|(own, named)| own != named)
        {
            return Err(Code::Forbidden.error("actorId: this caller is bound to another actor"));
        }
        if let Some(name) = agent_name {
            let unknown = || {
                Code::AgentNotAuthorized
                    .error("agentName: no such agent is available to this credential")
            };
            subject.agent = Some(
                agents::named(&tx, "agentName", name)
                    .await?
                    .ok_or_else(unknown)?
                    .id,
            );
        }
        require_agent(&tx, subject.agent).await?;
        // The agents that it reads are not its to take along.
        subject.agent = subject.agent.or(self.caller.tenant.agent_id());
        // Naming someone who has been erased would store their id again.
        let known = tx.sql("SELECT true FROM memories WHERE org_id = $1 AND actor_id = $2 LIMIT 1");
        let is_known = known.bind(actor).value::<bool>().await?.is_some();
        let entry = audit::Entry::new("memory.export")
            .agent(subject.agent)
            .actor(actor.filter(|_| is_known));
        entry
            .detail(json!({"firstPage": is_first, "oneActor": actor.is_some()}))
            .record(&tx)
            .await?;
        tx.commit().await.map(|()| subject)
    }

    /// The next page of the subject's records.
    pub async fn export(
        &self,
        subject: Subject,
        agent_name: Option<&str>,
        window: &Window<ExportPosition>,
    ) -> Result<Exported> {
        let (own, size) = (self.caller.tenant.actor_id(), window.size);
        if size == 0 {
            return Err(Code::BadInput.error("first: must be at least 1"));
        }
        let begun = self.begin_page(subject, agent_name, window.after.is_none());
        let subject = &self.snapshot.in_own_transaction(begun).await?;
        let start = if own.is_some() || subject.actor.is_some() {
            ExportPosition::Memories(None)
        } else {
            ExportPosition::Agents(None)
        };
        let mut page = Exported::default();
        let next = match window.after.clone().unwrap_or(start) {
            ExportPosition::Agents(after) => {
                Some(self.empty_agents(subject, after, size, &mut page).await?)
            }
            ExportPosition::Memories(after) => Some(
                self.stored_memories(subject, after, size, &mut page)
                    .await?,
            ),
            ExportPosition::Links(after, link) => {
                self.links(subject, after, link, size, &mut page).await?
            }
        };
        Ok(Exported {
            next: next.as_ref().map(page::cursor),
            ..page
        })
    }

    async fn empty_agents(
        &self,
        subject: &Subject,
        after: Option<Uuid>,
        size: usize,
        page: &mut Exported,
    ) -> Result<ExportPosition> {
        let select = format!("SELECT * FROM agents a
            WHERE org_id = $1 AND (id = $2) IS NOT FALSE AND (id > $3) IS NOT FALSE
              AND (SELECT true FROM memories m WHERE m.org_id = $1 AND m.agent_id = a.id AND {MEMORIES_OF_AGENT}
                   ORDER BY m.created_at LIMIT 1) IS NULL
            ORDER BY id LIMIT $4");
        let agents: Vec<Agent> = self
            .snapshot
            .tx()
            .sql(select)
            .bind(subject.agent)
            .bind(after)
            .bind(size as i64)
            .all()
            .await?;
        let next = agents
            .get(size - 1)
            .map_or(ExportPosition::Memories(None), |last| {
                ExportPosition::Agents(Some(last.id))
            });
        page.records.extend(
            agents
                .into_iter()
                .map(|agent| Record::agent(agent).to_json()),
        );
        Ok(next)
    }

    async fn stored_memories(
        &self,
        subject: &Subject,
        after: Option<Key>,
        size: usize,
        page: &mut Exported,
    ) -> Result<ExportPosition> {
        let mut sql = self.snapshot.tx().sql(format!(
            "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1"
        ));
        subject.walk(&mut sql, self.caller.tenant.actor_id(), after, size);
        let rows: Vec<Row> = sql.all().await?;
        let last = rows
            .get(size - 1)
            .map(|last| (last.agent_id, last.created_at, last.id));

        let ids: Vec<Uuid> = rows
            .iter()
            .map(|row| row.agent_id)
            .filter(|id| after.is_none_or(|(named, ..)| named != *id))
            .collect();
        let mut agents = agents::with_ids(self.snapshot.tx(), ids).await?;

        let settings = self.snapshot.tx().settings().await?;
        for row in rows {
            if let Some(at) = agents.iter().position(|agent| agent.id == row.agent_id) {
                page.records
                    .push(Record::agent(agents.swap_remove(at)).to_json());
            }
            let memory = row.into_memory();
            if memory.as_ref().is_some_and(|memory| self.is_barred(memory)) {
                page.withheld_in_quarantine += 1;
            } else {
                self.add(&settings.pii_policy, memory, Record::memory, page)?;
            }
        }
        Ok(last.map_or(ExportPosition::Links(None, None), |last| {
            ExportPosition::Memories(Some(last))
        }))
    }

    /// Whether the memory is in quarantine, and the caller may not look there.
    pub(super) fn is_barred(&self, memory: &Memory) -> bool {
        memory.status == Status::Quarantined
            && !self.caller.tenant.scopes().contains(Scope::MemoryReview)
    }

    /// Adds a memory or a revision to the page, or counts it as withheld.
    pub(super) fn add(
        &self,
        policy: &Policy,
        memory: Option<Memory>,
        record: fn(&Screened<Memory>) -> Record,
        page: &mut Exported,
    ) -> Result<()> {
        self.snapshot
            .spend(memory.as_ref().map_or(0, |memory| memory.text.size()))?;
        match hydrate::guard(
            &self.caller,
            policy,
            memory.and_then(|memory| presentable(policy, memory)),
        ) {
            Some(shown) => page.records.push(record(&shown).to_json()),
            None => page.withheld += 1,
        }
        Ok(())
    }
}

/// What is in quarantine leaves only with everything redacted that the policy does not allow.
pub(super) fn presentable(policy: &Policy, mut memory: Memory) -> Option<Memory> {
    if memory.status == Status::Quarantined {
        let forbidden = policy.forbidden(memory.actor_id.is_some());
        // An export never calls the analyzer, so it could not redact names and places.
        if !forbidden.intersection(SECOND_TIER).is_empty() {
            return None;
        }
        let redacted = memory.text.redact(policy.sought(forbidden)).ok()?;
        memory.redactions = Categories::named(&memory.redactions)
            .union(redacted)
            .names();
    }
    Some(memory)
}
