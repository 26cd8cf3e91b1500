//! An agent's loop: messages in, and context out.

use async_graphql::{
    ComplexObject, Context, ID, InputObject, MaybeUndefined, Object, SimpleObject,
};
use uuid::Uuid;

use super::{
    Access,
    enums::Role,
    extraction::Extraction,
    memory::Memory,
    scalars::{self, Time},
    writes::RememberResult,
};
use crate::{
    calendar,
    error::Result,
    memory::{
        Reader, Writer, recall,
        write::{Conversation, Message},
    },
    request::View,
};

/// One turn.
#[derive(InputObject)]
struct MessageInput {
    /// Who said it.
    role: Role,
    /// At most 32 KiB. A message with no text, such as a call of a tool, stores nothing.
    content: String,
    /// The speaker.
    name: Option<String>,
    /// When it was said. Left out, it is that of the next message that has one, or else now.
    at: Option<Time>,
    /// The caller's id for this message in its session, which makes sending it again harmless. Other words under the same id are a `CONFLICT`.
    id: Option<String>,
}

/// Turns of one conversation.
#[derive(InputObject)]
struct AddMessagesInput {
    /// The agent, by id. With neither this nor `agent`: the credential's own, or else the one named `default`.
    agent_id: Option<ID>,
    /// The agent, by name. A caller with `agent:manage` makes it by writing to it.
    agent: Option<String>,
    /// The end user it is private to. Left out, it is the bound actor's.
    actor_id: MaybeUndefined<String>,
    /// Meant for all end users of the agent. In an agent that holds private memories, a write needs this or an actor.
    shared: Option<bool>,
    /// The conversation.
    session_id: Option<String>,
    /// At most 100, in the order in which they were said.
    messages: Vec<MessageInput>,
}

/// What became of the messages.
#[derive(SimpleObject)]
#[graphql(complex)]
struct AddMessagesResult {
    /// In input order.
    results: Vec<RememberResult>,
    #[graphql(skip)]
    queued: Option<(View, Uuid)>,
}

#[ComplexObject]
impl AddMessagesResult {
    /// Null unless the agent extracts facts and some message was new.
    async fn extraction(&self) -> Result<Option<Extraction>> {
        match &self.queued {
            Some((view, id)) => Extraction::read(view, *id).await,
            None => Ok(None),
        }
    }
}

/// What a prompt needs.
#[derive(InputObject)]
struct RecallInput {
    /// This agent and those that it reads. With no agent named: all that the caller may read.
    agent_id: Option<ID>,
    /// The same, by name.
    agent: Option<String>,
    /// Exactly these agents.
    agent_ids: Option<Vec<ID>>,
    /// This end user's memories and the shared ones, as with the `Memward-Actor` header.
    actor_id: MaybeUndefined<String>,
    /// True: only shared memories. False: only private ones.
    shared: Option<bool>,
    /// Every end user's private memories are meant. Where there are some, a recall needs this, an actor or `shared: true`.
    all_actors: Option<bool>,
    /// What the prompt is about, such as the user's last message. Left out, the hot set is returned.
    query: Option<String>,
    /// The query's vector from the configured model, for callers that already have one.
    embedding: Option<Vec<f32>>,
    /// At most 32,000. 2000 when left out.
    max_tokens: Option<i32>,
    /// Where days begin, in the query and in the text: an IANA name such as Europe/Berlin. UTC when left out.
    time_zone: Option<String>,
}

/// Context for a prompt.
#[derive(SimpleObject)]
struct Recall {
    /// Ready to put into a prompt. Empty if nothing is worth recalling, or nothing fits.
    text: String,
    /// Its length by the `o200k_base` tokenizer. Never more than `maxTokens`.
    tokens: usize,
    /// The memories in it, in its order.
    memories: Vec<Memory>,
}

#[derive(Default)]
pub struct ConversationQuery;

#[Object]
impl ConversationQuery {
    /// Text for a prompt: the end user's profile, and then the best matches with their dates and the turns that they need.
    async fn recall(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "What to recall.")] input: RecallInput,
    ) -> Result<Option<Recall>> {
        let reader = ctx.permit::<Reader>()?;
        let found = reader
            .recall(recall::Recall {
                agents: scalars::agents(input.agent_id, input.agent, input.agent_ids)?,
                actor: scalars::actor("actorId", input.actor_id)?,
                shared: input.shared,
                all_actors: input.all_actors == Some(true),
                query: input.query,
                embedding: input.embedding,
                max_tokens: input.max_tokens.unwrap_or(recall::DEFAULT_TOKENS),
                time_zone: calendar::zone(input.time_zone.as_deref().unwrap_or("UTC"))?,
            })
            .await?;
        let memories = found
            .memories
            .into_iter()
            .map(|shown| Memory::new(ctx.view(), shown))
            .collect();
        Ok(Some(Recall {
            text: found.text,
            tokens: found.tokens,
            memories,
        }))
    }
}

#[derive(Default)]
pub struct ConversationMutation;

#[Object]
impl ConversationMutation {
    /// Stores each message as a memory, all or nothing. If the agent extracts facts, that follows in the background.
    async fn add_messages(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The messages.")] input: AddMessagesInput,
    ) -> Result<Option<AddMessagesResult>> {
        let writer = ctx.permit::<Writer>()?;
        let message = |MessageInput {
                           role,
                           content,
                           name,
                           at,
                           id,
                       }| Message {
            role: role.into(),
            content,
            name,
            at: at.map(|time| time.0),
            id,
        };
        let (results, queued) = writer
            .add_messages(Conversation {
                agent: scalars::agent(input.agent_id, input.agent)?,
                actor: scalars::actor("actorId", input.actor_id)?,
                shared: input.shared,
                session_id: input.session_id,
                messages: input.messages.into_iter().map(message).collect(),
                ..Conversation::default()
            })
            .await
            .map_err(|error| error.in_list("messages"))?;
        let view = ctx.view().later();
        Ok(Some(AddMessagesResult {
            results: results
                .into_iter()
                .map(|result| RememberResult::new(&view, result))
                .collect(),
            queued: queued.map(|id| (view, id)),
        }))
    }
}
