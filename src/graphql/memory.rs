//! The `Memory` type and its edges.

use super::scalars;
use super::{documents::Document, enums::Role};
use async_graphql::{ID, InputObject, Object, SimpleObject};
use futures::FutureExt;
use std::sync::Arc;
use uuid::Uuid;

use super::agents::Agent;
use super::conflicts::Conflict;
use super::enums::{Category, MemoryStatus, RelationshipKind};
use super::scalars::{Json, Time};
use crate::agents;
use crate::error::Result;
use crate::memory::read::order::TimeField;
use crate::memory::{self, Reader, ScreenedMemory};
use crate::page;
use crate::request::View;

/// Holds a [`ScreenedMemory`], so whatever text it serves has passed the guard. Each time that text is
/// served it counts against the request's budget, because aliases could repeat it without end.
#[derive(Clone)]
pub struct Memory {
    pub(super) shown: ScreenedMemory,
    /// An error if the caller may know only the id.
    readable: Result<()>,
    view: View,
    /// The past time that it was read at.
    as_of: Option<Time>,
    /// Its agent, if that is at hand.
    pub(super) agent: Option<Arc<agents::Agent>>,
    /// The time that its cursor is of, if it is in a list.
    pub(super) ordered_by: TimeField,
}

impl Memory {
    /// A memory that a read returned, or that holds only what the caller has just sent.
    pub(super) fn new(view: &View, shown: ScreenedMemory) -> Self {
        Self {
            shown,
            readable: Ok(()),
            as_of: None,
            agent: None,
            ordered_by: TimeField::CreatedAt,
            view: view.clone(),
        }
    }

    /// A memory as it is, or as it was.
    pub(super) async fn read(
        view: &View,
        reader: &Reader,
        id: Uuid,
        as_of: Option<Time>,
    ) -> Result<Option<Self>> {
        let found = match as_of {
            Some(Time(time)) => reader.memory_as_of(id, time).boxed().await?,
            None => reader.memory(id).await?,
        };
        Ok(found.map(|shown| Self::new(view, shown).at(as_of)))
    }

    pub(super) fn at(self, as_of: Option<Time>) -> Self {
        Self { as_of, ..self }
    }

    /// A stored memory that a mutation touched. Without `memory:read`, only its id shows.
    pub(super) fn touched(view: &View, shown: ScreenedMemory) -> Self {
        Self {
            shown,
            readable: view.permit::<Reader>().map(drop),
            view: view.clone(),
            as_of: None,
            agent: None,
            ordered_by: TimeField::CreatedAt,
        }
    }

    /// Its open conflicts, for a write's result. A caller that may not read is told of none.
    pub(super) async fn conflicts_if_readable(&self) -> Result<Vec<Conflict>> {
        match self.reader() {
            Ok(_) => Conflict::of(&self.view, self.shown.id).await,
            Err(_) => Ok(Vec::new()),
        }
    }

    fn body(&self) -> Result<&memory::Memory> {
        self.readable.clone().map(|()| &**self.shown)
    }

    fn reader(&self) -> Result<Reader> {
        self.view.permit()
    }
}

// Each field of each memory gets a future as large as the largest resolver's, so those that may
// reach the database are boxed.
/// Something that an agent remembers.
#[Object]
impl Memory {
    /// The same through every revision. A read with `asOf` adds `@` and that time, so that caches keep it apart from the current memory. Any argument that takes a memory's id takes that form too.
    pub(super) async fn id(&self) -> ID {
        self.as_of.map_or_else(
            || self.shown.id.into(),
            |time| scalars::past_id(self.shown.id, time),
        )
    }

    /// Its id, with no time added whenever it is read.
    async fn memory_id(&self) -> Result<ID> {
        Ok(self.body()?.id.into())
    }

    /// The agent that it belongs to.
    async fn agent(&self) -> Result<Agent> {
        let id = self.body()?.agent_id;
        Ok(self.agent.clone().map_or_else(
            || Agent::by_id(&self.view, id),
            |row| Agent::new(&self.view, row),
        ))
    }

    /// The end user it is private to. Null: shared by all users of the agent.
    async fn actor_id(&self) -> Option<Result<&str>> {
        self.body().map(|body| body.actor_id.as_deref()).transpose()
    }

    /// The conversation it came from.
    async fn session_id(&self) -> Option<Result<&str>> {
        self.body()
            .map(|body| body.session_id.as_deref())
            .transpose()
    }

    /// At most one active memory of its agent and actor has this.
    async fn key(&self) -> Option<Result<&str>> {
        self.body().map(|body| body.key.as_deref()).transpose()
    }

    /// Who said it, if it is a turn of a conversation.
    async fn role(&self) -> Option<Result<Role>> {
        self.body()
            .map(|body| body.role.map(Into::into))
            .transpose()
    }

    /// The caller's id for this turn in its session.
    async fn message_id(&self) -> Option<Result<&str>> {
        self.body()
            .map(|body| body.message_id.as_deref())
            .transpose()
    }

    /// The name of whoever said this turn. It is kept in the metadata, under `speaker`.
    async fn speaker(&self) -> Option<Result<&str>> {
        self.body().map(memory::Memory::speaker).transpose()
    }

    /// The document that this is a passage of.
    async fn document(&self) -> Option<Result<Document>> {
        let found = async { self.reader()?.document_of(&self.shown).await };
        found
            .boxed()
            .await
            .map(|found| found.map(Into::into))
            .transpose()
    }

    /// Its number in that document, from 1.
    async fn passage(&self) -> Option<Result<i32>> {
        self.body().map(|body| body.passage).transpose()
    }

    /// A model drew it from the turns that it is `DERIVED_FROM`.
    async fn extracted(&self) -> Result<bool> {
        Ok(self.body()?.extracted)
    }

    /// The text, with personal data replaced as the org's policy says.
    async fn content(&self) -> Result<&str> {
        let content = &self.body()?.text.content;
        self.view.spend(content.len()).map(|()| content.as_str())
    }

    /// The most confident of its labels.
    async fn category(&self) -> Result<Category> {
        Ok(self.body()?.category().into())
    }

    /// One to five categories, most confident first.
    async fn labels(&self) -> Result<Vec<Label>> {
        Ok(Label::all_of(self.body()?))
    }

    /// Where it is in its life.
    async fn status(&self) -> Result<MemoryStatus> {
        Ok(self.body()?.status.into())
    }

    /// In the order given.
    async fn tags(&self) -> Result<&[String]> {
        let tags = &self.body()?.text.tags;
        self.view
            .spend(tags.iter().map(|tag| tag.len() + 32).sum())
            .map(|()| tags.as_slice())
    }

    /// The JSON object that was stored with it.
    async fn metadata(&self) -> Result<Json> {
        let text = &self.body()?.text;
        self.view
            .spend(text.metadata_size())
            .map(|()| Json(text.metadata.clone()))
    }

    /// Categories that were redacted on write, spelled as in the placeholders.
    async fn redactions(&self) -> Result<&[String]> {
        Ok(&self.body()?.redactions)
    }

    /// Starts at 1, and rises with each change to its content, tags, metadata or labels.
    async fn revision(&self) -> Result<i32> {
        Ok(self.body()?.revision)
    }

    /// When the thing it tells of was seen. The time of the write, unless the writer gave one.
    async fn observed_at(&self) -> Result<Time> {
        Ok(Time(self.body()?.observed_at))
    }

    /// When it was stored.
    async fn created_at(&self) -> Result<Time> {
        Ok(Time(self.body()?.created_at))
    }

    /// When this revision began.
    async fn updated_at(&self) -> Result<Time> {
        Ok(Time(self.body()?.updated_at))
    }

    /// When it vanishes. Null: it lasts.
    async fn expires_at(&self) -> Option<Result<Time>> {
        self.body()
            .map(|body| body.expires_at.map(Time))
            .transpose()
    }

    /// When another memory replaced it.
    async fn superseded_at(&self) -> Option<Result<Time>> {
        self.body()
            .map(|body| body.superseded_at.map(Time))
            .transpose()
    }

    /// From 0 to 1: (helpful votes + 1) / (all votes + 2), so 0.5 before any vote.
    async fn usefulness(&self) -> Result<f64> {
        Ok(self.body()?.usefulness())
    }

    /// How many callers found it helpful.
    async fn helpful_votes(&self) -> Result<i32> {
        Ok(self.body()?.helpful_votes)
    }

    /// How many callers found it unhelpful.
    async fn unhelpful_votes(&self) -> Result<i32> {
        Ok(self.body()?.unhelpful_votes)
    }

    /// The open conflicts that it is part of: the newest five.
    async fn conflicts(&self) -> Result<Vec<Conflict>> {
        Conflict::of(&self.view, self.shown.id).boxed().await
    }

    /// Edges in both directions whose other end the caller may see, newest first.
    async fn relationships(
        &self,
        #[graphql(desc = "At most 100. 20 when left out.")] first: Option<i32>,
    ) -> Result<Vec<Relationship>> {
        let edges = self
            .reader()?
            .relationships(
                self.shown.id,
                page::size("first", first, page::DEFAULT_SIZE)?,
            )
            .boxed()
            .await?;
        let ends = edges.into_iter().map(|edge| {
            let (own, other) = (self.clone(), Self::new(&self.view, edge.other));
            let (source, target) = if edge.outgoing {
                (own, other)
            } else {
                (other, own)
            };
            Relationship {
                kind: edge.kind.into(),
                source,
                target,
            }
        });
        Ok(ends.collect())
    }

    /// What it said before this revision, newest first.
    async fn history(
        &self,
        #[graphql(desc = "At most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Only revisions with a lower number, for reading further back.")]
        before_revision: Option<i32>,
    ) -> Result<Vec<MemoryRevision>> {
        let past = self
            .reader()?
            .history(
                &self.shown,
                before_revision,
                page::size("first", first, page::DEFAULT_SIZE)?,
            )
            .boxed()
            .await?;
        Ok(past
            .into_iter()
            .map(|shown| MemoryRevision(Self::new(&self.view, shown)))
            .collect())
    }
}

/// A category, and how sure the writer was of it.
#[derive(SimpleObject, InputObject)]
#[graphql(input_name = "LabelInput")]
pub struct Label {
    /// The kind of knowledge.
    pub category: Category,
    /// From 0 to 1.
    pub confidence: f64,
}

impl Label {
    fn all_of(memory: &memory::Memory) -> Vec<Self> {
        let label = |label: &memory::Label| Self {
            category: label.category.into(),
            confidence: label.confidence,
        };
        memory.labels.iter().map(label).collect()
    }
}

/// A directed edge between two memories.
#[derive(SimpleObject)]
pub struct Relationship {
    /// How the source stands to the target.
    pub kind: RelationshipKind,
    /// Where the edge starts.
    pub source: Memory,
    /// Where the edge ends.
    pub target: Memory,
}

pub struct MemoryRevision(Memory);

/// What a memory said for a time.
#[Object]
impl MemoryRevision {
    /// Its number, from 1.
    async fn revision(&self) -> i32 {
        self.0.shown.revision
    }

    /// The text at that time.
    async fn content(&self, ctx: &async_graphql::Context<'_>) -> Result<&str> {
        self.0.content(ctx).await
    }

    /// The tags at that time.
    async fn tags(&self, ctx: &async_graphql::Context<'_>) -> Result<&[String]> {
        self.0.tags(ctx).await
    }

    /// The metadata at that time.
    async fn metadata(&self, ctx: &async_graphql::Context<'_>) -> Result<Json> {
        self.0.metadata(ctx).await
    }

    /// The labels at that time, most confident first.
    async fn labels(&self) -> Vec<Label> {
        Label::all_of(&self.0.shown)
    }

    /// When it began to hold.
    async fn valid_from(&self) -> Time {
        Time(self.0.shown.updated_at)
    }

    /// When the next revision replaced it.
    async fn valid_until(&self) -> Time {
        Time(
            self.0
                .shown
                .superseded_at
                .unwrap_or(self.0.shown.updated_at),
        )
    }
}
