//! One entry: how it is written, and the bytes that stand for it in the tree.

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{error::Result, memory::Memory, tenant::WriteTx};

/// Something to record, in the transaction that does it.
#[must_use = "an entry does nothing until it is recorded"]
pub struct Entry<'a> {
    action: &'static str,
    key: Option<Uuid>,
    agent: Option<Uuid>,
    actor: Option<&'a str>,
    subjects: Vec<Uuid>,
    detail: Value,
}

impl<'a> Entry<'a> {
    /// `action` reads like `memory.update`.
    pub fn new(action: &'static str) -> Self {
        Self {
            action,
            key: None,
            agent: None,
            actor: None,
            subjects: Vec::new(),
            detail: json!({}),
        }
    }

    /// An entry about these memories, with their agent and actor if they all have the same.
    pub fn about(action: &'static str, memories: impl IntoIterator<Item = &'a Memory>) -> Self {
        let memories: Vec<_> = memories.into_iter().collect();
        let agent = memories.first().map(|first| first.agent_id);
        let actor = memories.first().and_then(|first| first.actor_id.as_deref());
        Self::new(action)
            .subjects(memories.iter().map(|memory| memory.id))
            .agent(agent.filter(|agent| memories.iter().all(|memory| memory.agent_id == *agent)))
            .actor(actor.filter(|_| {
                memories
                    .iter()
                    .all(|memory| memory.actor_id.as_deref() == actor)
            }))
    }

    /// The ids of what was acted on.
    pub fn subjects(self, ids: impl IntoIterator<Item = Uuid>) -> Self {
        Self {
            subjects: ids.into_iter().collect(),
            ..self
        }
    }

    pub fn agent(self, agent: impl Into<Option<Uuid>>) -> Self {
        Self {
            agent: agent.into(),
            ..self
        }
    }

    /// The end user concerned, who is logged under a pseudonym. A bound caller's own comes first.
    pub fn actor(self, actor: Option<&'a str>) -> Self {
        Self { actor, ..self }
    }

    /// More facts. Never memory text or an actor's id: nothing here can ever be erased.
    pub fn detail(self, detail: Value) -> Self {
        Self { detail, ..self }
    }

    /// The key concerned, when the transaction is not that key's own.
    pub(super) fn key(self, key: Uuid) -> Self {
        Self {
            key: Some(key),
            ..self
        }
    }

    /// Appends the entry. It takes no lock that another writer needs.
    pub async fn record(self, tx: &WriteTx) -> Result<()> {
        let tenant = tx.tenant();
        tx.sql(
            "WITH known AS (SELECT pseudonym FROM audit_pseudonyms WHERE org_id = $1 AND actor_id = $6 LIMIT 1),
             made AS (
                 INSERT INTO audit_pseudonyms (org_id, actor_id)
                 SELECT $1, $6 WHERE $6 IS NOT NULL AND NOT EXISTS (SELECT FROM known) RETURNING pseudonym)
             INSERT INTO audit_entries (org_id, id, action, key_id, agent_id, actor, subjects, detail, person, grant_id)
             VALUES ($1, $2, $3, $4, $5, (SELECT * FROM known UNION ALL SELECT * FROM made), $7, $8, $9, $10)",
        )
        .bind(Uuid::now_v7())
        .bind(self.action)
        .bind(self.key.or(tenant.key_id()))
        .bind(self.agent.or(tenant.agent_id()))
        .bind(tenant.actor_id().or(self.actor))
        .bind(self.subjects)
        .bind(self.detail.to_string())
        .bind(tenant.person())
        .bind(tenant.grant_id())
        .execute()
        .await?;
        Ok(())
    }
}

/// The columns of `e` that make a [`Logged`].
pub(super) const COLUMNS: &str = "e.id, e.at, e.action, e.key_id, e.person, e.grant_id, e.agent_id, e.actor, e.subjects, e.detail";

/// An entry as it is stored.
#[derive(FromQueryResult)]
pub struct Logged {
    pub id: Uuid,
    pub at: DateTime<Utc>,
    pub action: String,
    pub key_id: Option<Uuid>,
    pub person: Option<String>,
    pub grant_id: Option<Uuid>,
    pub agent_id: Option<Uuid>,
    pub actor: Option<Uuid>,
    pub subjects: Vec<Uuid>,
    pub detail: String,
}

impl Logged {
    /// The bytes that are hashed: every field, with the org and the entry's place. Sealed logs
    /// depend on this text never changing.
    pub(super) fn leaf(&self, org: Uuid, position: u64) -> String {
        let Self {
            id,
            at,
            action,
            key_id,
            person,
            grant_id,
            agent_id,
            actor,
            subjects,
            detail,
        } = self;
        json!([
            org,
            position,
            id,
            at.timestamp_micros(),
            action,
            key_id,
            person,
            grant_id,
            agent_id,
            actor,
            subjects,
            detail
        ])
        .to_string()
    }
}
