//! One entry: how it is written, and the bytes that stand for it in the tree.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::error::Result;
use crate::tenant::WriteTx;

/// Something to record, in the transaction that does it.
#[must_use = "an entry does nothing until it is recorded"]
pub struct Entry {
    action: &'static str,
    key: Option<Uuid>,
    agent: Option<Uuid>,
    actor: Option<String>,
    subjects: Vec<Uuid>,
    detail: Value,
}

impl Entry {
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
    pub fn actor(self, actor: Option<&str>) -> Self {
        Self {
            actor: actor.map(Into::into),
            ..self
        }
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
        Self::record_all(vec![self], tx).await
    }

    /// Appends these in order, with one statement.
    pub async fn record_all(entries: Vec<Self>, tx: &WriteTx) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let tenant = tx.tenant();
        let row = |entry: &Self| {
            json!({"id": Uuid::now_v7(), "action": entry.action, "key": entry.key.or(tenant.key_id()), "agent": entry.agent.or(tenant.agent_id()),
   "actor": tenant.actor_id().or(entry.actor.as_deref()), "subjects": entry.subjects, "detail": entry.detail.to_string()})
        };
        // The sort has every pseudonym made before Citus takes the connection for the rows.
        let insert = tx.sql("INSERT INTO audit_entries (org_id, id, action, key_id, agent_id, actor, subjects, detail, person, grant_id)
             SELECT $1, id, action, key, agent, pseudonym, subjects, detail, $3, $4 FROM (SELECT *, pseudonym_of($1, actor) AS pseudonym
                 FROM jsonb_to_recordset($2) e (id uuid, action text, key uuid, agent uuid, actor text, subjects uuid[], detail text)) e
             ORDER BY id");
        insert
            .bind(Value::from_iter(entries.iter().map(row)))
            .bind(tenant.person())
            .bind(tenant.grant_id())
            .execute()
            .await
            .map(drop)
    }
}

/// An entry as it is stored.
pub(super) type Logged = crate::entity::audit_entry::Model;

impl Logged {
    /// The bytes that are hashed: every field, with the org and the entry's place. Sealed logs
    /// depend on this text never changing.
    pub(super) fn leaf(&self, position: u64) -> String {
        let Self {
            org_id,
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
            org_id,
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
