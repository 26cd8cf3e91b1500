//! The records of an export. `docs/import-export.md` describes each.

use crate::memory::Role;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::ops::Not;
use uuid::Uuid;

use crate::agents::Agent;
use crate::error::{Code, Result};
use crate::memory::{Label, Memory, RelationshipKind, Status};
use crate::pii::{FreeText, Screened, Verdict};

/// The version of the format, which every record states.
pub const VERSION: u64 = 1;

/// One thing that an org stores.
#[derive(Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum Record {
    Agent(AgentRecord),
    Memory(MemoryRecord),
    Revision(RevisionRecord),
    Relationship(RelationshipRecord),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AgentRecord {
    pub id: Uuid,
    pub name: String,
    pub created_at: DateTime<Utc>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_days: Option<i32>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub extract_facts: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct MemoryRecord {
    pub id: Uuid,
    pub agent_id: Uuid,
    /// Required even when null, so that a field lost on the way cannot make a memory shared.
    #[serde(deserialize_with = "Option::deserialize")]
    pub actor_id: Option<String>,
    pub session_id: Option<String>,
    pub content: String,
    pub tags: Vec<String>,
    pub metadata: Value,
    pub labels: Vec<Label>,
    pub redactions: Vec<String>,
    pub status: Status,
    pub revision: i32,
    pub helpful_votes: i32,
    pub unhelpful_votes: i32,
    pub observed_at: DateTime<Utc>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub superseded_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// Its number in the document that its metadata names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passage: Option<i32>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub extracted: bool,
}

/// What a memory used to say. It is a record of its own because a history has no bound.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RevisionRecord {
    pub memory_id: Uuid,
    pub agent_id: Uuid,
    pub actor_id: Option<String>,
    pub revision: i32,
    pub content: String,
    pub tags: Vec<String>,
    pub metadata: Value,
    pub labels: Vec<Label>,
    pub redactions: Vec<String>,
    pub valid_from: DateTime<Utc>,
    pub valid_until: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RelationshipRecord {
    pub source_id: Uuid,
    pub source_agent_id: Uuid,
    pub kind: RelationshipKind,
    pub target_id: Uuid,
    pub target_agent_id: Uuid,
    pub created_at: DateTime<Utc>,
}

impl Record {
    pub fn agent(
        Agent {
            id,
            name,
            created_at,
            reads,
            retention_days,
            extract_facts,
            ..
        }: Agent,
    ) -> Self {
        Self::Agent(AgentRecord {
            id,
            name,
            created_at,
            reads,
            retention_days,
            extract_facts,
        })
    }
    pub fn memory(memory: &Screened<Memory>) -> Self {
        let FreeText {
            content,
            tags,
            metadata,
        } = memory.text.clone();
        Self::Memory(MemoryRecord {
            id: memory.id,
            agent_id: memory.agent_id,
            actor_id: memory.actor_id.clone(),
            session_id: memory.session_id.clone(),
            content,
            tags,
            metadata,
            labels: memory.labels.clone(),
            redactions: memory.redactions.clone(),
            status: memory.status,
            revision: memory.revision,
            helpful_votes: memory.helpful_votes,
            unhelpful_votes: memory.unhelpful_votes,
            observed_at: memory.observed_at,
            created_at: memory.created_at,
            updated_at: memory.updated_at,
            expires_at: memory.expires_at,
            superseded_at: memory.superseded_at,
            key: memory.key.clone(),
            role: memory.role,
            message_id: memory.message_id.clone(),
            passage: memory.passage,
            extracted: memory.extracted,
        })
    }

    /// A past revision, read as a memory that held from `updated_at` until `superseded_at`.
    pub fn revision(past: &Screened<Memory>) -> Self {
        let FreeText {
            content,
            tags,
            metadata,
        } = past.text.clone();
        Self::Revision(RevisionRecord {
            memory_id: past.id,
            agent_id: past.agent_id,
            actor_id: past.actor_id.clone(),
            revision: past.revision,
            content,
            tags,
            metadata,
            labels: past.labels.clone(),
            redactions: past.redactions.clone(),
            valid_from: past.updated_at,
            valid_until: past.superseded_at.unwrap_or(past.updated_at),
        })
    }

    /// The memory, or the past revision read as one, that the record holds.
    pub fn to_memory(&self) -> Option<Memory> {
        let text = self.fields()?.text();
        match self {
            Self::Memory(record) => Some(Memory {
                prints: Vec::new(),
                id: record.id,
                agent_id: record.agent_id,
                actor_id: record.actor_id.clone(),
                session_id: record.session_id.clone(),
                text,
                labels: record.labels.clone(),
                status: record.status,
                redactions: record.redactions.clone(),
                revision: record.revision,
                helpful_votes: record.helpful_votes,
                unhelpful_votes: record.unhelpful_votes,
                observed_at: record.observed_at,
                created_at: record.created_at,
                updated_at: record.updated_at,
                expires_at: record.expires_at,
                superseded_at: record.superseded_at,
                verdict: Verdict::default(),
                key: record.key.clone(),
                role: record.role,
                message_id: record.message_id.clone(),
                document_id: None,
                passage: record.passage,
                extracted: record.extracted,
            }),
            Self::Revision(past) => Some(Memory {
                id: past.memory_id,
                actor_id: past.actor_id.clone(),
                text,
                labels: past.labels.clone(),
                redactions: past.redactions.clone(),
                revision: past.revision,
                updated_at: past.valid_from,
                superseded_at: Some(past.valid_until),
                ..Memory::default()
            }),
            Self::Agent(_) | Self::Relationship(_) => None,
        }
    }

    /// Its `type`.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// What it adds, or adds to.
    pub fn subjects(&self) -> Vec<Uuid> {
        match self {
            Self::Agent(agent) => vec![agent.id],
            Self::Memory(memory) => vec![memory.id],
            Self::Revision(past) => vec![past.memory_id],
            Self::Relationship(edge) => vec![edge.source_id, edge.target_id],
        }
    }

    pub fn to_json(&self) -> Value {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u64,
            #[serde(flatten)]
            record: &'a Record,
        }
        serde_json::json!(Versioned {
            version: VERSION,
            record: self
        })
    }

    /// Checks the version and the shape.
    pub fn from_json(record: Value) -> Result<Self> {
        let Value::Object(mut fields) = record else {
            return Err(Code::BadInput.error("must be a JSON object"));
        };
        if fields
            .remove("version")
            .and_then(|version| version.as_u64())
            != Some(VERSION)
        {
            return Err(
                Code::BadInput.error(format!("version: this gateway reads version {VERSION}"))
            );
        }
        match fields.remove("type").as_ref().and_then(Value::as_str) {
            Some("agent") => read(fields).map(Self::Agent),
            Some("memory") => read(fields).map(Self::Memory),
            Some("revision") => read(fields).map(Self::Revision),
            Some("relationship") => read(fields).map(Self::Relationship),
            _ => Err(Code::BadInput.error("type: must be agent, memory, revision or relationship")),
        }
    }
}

/// serde's own messages quote the value, which may be a memory's text.
fn read<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let cause = error.inner().to_string();
        let path: String = error.path().to_string().chars().take(60).collect();
        Code::BadInput.error(match cause.strip_prefix("missing field ") {
            Some(field) => format!("{}: is missing", field.trim_matches('`')),
            None if cause.starts_with("unknown field") => format!("{path}: no such field"),
            None => format!("{path}: not a value that an export has here"),
        })
    })
}
