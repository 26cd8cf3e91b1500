//! Decides what becomes of each record, given what the org holds. Nothing is ever overwritten.

use sea_orm::QueryOrder;
use sea_orm::QueryTrait;
use std::collections::{HashMap, HashSet};

use chrono::Utc;
use sea_orm::sea_query::LockType;
use sea_orm::{ColumnTrait, ExprTrait, QueryFilter, QuerySelect};
use serde::Deserialize;
use uuid::Uuid;

use super::record::{AgentRecord, MemoryRecord, Record, RelationshipRecord, RevisionRecord};
use crate::entity::agent;
use crate::entity::erasure;
use crate::entity::hint::PER_ROW;
use crate::entity::memory::Column;
use crate::error::{Code, Error, Result};
use crate::memory::row::with_ids;
use crate::memory::write::fence;
use crate::tenant::{Scope, Tx};
use chrono::DateTime;

/// What became of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    Stored,
    Repeated,
    Diverged,
    Expired,
    Orphaned,
    Erased,
}

/// An outcome, and what acting on it takes from the stored rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Step {
    pub outcome: Outcome,
    /// For an agent: its id in this org.
    pub agent_id: Option<Uuid>,
}

impl From<Outcome> for Step {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            agent_id: None,
        }
    }
}

/// Why a plan is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Earlier batches were not stored, so what a record refers to is taken on trust.
    Preview,
    Read,
    /// The memories that it finds stay until the commit.
    Write,
}

#[derive(sea_orm::FromQueryResult)]
struct Known {
    id: Uuid,
    agent_id: Uuid,
    actor_id: Option<String>,
    revision: i32,
    status: String,
}

/// The rows that a batch refers to, and those that its earlier records add.
struct Holdings {
    purpose: Purpose,
    may_create_agents: bool,
    agents: Vec<(Uuid, String)>,
    memories: HashMap<Uuid, Known>,
    revisions: HashSet<(Uuid, i32)>,
    edges: HashSet<(Uuid, Uuid, String)>,
    /// When each of the batch's actors was last erased.
    erased: HashMap<String, DateTime<Utc>>,
}

/// One step for each record.
pub(super) async fn plan(tx: &Tx, records: &[Record], purpose: Purpose) -> Result<Vec<Step>> {
    let mut held = Holdings::read(tx, records, purpose).await?;
    let step = |(at, record): (usize, &Record)| {
        match record {
            Record::Agent(agent) => held.agent(agent),
            Record::Memory(memory) => held.memory(memory),
            Record::Revision(past) => held.revision(past),
            Record::Relationship(edge) => Ok(held.edge(edge).into()),
        }
        .map_err(|error| error.at(at))
    };
    records.iter().enumerate().map(step).collect()
}

impl Holdings {
    async fn read(tx: &Tx, records: &[Record], purpose: Purpose) -> Result<Self> {
        let (mut agents, mut names, mut memories) = (Vec::new(), Vec::new(), Vec::new());
        let mut revisions: (Vec<Uuid>, Vec<i32>) = Default::default();
        let mut edges: (Vec<Uuid>, Vec<Uuid>) = Default::default();
        for record in records {
            match record {
                Record::Agent(agent) => {
                    agents.push(agent.id);
                    names.push(agent.name.clone());
                }
                Record::Memory(memory) => {
                    agents.push(memory.agent_id);
                    memories.push(memory.id);
                }
                Record::Revision(past) => {
                    memories.push(past.memory_id);
                    revisions.extend([(past.memory_id, past.revision)]);
                }
                Record::Relationship(edge) => {
                    memories.extend([edge.source_id, edge.target_id]);
                    edges.extend([(edge.source_id, edge.target_id)]);
                }
            }
        }
        let either = agent::Column::Id
            .eq_any(agents)
            .or(agent::Column::Name.eq_any(names));
        // Nothing is restored into an agent that the caller only reads.
        let own = tx.tenant().agent_id();
        let agents = tx
            .find(agent::Entity)
            .filter(either)
            .apply_if(own, |select, own| select.filter(agent::Column::Id.eq(own)))
            .all(tx)
            .await?;
        let mut memories = with_ids(tx, memories)
            .apply_if(own, |select, own| select.filter(Column::AgentId.eq(own)))
            .select_only()
            .columns([
                Column::Id,
                Column::AgentId,
                Column::ActorId,
                Column::Revision,
                Column::Status,
            ]);
        if purpose == Purpose::Write {
            memories = memories.lock(LockType::KeyShare);
        }
        let memories: Vec<Known> = memories.into_model().all(tx).await?;
        let revisions = tx
            .sql(format!(
                "SELECT r.* FROM unnest($2, $3) w (id, revision), LATERAL (
                SELECT memory_id, revision FROM memory_revisions
                WHERE org_id = $1 AND memory_id = w.id AND revision = w.revision {PER_ROW}) r"
            ))
            .bind(revisions.0)
            .bind(revisions.1);
        let edges = tx
            .sql(format!(
                "SELECT r.* FROM unnest($2, $3) w (source, target), LATERAL (
                SELECT source_id, target_id, kind FROM relationships
                WHERE org_id = $1 AND source_id = w.source AND target_id = w.target {PER_ROW}) r"
            ))
            .bind(edges.0)
            .bind(edges.1);
        Ok(Self {
            purpose,
            erased: erased_actors(tx, records).await?,
            may_create_agents: tx.tenant().scopes().contains(Scope::AgentManage),
            agents: agents.into_iter().map(|it| (it.id, it.name)).collect(),
            memories: memories
                .into_iter()
                .map(|known| (known.id, known))
                .collect(),
            revisions: revisions.values().await?.into_iter().collect(),
            edges: edges.values().await?.into_iter().collect(),
        })
    }

    /// An agent is the one with its id, or failing that the one with its name.
    fn agent(&mut self, agent: &AgentRecord) -> Result<Step> {
        let by_id = self.agents.iter().find(|(id, _)| *id == agent.id);
        if let Some((id, _)) =
            by_id.or_else(|| self.agents.iter().find(|(_, name)| *name == agent.name))
        {
            return Ok(Step {
                agent_id: Some(*id),
                ..Outcome::Repeated.into()
            });
        }
        if !self.may_create_agents {
            return Err(Code::Forbidden.error(
                "this org has no such agent, and creating it needs the scope agent:manage",
            ));
        }
        self.agents.push((agent.id, agent.name.clone()));
        Ok(Step {
            agent_id: Some(agent.id),
            ..Outcome::Stored.into()
        })
    }

    fn memory(&mut self, memory: &MemoryRecord) -> Result<Step> {
        if self.purpose != Purpose::Preview
            && !self.agents.iter().any(|(id, _)| *id == memory.agent_id)
        {
            return Err(Error::agent_not_authorized());
        }
        let status = <&str>::from(memory.status).to_owned();
        let MemoryRecord {
            id,
            agent_id,
            revision,
            ..
        } = *memory;
        if let Some(known) = self.memories.get(&id) {
            known.must_belong_to("id", agent_id, &memory.actor_id)?;
            let is_same = (known.revision, &known.status) == (revision, &status);
            return Ok(if is_same {
                Outcome::Repeated
            } else {
                Outcome::Diverged
            }
            .into());
        }
        let erased_at = memory
            .actor_id
            .as_ref()
            .and_then(|actor| self.erased.get(actor));
        if erased_at.is_some_and(|erased_at| memory.created_at <= *erased_at) {
            return Ok(Outcome::Erased.into());
        }
        if memory.expires_at.is_some_and(|end| end <= Utc::now()) {
            return Ok(Outcome::Expired.into());
        }
        self.memories.insert(
            id,
            Known {
                id,
                agent_id,
                actor_id: memory.actor_id.clone(),
                revision,
                status,
            },
        );
        Ok(Outcome::Stored.into())
    }

    /// A revision only fills a gap, and a memory that was written here has none.
    fn revision(&mut self, past: &RevisionRecord) -> Result<Step> {
        match self.memories.get(&past.memory_id) {
            Some(known) if past.revision < known.revision => {
                known.must_belong_to("memoryId", past.agent_id, &past.actor_id)?;
            }
            None if self.purpose == Purpose::Preview => {}
            _ => return Ok(Outcome::Orphaned.into()),
        }
        let is_new = self.revisions.insert((past.memory_id, past.revision));
        Ok(if is_new {
            Outcome::Stored
        } else {
            Outcome::Repeated
        }
        .into())
    }

    fn edge(&mut self, edge: &RelationshipRecord) -> Outcome {
        let has_ends = [edge.source_id, edge.target_id]
            .iter()
            .all(|end| self.memories.contains_key(end));
        if !has_ends && self.purpose != Purpose::Preview {
            Outcome::Orphaned
        } else if self.edges.insert((
            edge.source_id,
            edge.target_id,
            <&str>::from(edge.kind).to_owned(),
        )) {
            Outcome::Stored
        } else {
            Outcome::Repeated
        }
    }
}

async fn erased_actors(tx: &Tx, records: &[Record]) -> Result<HashMap<String, DateTime<Utc>>> {
    let fingerprinter = tx.fingerprinter().await?;
    let actors = records.iter().filter_map(Record::actor_id);
    let actors: HashMap<_, _> = actors
        .map(|actor| (fence::actor_subject(&fingerprinter, actor), actor))
        .collect();
    let receipts = tx
        .find(erasure::Entity)
        .filter(erasure::Column::Subject.eq_any(Vec::from_iter(actors.keys().copied())));
    let receipts = receipts
        .order_by_asc(erasure::Column::ErasedAt)
        .all(tx)
        .await?;
    Ok(receipts
        .into_iter()
        .filter_map(|it| Some((actors[&it.subject].to_owned(), it.erased_at?)))
        .collect())
}

impl Known {
    fn must_belong_to(&self, field: &str, agent: Uuid, actor: &Option<String>) -> Result<()> {
        if (self.agent_id, &self.actor_id) == (agent, actor) {
            return Ok(());
        }
        Err(Code::Conflict.error(format!(
            "{field}: a memory of another agent or actor has this id"
        )))
    }
}
