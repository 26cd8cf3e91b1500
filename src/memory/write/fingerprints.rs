//! What a write sent, in a form by which a repeat is known and which tells nothing of the text.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::input::Fields;
use crate::memory::Memory;
use crate::memory::row::object;
use crate::tenant::Fingerprinter;

/// Keyed fingerprints of the fields that the caller gave, before redaction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprints {
    /// Covers its [`Owner`] too.
    pub content: Option<Uuid>,
    pub tags: Option<i64>,
    pub metadata: Option<i64>,
    pub vector: Option<i64>,
}

/// Where a text stands. The same words elsewhere are no repeat.
pub(crate) struct Owner<'a> {
    pub agent: Uuid,
    pub actor: Option<&'a str>,
    pub session: Option<&'a str>,
    pub key: Option<&'a str>,
}

impl<'a> Owner<'a> {
    /// What a message with this id is recorded under, as an idempotency key is.
    pub fn message(&self, fingerprinter: &Fingerprinter, id: &str) -> Uuid {
        let [actor, session] =
            [self.actor, self.session].map(|part| part.unwrap_or_default().as_bytes());
        fingerprinter.fingerprint(&[
            b"message",
            self.agent.as_bytes(),
            actor,
            session,
            id.as_bytes(),
        ])
    }

    pub fn of(memory: &'a Memory) -> Self {
        Self {
            agent: memory.agent_id,
            actor: memory.actor_id.as_deref(),
            session: memory.session_id.as_deref(),
            key: memory.key.as_deref(),
        }
    }
}

impl Fingerprints {
    pub fn of(
        fingerprinter: &Fingerprinter,
        &Owner {
            agent,
            actor,
            session,
            key,
        }: &Owner<'_>,
        fields: &Fields,
    ) -> Self {
        // Zero stands for "empty", which is also what a field that was never given holds.
        let short = |is_empty: bool, bytes: &[u8]| {
            if is_empty {
                0
            } else {
                fingerprinter
                    .fingerprint(&[b"field", bytes])
                    .as_u64_pair()
                    .0 as i64
            }
        };
        let (actor, session) = (
            actor.unwrap_or_default().as_bytes(),
            session.unwrap_or_default().as_bytes(),
        );
        Self {
            content: fields.content.as_ref().map(|text| {
                let mut parts = vec![
                    &b"content"[..],
                    agent.as_bytes(),
                    actor,
                    session,
                    text.as_bytes(),
                ];
                parts.extend(key.map(str::as_bytes));
                fingerprinter.fingerprint(&parts)
            }),
            tags: fields
                .tags
                .as_ref()
                .map(|tags| short(tags.is_empty(), tags.join("\0").as_bytes())),
            metadata: fields.metadata.clone().map(|mut metadata| {
                metadata.sort_all_objects();
                short(metadata == json!({}), metadata.to_string().as_bytes())
            }),
            vector: fields.embedding.as_ref().map(|vector| {
                short(
                    false,
                    &vector
                        .iter()
                        .flat_map(|x| x.to_le_bytes())
                        .collect::<Vec<_>>(),
                )
            }),
        }
    }

    /// As if a caller had sent the memory's text.
    pub fn of_memory(fingerprinter: &Fingerprinter, memory: &Memory) -> Self {
        // No write is a repeat of a passage, which would go with its document.
        if memory.document_id.is_some() {
            return Self::default();
        }
        Self::of(
            fingerprinter,
            &Owner::of(memory),
            &memory.text.clone().into(),
        )
    }

    /// With each field that was not given as an empty one.
    pub(super) fn or_empty(self) -> Self {
        let [tags, metadata, vector] =
            [self.tags, self.metadata, self.vector].map(|given| given.or(Some(0)));
        Self {
            content: self.content.or(Some(Uuid::nil())),
            tags,
            metadata,
            vector,
        }
    }

    /// The columns for what was given. A new text ends the caller's claim on the old vector.
    pub(super) fn values(self) -> Map<String, Value> {
        let mut values = object(json!({
            "content_print": self.content, "tags_print": self.tags, "metadata_print": self.metadata,
            "vector_print": self.vector.or(self.content.map(|_| 0)),
        }));
        values.retain(|_, value| !value.is_null());
        values
    }
}
