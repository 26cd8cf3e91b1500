//! One line of JSON Lines, as the `RememberInput` that will be sent.

use super::mem0::Origin;
use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::fields::Fields;
use crate::memory::Category;

const KNOWN: &str = "content, agentId, actorId, shared, sessionId, category, labels, tags, metadata, \
    observedAt, expiresAt, embedding, idempotencyKey, key, role and messageId";

/// A memory to store. The gateway checks the values; only the shape is checked here.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    pub agent_id: Option<Uuid>,
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<Label>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// As written, so that the gateway sees every digit of every number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedding: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// For a row of mem0's.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// A category, spelled as in the schema, and the confidence in it.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    pub category: String,
    pub confidence: f64,
}

impl Input {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Utc::now())
    }

    /// Whether a line has a field that a chat's message never has.
    pub fn is_meant(fields: &Fields) -> bool {
        [
            "agentId",
            "shared",
            "category",
            "labels",
            "tags",
            "metadata",
            "observedAt",
            "expiresAt",
            "embedding",
            "idempotencyKey",
            "key",
            "messageId",
        ]
        .iter()
        .any(|name| fields.has(name))
    }

    /// Reads the fields of a `RememberInput`.
    pub fn read(mut fields: Fields) -> Result<Self> {
        let names_actor = fields.has("actorId");
        let content = fields.text("content")?;
        let mut input = Self {
            agent_id: fields.take("agentId", "an agent's id; to give its name, use --agent")?,
            content: String::new(),
            actor_id: fields.identifier("actorId")?,
            shared: fields.take("shared", "true or false")?,
            session_id: fields.identifier("sessionId")?,
            category: fields
                .text("category")?
                .map(|name| category("category", &name))
                .transpose()?,
            labels: fields.take("labels", "a list of {\"category\", \"confidence\"}")?,
            tags: fields.take("tags", "a list of strings")?,
            metadata: fields.raw("metadata")?,
            observed_at: fields.time("observedAt")?,
            expires_at: fields.time("expiresAt")?,
            embedding: fields.take("embedding", "a list of numbers")?,
            idempotency_key: fields.identifier("idempotencyKey")?,
            key: fields.identifier("key")?,
            role: fields.text("role")?.map(|role| role.to_ascii_uppercase()),
            message_id: fields.identifier("messageId")?,
            origin: None,
        };
        fields.finish(KNOWN)?;
        input.content = content.context("content: is missing")?;
        // A user id that went missing upstream must not turn a private memory into a shared one.
        if names_actor && input.actor_id.is_none() {
            bail!(
                "actorId: must not be null; to share the memory with all users, give \"shared\": true instead"
            );
        }
        for label in input.labels.iter_mut().flatten() {
            label.category = category("labels: category", &label.category)?;
        }
        Ok(input)
    }
}

fn category(field: &str, name: &str) -> Result<String> {
    if name.to_ascii_lowercase().parse::<Category>().is_err() {
        bail!("{field}: must be FACTUAL, PREFERENCE, BEHAVIORAL, EPISODIC or PROCEDURAL");
    }
    Ok(name.to_ascii_uppercase())
}
