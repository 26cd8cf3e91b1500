//! A write on its way in: checked, fingerprinted, and put through the org's PII policy.

use chrono::{DateTime, SubsecRound, Utc};
use serde_json::{Value, json};
use uuid::Uuid;

use super::input::{Fields, NewMemory};
use crate::{
    access::Caller,
    embed::Embedding,
    error::{Code, Result},
    memory::{Category, Label, Memory, Status},
    pii::{self, Admitted, FreeText, Policy},
    tenant::Fingerprinter,
};

/// Keyed fingerprints of the fields that the caller gave, before redaction.
#[derive(Clone, Copy)]
pub(in crate::memory) struct Prints {
    /// Covers the agent, the actor and the session too.
    pub content: Option<Uuid>,
    pub tags: Option<i64>,
    pub metadata: Option<i64>,
    pub vector: Option<i64>,
}

impl Prints {
    pub fn of(
        printer: &Fingerprinter,
        agent: Uuid,
        actor: Option<&str>,
        session: Option<&str>,
        fields: &Fields,
    ) -> Self {
        // Zero stands for "empty", which is also what a field that was never given holds.
        let short = |is_empty: bool, bytes: &[u8]| {
            if is_empty {
                0
            } else {
                printer.print(&[b"field", bytes]).as_u64_pair().0 as i64
            }
        };
        let (actor, session) = (
            actor.unwrap_or_default().as_bytes(),
            session.unwrap_or_default().as_bytes(),
        );
        Self {
            content: fields.content.as_ref().map(|text| {
                printer.print(&[
                    b"content",
                    agent.as_bytes(),
                    actor,
                    session,
                    text.as_bytes(),
                ])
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
}

impl Fields {
    /// The given text, with what was not given left empty, after the policy.
    pub(in crate::memory) fn admit(&self, policy: &Policy, private: bool) -> Result<Admitted> {
        let text = FreeText {
            content: self.content.clone().unwrap_or_default(),
            tags: self.tags.clone().unwrap_or_default(),
            metadata: self
                .metadata
                .clone()
                .unwrap_or_else(|| Value::Object(Default::default())),
        };
        policy.admit(text, private)
    }
}

/// A new memory that has passed every check that needs no database.
pub(super) struct Draft {
    pub input: NewMemory,
    pub id: Uuid,
    pub actor_id: Option<String>,
    pub observed_at: DateTime<Utc>,
    pub given_vector: Option<Embedding>,
    pub prints: Prints,
    /// Fingerprints of the idempotency key and of the whole request, if there is a key.
    pub idempotency: Option<(Uuid, Uuid)>,
}

impl Draft {
    /// `replaces` is the memory that this one supersedes, which is part of the request.
    pub(super) fn new(
        caller: &Caller,
        printer: &Fingerprinter,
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
        let prints = Prints::of(
            printer,
            input.agent_id,
            actor,
            input.session_id.as_deref(),
            &input.fields,
        );
        let idempotency = input.idempotency_key.as_ref().map(|key| {
            let Prints {
                content,
                tags,
                metadata,
                vector,
            } = prints;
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
                printer.print(&[
                    b"key",
                    input.agent_id.as_bytes(),
                    actor.unwrap_or_default().as_bytes(),
                    key.as_bytes(),
                ]),
                printer.print(&[b"request", request.to_string().as_bytes()]),
            )
        });
        Ok(Self {
            id: Uuid::now_v7(),
            actor_id: actor.map(str::to_owned),
            observed_at: input
                .observed_at
                .unwrap_or_else(|| Utc::now().trunc_subsecs(6)),
            given_vector,
            prints,
            idempotency,
            input,
        })
    }

    /// The memory that this draft would be, made of nothing but what the caller sent.
    pub(super) fn as_memory(&self, admitted: &Admitted) -> Memory {
        let now = Utc::now().trunc_subsecs(6);
        Memory {
            id: self.id,
            agent_id: self.input.agent_id,
            actor_id: self.actor_id.clone(),
            session_id: self.input.session_id.clone(),
            text: admitted.text.clone(),
            labels: self
                .input
                .fields
                .labels
                .clone()
                .unwrap_or_else(|| vec![Label::certain(Category::default())]),
            status: if admitted.quarantined {
                Status::Quarantined
            } else {
                Status::Active
            },
            redactions: names(admitted.redactions),
            revision: 1,
            helpful_votes: 0,
            unhelpful_votes: 0,
            observed_at: self.observed_at,
            created_at: now,
            updated_at: now,
            expires_at: self.input.expires_at,
            superseded_at: None,
            verdict: pii::Verdict::default(),
        }
    }
}

pub(super) fn names(categories: pii::Categories) -> Vec<String> {
    categories
        .iter()
        .map(|category| category.name().to_owned())
        .collect()
}
