//! What a caller may send, and its limits.

use serde_json::{Value, json};

use crate::check;
use crate::embed::Embedding;
use crate::error::{Code, Error, Result};
use crate::memory::Label;
use crate::pii::{Admitted, FreeText};

pub const MAX_CONTENT_BYTES: usize = 32 * 1024;
pub const MAX_METADATA_BYTES: usize = 16 * 1024;
pub const MAX_METADATA_DEPTH: usize = 16;
pub const MAX_TAGS: usize = 32;
pub const MAX_LABELS: usize = 5;
/// For session ids and idempotency keys.
pub const MAX_ID_BYTES: usize = 512;

/// The parts of a memory that can be revised. `None` means that the caller did not give it.
#[derive(Clone, Default)]
pub struct Fields {
    pub content: Option<String>,
    pub tags: Option<Vec<String>>,
    pub metadata: Option<Value>,
    pub labels: Option<Vec<Label>>,
    pub embedding: Option<Vec<f32>>,
}

impl From<FreeText> for Fields {
    fn from(text: FreeText) -> Self {
        Self {
            content: Some(text.content),
            tags: Some(text.tags),
            metadata: Some(text.metadata),
            ..Self::default()
        }
    }
}

impl Fields {
    /// The given text, with what was not given left empty.
    pub(crate) fn text(&self) -> FreeText {
        FreeText {
            content: self.content.clone().unwrap_or_default(),
            tags: self.tags.clone().unwrap_or_default(),
            metadata: self.metadata.clone().unwrap_or_else(|| json!({})),
        }
    }

    /// The caller's vector, unless it is of a text that was redacted and would still tell of what was removed.
    pub(super) fn usable(
        &self,
        vector: &Option<Embedding>,
        admitted: &Admitted,
    ) -> Option<Embedding> {
        let is_unchanged = self
            .content
            .as_ref()
            .is_none_or(|given| *given == admitted.text.content);
        vector
            .clone()
            .filter(|_| is_unchanged && !admitted.quarantined)
    }
    /// Checks what was given, puts the labels in order, and returns the caller's vector.
    pub(crate) fn check(&mut self, dimension: usize) -> Result<Option<Embedding>> {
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
