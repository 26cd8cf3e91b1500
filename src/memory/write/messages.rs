//! Storing a conversation as chat APIs hold it: a memory for each turn.

use serde_json::{Map, Value};
use std::sync::OnceLock;

use chrono::{DateTime, Utc};
use sea_orm::Set;
use uuid::Uuid;

use super::{NewMemory, Preview, Remembered, Sequel, Settled, input::Fields};
use crate::error::Code;
use crate::{
    agents::{self, Choice},
    check,
    entity::extraction,
    error::{Error, Result},
    memory::{Category, Label, Role, SPEAKER, Status, Writer},
    page::MAX_ITEMS,
    tenant::{ActorId, WriteTx},
};

/// Turns of one conversation, in the order in which they were said.
#[derive(Default)]
pub struct Conversation {
    pub agent: Choice,
    pub actor: Option<ActorId>,
    pub shared: Option<bool>,
    pub session_id: Option<String>,
    pub messages: Vec<Message>,
    /// Given to every turn, and so to the facts drawn from them.
    pub metadata: Option<Map<String, Value>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// No facts are drawn from it, whatever its agent's setting.
    pub is_verbatim: bool,
}

/// One turn.
pub struct Message {
    pub role: Role,
    pub content: String,
    pub name: Option<String>,
    pub at: Option<DateTime<Utc>>,
    pub id: Option<String>,
}

/// Queues new turns for extraction if their agent wants that, and keeps the id.
struct Queue {
    id: OnceLock<Uuid>,
    is_wanted: bool,
}

impl Sequel for Queue {
    async fn follow(&self, tx: &WriteTx, settled: &[Settled<'_>]) -> Result<()> {
        let new = Vec::from_iter(
            settled
                .iter()
                .filter(|turn| turn.is_new && turn.sent.status == Status::Active),
        );
        let Some(first) = new.first().map(|turn| turn.sent) else {
            return Ok(());
        };
        if self.is_wanted && agents::extracts_facts(tx, first.agent_id).await? {
            let row = extraction::ActiveModel {
                id: Set(*self.id.get_or_init(Uuid::now_v7)),
                agent_id: Set(first.agent_id),
                actor_id: Set(first.actor_id.clone()),
                turns: Set(new.iter().map(|turn| turn.id).collect()),
                ..Default::default()
            };
            tx.insert_if_missing(row).await?;
        }
        Ok(())
    }
}

impl Writer {
    /// A result for each message, and the id of the extraction that was queued, if any was.
    pub async fn add_messages(
        &self,
        mut talk: Conversation,
    ) -> Result<(Vec<Remembered>, Option<Uuid>)> {
        check::at_most("messages", talk.messages.len(), MAX_ITEMS)?;
        // Turns are ordered by time, so one that has none must not come after those that follow it.
        let mut later = None;
        for message in talk.messages.iter_mut().rev() {
            later = message.at.or(later);
            message.at = later;
        }
        let (count, mut places, mut inputs) = (talk.messages.len(), Vec::new(), Vec::new());
        for (at, message) in talk.messages.into_iter().enumerate() {
            // A call of a tool is a message with no text.
            if message.content.trim().is_empty() {
                continue;
            }
            message
                .name
                .iter()
                .try_for_each(|name| check::filled("name", name, check::MAX_NAME_BYTES))
                .map_err(|error| error.at(at))?;
            let mut metadata = talk.metadata.clone();
            if let Some(name) = message.name
                && metadata
                    .get_or_insert_default()
                    .insert(SPEAKER.into(), name.into())
                    .is_some()
            {
                return Err(Code::BadInput
                    .error(format!(
                        "name: it is stored as metadata.{SPEAKER}, which was also given"
                    ))
                    .at(at));
            }
            places.push(at);
            inputs.push(NewMemory {
                agent: talk.agent.clone(),
                actor: talk.actor.clone(),
                shared: talk.shared,
                session_id: talk.session_id.clone(),
                observed_at: message.at,
                expires_at: talk.expires_at,
                role: Some(message.role),
                message_id: message.id,
                fields: Fields {
                    content: Some(message.content),
                    metadata: metadata.map(Value::Object),
                    labels: Some(vec![Label::certain(Category::Episodic)]),
                    ..Fields::default()
                },
                ..NewMemory::default()
            });
        }
        let queue = Queue {
            id: OnceLock::new(),
            is_wanted: !talk.is_verbatim,
        };
        let stored = self.store(inputs, None, &queue).await;
        let stored = stored.map_err(|error| Error {
            item: error.item.map(|at| places[at]),
            ..error
        })?;
        let mut results = Vec::from_iter((0..count).map(|_| Remembered {
            memory: None,
            report: Preview::default(),
        }));
        places
            .into_iter()
            .zip(stored)
            .for_each(|(at, result)| results[at] = result);
        Ok((results, queue.id.into_inner()))
    }
}
