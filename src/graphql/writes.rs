//! Storing, revising, relating and forgetting memories.

use super::{
    enums::Role,
    filter::{self, MemoryFilter},
};
use crate::memory::write::Forgetting;
use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::enums::{Category, RelationshipKind};
use super::memory::{Label, Memory, Relationship};
use super::scalars::{self, Json, Time};
use super::{Access, errors};
use crate::error::{Code, Error, Result};
use crate::memory::write::input::Fields;
use crate::memory::write::{Change, NewMemory, Preview, Remembered};
use crate::memory::{self, Deleter, Writer};
use crate::request::View;

/// A memory to store.
#[derive(InputObject)]
struct RememberInput {
    /// The agent, by id. With neither this nor `agent`: the credential's own, or else the one named `default`.
    agent_id: Option<ID>,
    /// The agent, by name. A caller with `agent:manage` makes it by writing to it.
    agent: Option<String>,

    /// The text; at most 32 KiB.
    content: String,
    /// The end user it is private to. Left out, it is the bound actor's.
    actor_id: MaybeUndefined<String>,
    /// Meant for all end users of the agent. In an agent that holds private memories, a write needs this or an actor.
    shared: Option<bool>,
    /// The conversation it came from.
    session_id: Option<String>,
    /// Short for one label with confidence 1. FACTUAL when both are left out.
    category: Option<Category>,
    /// One to five categories, each with a confidence.
    labels: Option<Vec<Label>>,
    /// At most 32, of at most 256 bytes each.
    tags: Option<Vec<String>>,
    /// A JSON object; at most 16 KiB.
    metadata: Option<Json>,
    /// When the thing it tells of was seen. Now when left out.
    observed_at: Option<Time>,
    /// When it vanishes. It lasts when left out.
    expires_at: Option<Time>,
    /// A vector from the configured model, for callers that already have one.
    embedding: Option<Vec<f32>>,
    /// Sending the same write with this key again replays the result; another write with it is a `CONFLICT`. Keys are per agent and actor. With a `sessionId`, a write under a new key is never a repeat.
    idempotency_key: Option<String>,
    /// At most one active memory of an agent and actor has a key, so writing it again supersedes. An end user's keyed memories are their profile. A key is never redacted.
    key: Option<String>,
    /// Makes it a turn of a conversation, which is never a repeat. `addMessages` is the easier way.
    role: Option<Role>,
    /// For a turn, what `MessageInput.id` is. It takes the place of `idempotencyKey`.
    message_id: Option<String>,
}

/// A change to a memory. Fields left out keep their values.
#[derive(InputObject)]
struct UpdateMemoryInput {
    /// The memory to change.
    id: ID,
    /// New text.
    content: Option<String>,
    /// Replaces all the tags.
    tags: Option<Vec<String>>,
    /// Replaces all the metadata.
    metadata: Option<Json>,
    /// Short for one label with confidence 1.
    category: Option<Category>,
    /// Replaces all the labels.
    labels: Option<Vec<Label>>,
    /// When it vanishes. Null makes it last.
    expires_at: MaybeUndefined<Time>,
    /// The vector of its text, from the configured model.
    embedding: Option<Vec<f32>>,
    /// `CONFLICT` unless the memory is at this revision.
    expected_revision: Option<i32>,
    /// True marks it SUPERSEDED, for when it no longer holds and there is no replacement to link.
    superseded: Option<bool>,
}

/// An edge to add.
#[derive(InputObject)]
struct RelateInput {
    /// Where the edge starts.
    source_id: ID,
    /// Where the edge ends.
    target_id: ID,
    /// How the source stands to the target.
    kind: RelationshipKind,
}

/// What a write does.
#[derive(SimpleObject)]
struct WritePreview {
    /// It repeats an active memory, so nothing new is stored.
    duplicate: bool,
    /// The org's PII policy holds it for review.
    quarantined: bool,
    /// It is private to an actor.
    private: bool,
    /// Categories that are redacted, spelled as in the placeholders.
    redactions: Vec<String>,
}

/// The result of storing one memory.
#[derive(SimpleObject)]
#[graphql(complex)]
pub(super) struct RememberResult {
    /// Null when the memory was quarantined, or a message had no text. Without `memory:read`, it holds only its id and what the caller sent.
    memory: Option<Memory>,
    #[graphql(flatten)]
    report: WritePreview,
}

#[async_graphql::ComplexObject]
impl RememberResult {
    /// Open conflicts between this memory and others, at most five. Always empty without `memory:read`.
    async fn conflicts(&self) -> Result<Vec<super::conflicts::Conflict>> {
        match &self.memory {
            Some(memory) => memory.conflicts_if_readable().await,
            None => Ok(Vec::new()),
        }
    }
}

impl From<Preview> for WritePreview {
    fn from(
        Preview {
            duplicate,
            quarantined,
            private,
            redactions,
        }: Preview,
    ) -> Self {
        Self {
            duplicate,
            quarantined,
            private,
            redactions,
        }
    }
}

impl RememberResult {
    pub(super) fn new(view: &View, result: Remembered) -> Self {
        Self {
            memory: result.memory.map(|shown| Memory::new(view, shown)),
            report: result.report.into(),
        }
    }
}

fn labels(
    category: Option<Category>,
    labels: Option<Vec<Label>>,
) -> Result<Option<Vec<memory::Label>>> {
    if category.is_some() && labels.is_some() {
        return Err(Code::BadInput.error("category: give either category or labels, not both"));
    }
    let read = |label: Label| memory::Label {
        category: label.category.into(),
        confidence: label.confidence,
    };
    let certain = category.map(|category| vec![memory::Label::certain(category.into())]);
    Ok(certain.or(labels.map(|labels| labels.into_iter().map(read).collect())))
}

impl RememberInput {
    fn read(self, ctx: &Context<'_>) -> Result<NewMemory> {
        Ok(NewMemory {
            agent: scalars::agent(self.agent_id, self.agent)?,
            key: self.key,
            role: self.role.map(Into::into),
            message_id: self.message_id,
            is_extracted: false,
            actor: scalars::actor("actorId", self.actor_id)?,
            shared: self.shared,
            session_id: self.session_id,
            observed_at: self.observed_at.map(|time| time.0),
            expires_at: self.expires_at.map(|time| time.0),
            idempotency_key: self.idempotency_key,
            fields: Fields {
                content: Some(self.content),
                tags: self.tags,
                metadata: self
                    .metadata
                    .map(|json| json.exact(ctx, "metadata"))
                    .transpose()?,
                labels: labels(self.category, self.labels)?,
                embedding: self.embedding,
            },
        })
    }
}

fn read_batch(ctx: &Context<'_>, inputs: Vec<RememberInput>) -> Result<Vec<NewMemory>> {
    let read = |(at, input): (usize, RememberInput)| {
        input
            .read(ctx)
            .map_err(|error| errors::in_batch(error.at(at)))
    };
    inputs.into_iter().enumerate().map(read).collect()
}

#[derive(Default)]
pub struct WriteQuery;

#[Object]
impl WriteQuery {
    /// What `rememberMany` would do with these inputs, without storing anything. The nil UUID stands for an agent that is yet to be made.
    async fn preview_writes(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 100.")] inputs: Vec<RememberInput>,
    ) -> Result<Option<Vec<WritePreview>>> {
        let previews = ctx
            .permit::<Writer>()?
            .preview(read_batch(ctx, inputs)?)
            .await
            .map_err(errors::in_batch)?;
        Ok(Some(previews.into_iter().map(Into::into).collect()))
    }
}

#[derive(Default)]
pub struct WriteMutation;

#[Object]
impl WriteMutation {
    /// Stores a memory. If it repeats every given field of an active one, that one is returned instead.
    async fn remember(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The memory.")] input: RememberInput,
    ) -> Result<Option<RememberResult>> {
        let mut results = ctx
            .permit::<Writer>()?
            .remember(vec![input.read(ctx)?])
            .await
            .map_err(Error::without_item)?;
        Ok(results
            .pop()
            .map(|result| RememberResult::new(&ctx.view().later(), result)))
    }

    /// All or nothing; results in input order.
    async fn remember_many(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "At most 100.")] inputs: Vec<RememberInput>,
    ) -> Result<Option<Vec<RememberResult>>> {
        let results = ctx
            .permit::<Writer>()?
            .remember(read_batch(ctx, inputs)?)
            .await
            .map_err(errors::in_batch)?;
        let view = ctx.view().later();
        Ok(Some(
            results
                .into_iter()
                .map(|result| RememberResult::new(&view, result))
                .collect(),
        ))
    }

    /// Revises an active memory and keeps what it said in its history. Fields left out keep their values. Null if the change was quarantined.
    async fn update_memory(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The change.")] input: UpdateMemoryInput,
    ) -> Result<Option<Memory>> {
        let writer = ctx.permit::<Writer>()?;
        let change = Change {
            id: scalars::uuid("id", &input.id)?,
            expires_at: input.expires_at.map_value(|time| time.0).into(),
            expected_revision: input.expected_revision,
            supersedes: input.superseded == Some(true),
            fields: Fields {
                content: input.content,
                tags: input.tags,
                metadata: input
                    .metadata
                    .map(|json| json.exact(ctx, "metadata"))
                    .transpose()?,
                labels: labels(input.category, input.labels)?,
                embedding: input.embedding,
            },
        };
        Ok(writer
            .update(change)
            .await?
            .map(|shown| Memory::touched(&ctx.view().later(), shown)))
    }

    /// Stores a memory in place of an active one, which becomes SUPERSEDED and is linked from the new one. Without `memory:read`, the result shows only its id.
    async fn supersede(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The memory that no longer holds.")] id: ID,
        #[graphql(
            desc = "What holds instead, for the same agent. It takes the old memory's actor."
        )]
        input: RememberInput,
    ) -> Result<Option<RememberResult>> {
        let result = ctx
            .permit::<Writer>()?
            .supersede(scalars::uuid("id", &id)?, input.read(ctx)?)
            .await
            .map_err(Error::without_item)?;
        // The new memory may have its actor from the old one, which the caller did not send.
        let view = ctx.view().later();
        Ok(Some(RememberResult {
            memory: result.memory.map(|shown| Memory::touched(&view, shown)),
            report: result.report.into(),
        }))
    }

    /// Adds an edge between two memories. Adding it again changes nothing.
    async fn relate(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The edge.")] input: RelateInput,
    ) -> Result<Option<Relationship>> {
        let writer = ctx.permit::<Writer>()?;
        let (source, target) = (
            scalars::uuid("sourceId", &input.source_id)?,
            scalars::uuid("targetId", &input.target_id)?,
        );
        let (source, target) = writer.relate(source, target, input.kind.into()).await?;
        let view = ctx.view().later();
        Ok(Some(Relationship {
            kind: input.kind,
            source: Memory::touched(&view, source),
            target: Memory::touched(&view, target),
        }))
    }

    /// Deletes for good, with its history and edges. True if the memory existed, in quarantine or not.
    async fn forget(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The memory's id.")] id: ID,
        #[graphql(desc = "Also forget what it superseded, all the way back.")] lineage: Option<
            bool,
        >,
    ) -> Result<Option<bool>> {
        ctx.permit::<Deleter>()?
            .forget(scalars::lookup(&id), lineage == Some(true))
            .await
            .map(Some)
    }

    /// Deletes the memories that all the given arguments mean, and returns how many. It needs ids, or a filter that is not empty and `memory:read`. What the caller may only read is left alone.
    async fn forget_many(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's.")] agent_id: Option<ID>,
        #[graphql(desc = "At most 1,000.")] ids: Option<Vec<ID>>,
        #[graphql(
            desc = "As in `memories`, so superseded memories go only if `statuses` names them."
        )]
        filter: Option<MemoryFilter>,
        #[graphql(desc = "Only count them.")] dry_run: Option<bool>,
    ) -> Result<Option<usize>> {
        let deleter = ctx.permit::<Deleter>()?;
        deleter
            .forget_many(Forgetting {
                agent: scalars::optional_uuid("agentId", agent_id)?,
                ids: ids.map(|ids| scalars::uuids("ids", &ids)).transpose()?,
                filter: filter::read(filter)?,
                is_dry_run: dry_run == Some(true),
            })
            .await
            .map(Some)
    }
}
