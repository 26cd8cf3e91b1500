//! What a caller may send, and its limits.

use chrono::{DateTime, Utc};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    check,
    embed::Embedding,
    error::{Code, Error, Result},
    memory::Label,
    tenant::ActorId,
};

pub const MAX_CONTENT_BYTES: usize = 32 * 1024;
pub const MAX_METADATA_BYTES: usize = 16 * 1024;
pub const MAX_METADATA_DEPTH: usize = 16;
pub const MAX_TAGS: usize = 32;
pub const MAX_LABELS: usize = 5;
/// For session ids and idempotency keys.
pub const MAX_ID_BYTES: usize = 512;

/// A memory to store.
pub struct NewMemory {
    pub agent_id: Uuid,
    pub actor: Option<ActorId>,
    pub session_id: Option<String>,
    pub observed_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    pub idempotency_key: Option<String>,
    /// Its `content` must be given.
    pub fields: Fields,
}

/// The parts of a memory that can be revised. `None` means that the caller did not give it.
#[derive(Clone, Default)]
pub struct Fields {
    pub content: Option<String>,
    pub tags: Option<Vec<String>>,
    pub metadata: Option<Value>,
    pub labels: Option<Vec<Label>>,
    pub embedding: Option<Vec<f32>>,
}

impl NewMemory {
    pub(super) fn check(&self) -> Result<()> {
        for (field, id) in [
            ("sessionId", &self.session_id),
            ("idempotencyKey", &self.idempotency_key),
        ] {
            id.iter()
                .try_for_each(|id| check::filled(field, id, MAX_ID_BYTES))?;
        }
        check::filled(
            "content",
            self.fields.content.as_deref().unwrap_or_default(),
            MAX_CONTENT_BYTES,
        )
    }
}

impl Fields {
    /// Checks what was given, puts the labels in order, and returns the caller's vector.
    pub(in crate::memory) fn check(&mut self, dimension: usize) -> Result<Option<Embedding>> {
        if let Some(content) = &self.content {
            check::filled("content", content, MAX_CONTENT_BYTES)?;
        }
        if let Some(tags) = &self.tags {
            check::at_most("tags", tags.len(), MAX_TAGS)?;
            for (at, tag) in tags.iter().enumerate() {
                check::filled(&format!("tags[{at}]"), tag, check::MAX_NAME_BYTES)?;
            }
        }
        match &self.metadata {
            Some(metadata @ Value::Object(_)) => check_json("metadata", metadata)?,
            Some(_) => return Err(Code::BadInput.error("metadata: must be a JSON object")),
            None => {}
        }
        if let Some(labels) = &mut self.labels {
            check_labels(labels)?;
            labels.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        }
        self.embedding
            .clone()
            .map(|vector| embedding(vector, dimension))
            .transpose()
    }
}

/// A caller's vector, scaled to unit length.
pub fn embedding(vector: Vec<f32>, dimension: usize) -> Result<Embedding> {
    Embedding::new(vector, dimension)
        .map_err(|cause| Code::BadInput.error(format!("embedding: {cause}")))
}

fn check_labels(labels: &[Label]) -> Result<()> {
    check::at_most("labels", labels.len(), MAX_LABELS)?;
    if labels.is_empty() {
        return Err(Code::BadInput.error("labels: give at least one, or leave the field out"));
    }
    for (at, label) in labels.iter().enumerate() {
        if !(0.0..=1.0).contains(&label.confidence) {
            return Err(
                Code::BadInput.error(format!("labels[{at}].confidence: must be from 0 to 1"))
            );
        }
        if labels[..at]
            .iter()
            .any(|earlier| earlier.category == label.category)
        {
            return Err(Code::BadInput.error(format!("labels[{at}].category: given twice")));
        }
    }
    Ok(())
}

/// JSON that Postgres will store and give back unchanged.
pub fn check_json(field: &str, value: &Value) -> Result<()> {
    check_json_parts(field, value, 0)?;
    if serde_json::to_vec(value).map_err(Error::internal)?.len() > MAX_METADATA_BYTES {
        return Err(Code::LimitExceeded.error(format!(
            "{field}: longer than {MAX_METADATA_BYTES} bytes as JSON"
        )));
    }
    Ok(())
}

fn check_json_parts(field: &str, value: &Value, depth: usize) -> Result<()> {
    let text = |text: &str| check::storable(field, text, MAX_METADATA_BYTES);
    let inner = |value| check_json_parts(field, value, depth + 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth >= MAX_METADATA_DEPTH => {
            Err(Code::LimitExceeded.error(format!(
                "{field}: nested more than {MAX_METADATA_DEPTH} deep"
            )))
        }
        Value::Array(items) => items.iter().try_for_each(inner),
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(key, value)| text(key).and_then(|()| inner(value))),
        Value::String(string) => text(string),
        _ => Ok(()),
    }
}
