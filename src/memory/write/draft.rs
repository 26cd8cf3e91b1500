//! A new memory on its way in: as it was sent, and once it is checked and fingerprinted.

use chrono::{DateTime, SubsecRound, Utc};
use serde_json::json;
use uuid::Uuid;

use super::fingerprints::Owner;
use super::input::{Fields, MAX_CONTENT_BYTES, MAX_ID_BYTES};
use crate::blocking::SMALL;
use crate::check;
use crate::embed::Embedding;
use crate::error::Result;
use crate::memory::whom;
use crate::memory::write::Fingerprints;
use crate::memory::{Category, Label, Memory};
use crate::pii::Admitted;
use crate::request::Caller;
use crate::tenant::{ActorId, Fingerprinter};
use crate::{agents::Choice, memory::Role};
use serde_json::Value;

/// A memory to store.
#[derive(Clone, Default)]
pub struct NewMemory {
    pub agent: Choice,
    pub actor: Option<ActorId>,
    /// Whether it is meant for all end users, if the caller said.
    pub shared: Option<bool>,
    pub session_id: Option<String>,
    pub observed_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    pub idempotency_key: Option<String>,
    pub key: Option<String>,
    pub role: Option<Role>,
    /// The caller's id for this turn in its session.
    pub message_id: Option<String>,
    pub is_extracted: bool,
    /// Its `content` must be given.
    pub fields: Fields,
}

impl NewMemory {
    /// Whether it brings its vector, and has so little text that nothing about it is slow.
    pub(super) fn is_small(&self) -> bool {
        self.fields.embedding.is_some() && self.fields.text().size() < SMALL
    }

    pub(super) fn check(&self) -> Result<()> {
        for (field, id) in [
            ("sessionId", &self.session_id),
            ("idempotencyKey", &self.idempotency_key),
            ("key", &self.key),
            ("id", &self.message_id),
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

/// A new memory that has passed every check that needs no database.
pub(super) struct Draft {
    pub input: NewMemory,
    pub id: Uuid,
    pub agent_id: Uuid,
    pub actor_id: Option<String>,
    pub observed_at: DateTime<Utc>,
    pub given_vector: Option<Embedding>,
    pub fingerprints: Fingerprints,
    /// Fingerprints of the idempotency key and of the whole request, if there is a key.
    pub idempotency: Option<(Uuid, Uuid)>,
    /// A fingerprint of its key, with its agent and actor.
    pub key_print: Option<Uuid>,
}

impl Draft {
    /// `replaces` is the memory that this one supersedes, which is part of the request.
    pub(super) fn new(
        caller: &Caller,
        fingerprinter: &Fingerprinter,
        mut input: NewMemory,
        agent_id: Uuid,
        replaces: Option<Uuid>,
    ) -> Result<Self> {
        let given_vector = input
            .fields
            .check(caller.services.embedder.model().dimension)?;
        let actor = whom::in_write(&caller.tenant, input.actor.as_ref(), input.shared)?;
        let owner = Owner {
            agent: agent_id,
            actor,
            session: input.session_id.as_deref(),
            key: input.key.as_deref(),
        };
        let fingerprints = Fingerprints::of(fingerprinter, &owner, &input.fields);
        let within_owner = |kind: &[u8], name: &str| {
            fingerprinter.fingerprint(&[
                kind,
                agent_id.as_bytes(),
                actor.unwrap_or_default().as_bytes(),
                name.as_bytes(),
            ])
        };
        let of_request = |request: Value| {
            fingerprinter.fingerprint(&[b"request", request.to_string().as_bytes()])
        };
        let Fingerprints {
            content,
            tags,
            metadata,
            vector,
        } = fingerprints;
        // A client that sends a message again may well give it another time.
        let of_message = input.message_id.as_ref().map(|id| {
            (
                owner.message(fingerprinter, id),
                of_request(json!([content, input.role])),
            )
        });
        let idempotency = of_message.or_else(|| {
            let key = within_owner(b"key", input.idempotency_key.as_ref()?);
            Some((
                key,
                of_request(json!([
                    content,
                    tags,
                    metadata,
                    vector,
                    input.fields.labels,
                    input.observed_at,
                    input.expires_at,
                    replaces
                ])),
            ))
        });
        Ok(Self {
            id: Uuid::now_v7(),
            agent_id,
            key_print: input
                .key
                .as_ref()
                .map(|key| within_owner(b"memory key", key)),
            actor_id: actor.map(str::to_owned),
            observed_at: input
                .observed_at
                .unwrap_or_else(|| Utc::now().trunc_subsecs(6)),
            given_vector,
            fingerprints,
            idempotency,
            input,
        })
    }

    /// Whether it names no end user, and does not say that it is shared.
    pub(super) fn is_unsaid(&self) -> bool {
        self.actor_id.is_none() && self.input.shared.is_none()
    }

    /// Whether it is an event of its own in a conversation, where the same words may well recur.
    pub(super) fn is_turn(&self) -> bool {
        self.input.role.is_some() || (self.input.session_id.is_some() && self.idempotency.is_some())
    }

    /// The memory that this draft would be, made of nothing but what the caller sent.
    pub(super) fn as_memory(&self, admitted: &Admitted) -> Memory {
        let now = Utc::now().trunc_subsecs(6);
        Memory {
            id: self.id,
            agent_id: self.agent_id,
            key: self.input.key.clone(),
            role: self.input.role,
            message_id: self.input.message_id.clone(),
            extracted: self.input.is_extracted,
            actor_id: self.actor_id.clone(),
            session_id: self.input.session_id.clone(),

            labels: self
                .input
                .fields
                .labels
                .clone()
                .unwrap_or_else(|| vec![Label::certain(Category::default())]),

            revision: 1,

            observed_at: self.observed_at,
            created_at: now,
            updated_at: now,
            expires_at: self.input.expires_at,
            ..Memory::default()
        }
        .admitted(admitted)
    }
}
