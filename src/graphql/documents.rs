//! Putting and forgetting documents.

use super::connection::connection;
use async_graphql::{Context, ID, InputObject, MaybeUndefined, Object, SimpleObject};

use super::{Access, scalars};
use crate::{
    error::Result,
    memory::{
        Deleter, Writer,
        documents::{self, NewDocument},
    },
};
use crate::{memory::Reader, page::Window};

/// A text to store as passages.
#[derive(InputObject)]
struct PutDocumentInput {
    /// The agent, by id. With neither this nor `agent`: the credential's own, or else the one named `default`.
    agent_id: Option<ID>,
    /// The agent, by name. A caller with `agent:manage` makes it by writing to it.
    agent: Option<String>,
    /// The end user it is private to. Left out, it is the bound actor's.
    actor_id: MaybeUndefined<String>,
    /// Meant for all end users of the agent. In an agent that holds private memories, a write needs this or an actor.
    shared: Option<bool>,
    /// Unique for an agent and actor. Putting it again replaces the text.
    name: String,
    /// Plain text or Markdown; at most 2 MiB.
    text: String,
}

/// A text whose passages are memories. `filter.documentId` lists them.
#[derive(SimpleObject)]
pub struct Document {
    /// The same each time that it is put.
    id: ID,
    /// Unique for its agent and actor.
    name: String,
    /// How many passages it has.
    passage_count: i64,
    /// The end user that it is private to. Null if it is shared.
    actor_id: Option<String>,
}

impl From<documents::Document> for Document {
    fn from(
        documents::Document {
            id,
            name,
            passage_count,
            actor_id,
        }: documents::Document,
    ) -> Self {
        Self {
            id: id.into(),
            name,
            passage_count,
            actor_id,
        }
    }
}

connection! {
    /// A page of documents.
    DocumentConnection, DocumentEdge, |document: Document| document.id.0
}

#[derive(Default)]
pub struct DocumentQuery;

#[Object]
impl DocumentQuery {
    /// Documents, in the order of their ids.
    async fn documents(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only this agent's.")] agent_id: Option<ID>,
        #[graphql(desc = "Page size, at most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after this cursor.")] after: Option<String>,
    ) -> Result<Option<DocumentConnection>> {
        let page = ctx
            .permit::<Reader>()?
            .documents(
                scalars::optional_uuid("agentId", agent_id)?,
                &Window::parse(first, after, None, None)?,
            )
            .await?;
        Ok(Some(DocumentConnection(page.map(Into::into))))
    }
}

#[derive(Default)]
pub struct DocumentMutation;

#[Object]
impl DocumentMutation {
    /// Stores a document, or swaps one of the same name in one commit. Only passages that have changed are embedded. It may take five minutes.
    async fn put_document(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The document.")] input: PutDocumentInput,
    ) -> Result<Option<Document>> {
        let writer = ctx.permit::<Writer>()?;
        let new = NewDocument {
            agent: scalars::agent(input.agent_id, input.agent)?,
            actor: scalars::actor("actorId", input.actor_id)?,
            shared: input.shared,
            name: input.name,
            text: input.text,
        };
        Ok(Some(writer.put_document(new).await?.into()))
    }

    /// Deletes all of a document's passages. True if it existed.
    async fn forget_document(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The document's id.")] id: ID,
    ) -> Result<Option<bool>> {
        ctx.permit::<Deleter>()?
            .forget_document(scalars::lookup(&id))
            .await
            .map(Some)
    }
}
