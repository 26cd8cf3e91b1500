//! A new memory on its way in: as it was sent, and once it is checked and fingerprinted.

use chrono::{DateTime, SubsecRound, Utc};
use serde_json::json;
use uuid::Uuid;

use super::input::{Fields, MAX_CONTENT_BYTES, MAX_ID_BYTES};
use crate::check;
use crate::embed::Embedding;
use crate::error::{Code, Result};
use crate::memory::whom;
use crate::memory::write::Fingerprints;
use crate::memory::{Category, Label, Memory};
use crate::pii::Admitted;
use crate::request::Caller;
use crate::tenant::{ActorId, Fingerprinter};

/// A memory to store.
#[derive(Default)]
pub struct NewMemory {
    pub agent_id: Uuid,
    pub actor: Option<ActorId>,
    /// Whether it is meant for all end users, if the caller said.
    pub shared: Option<bool>,
    pub session_id: Option<String>,
    pub observed_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    pub idempotency_key: Option<String>,
    /// Its `content` must be given.
    pub fields: Fields,
}

impl NewMemory {
    fn check(&self) -> Result<()> {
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

/// A new memory that has passed every check that needs no database.
pub(super) struct Draft {
    pub input: NewMemory,
    pub id: Uuid,
    pub actor_id: Option<String>,
    pub observed_at: DateTime<Utc>,
    pub given_vector: Option<Embedding>,
    pub fingerprints: Fingerprints,
    /// Fingerprints of the idempotency key and of the whole request, if there is a key.
    pub idempotency: Option<(Uuid, Uuid)>,
}

impl Draft {
    /// `replaces` is the memory that this one supersedes, which is part of the request.
    pub(super) fn new(
        caller: &Caller,
        fingerprinter: &Fingerprinter,
        mut input: NewMemory,
        replaces: Option<Uuid>,
    ) -> Result<Self> {
        input.check()?;
        let given_vector = input
            .fields
            .check(caller.services.embedder.model().dimension)?;
        let actor = match (
            caller.tenant.actor_id(),
            input.actor.as_ref().map(|actor| actor.as_str()),
        ) {
            (Some(own), Some(named)) if own != named => {
                return Err(Code::Forbidden.error("actorId: this caller is bound to another actor"));
            }
            (own, named) => own.or(named),
        };
        match (input.shared, actor) {
            (Some(true), Some(_)) if input.actor.is_some() => {
                return Err(
                    Code::BadInput.error("shared: give either actorId or shared: true, not both")
                );
            }
            (Some(true), Some(_)) => {
                return Err(Code::Forbidden
                    .error("shared: a caller bound to an actor cannot write a shared memory"));
            }
            (Some(false), None) => return Err(whom::unsaid_in_write()),
            _ => {}
        }
        let fingerprints = Fingerprints::of(
            fingerprinter,
            input.agent_id,
            actor,
            input.session_id.as_deref(),
            &input.fields,
        );
        let idempotency = input.idempotency_key.as_ref().map(|key| {
            let Fingerprints {
                content,
                tags,
                metadata,
                vector,
            } = fingerprints;
            let request = json!([
                content,
                tags,
                metadata,
                vector,
                input.fields.labels,
                input.observed_at,
                input.expires_at,
                replaces
            ]);
            (
                fingerprinter.fingerprint(&[
                    b"key",
                    input.agent_id.as_bytes(),
                    actor.unwrap_or_default().as_bytes(),
                    key.as_bytes(),
                ]),
                fingerprinter.fingerprint(&[b"request", request.to_string().as_bytes()]),
            )
        });
        Ok(Self {
            id: Uuid::now_v7(),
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
        self.input.session_id.is_some() && self.idempotency.is_some()
    }

    /// The memory that this draft would be, made of nothing but what the caller sent.
    pub(super) fn as_memory(&self, admitted: &Admitted) -> Memory {
        let now = Utc::now().trunc_subsecs(6);
        Memory {
            id: self.id,
            agent_id: self.input.agent_id,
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
