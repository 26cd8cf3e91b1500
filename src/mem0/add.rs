//! Storing messages.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    events,
    whom::Selection,
    wire::{Sent, expiry, output_format, period, unsupported},
};
use crate::{
    error::{Code, Result},
    face::{Call, arguments::short},
    memory::{
        Role, Writer,
        read::filter::Filter,
        write::{Conversation, Message},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    messages: Vec<Turn>,
    metadata: Option<Map<String, Value>>,
    infer: Option<bool>,
    timestamp: Option<Value>,
    #[serde(default)]
    expiration_date: Value,
    shared: Option<bool>,
    output_format: Option<String>,
}

#[derive(Deserialize)]
struct Turn {
    role: Role,
    #[serde(default)]
    content: Value,
    name: Option<String>,
    /// Chat APIs' messages have further fields, which are mostly empty.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Turn {
    fn read(self, place: usize, at: Option<chrono::DateTime<chrono::Utc>>) -> Result<Message> {
        let only_text = |field: &str| {
            unsupported(
                &format!("messages[{place}].{}", short(field)),
                "a message has a role, a name, and a string as its content",
            )
        };
        if let Some((field, _)) = self
            .rest
            .iter()
            .find(|(_, value)| !value.is_null() && **value != json!([]))
        {
            return Err(only_text(field));
        }
        let content = match self.content {
            Value::String(text) => text,
            Value::Null => String::new(),
            _ => return Err(only_text("content")),
        };
        Ok(Message {
            role: self.role,
            content,
            name: self.name,
            at,
            id: None,
        })
    }
}

pub(super) async fn add(call: &Call, mut sent: Sent) -> Result<Value> {
    let (entities, given): (_, Arguments) = (sent.entities()?, sent.rest()?);
    let Selection {
        user, mut filter, ..
    } = Selection::of(call, &entities, given.shared)?;
    let (agent, session_id) = (Selection::take_agent(&mut filter), filter.session_id.take());
    if filter
        != (Filter {
            actor: filter.actor.clone(),
            shared: filter.shared,
            ..Filter::default()
        })
    {
        return Err(Code::BadInput.error("user_id, agent_id, run_id: give each at most once, as a plain value other than *, and no other filter"));
    }

    output_format(given.output_format)?;
    let at = given
        .timestamp
        .map(|time| period("timestamp", &time))
        .transpose()?
        .map(|(start, _)| start);
    let messages = given
        .messages
        .into_iter()
        .enumerate()
        .map(|(place, turn)| turn.read(place, at));
    let talk = Conversation {
        agent,
        actor: user.clone(),
        shared: given.shared,
        session_id,
        messages: messages.collect::<Result<_>>()?,
        metadata: given.metadata,
        expires_at: expiry(&given.expiration_date)?,
        is_verbatim: given.infer == Some(false),
    };
    let stored = call
        .view(user.as_ref(), async |view| {
            view.permit::<Writer>()?.add_messages(talk).await
        })
        .await;
    let (turns, extraction) = stored.map_err(|error| {
        // The rest is given once for the whole call.
        let is_of_a_message = ["content", "name"]
            .iter()
            .any(|field| error.message.starts_with(field));
        if is_of_a_message {
            error.in_list("messages")
        } else {
            error
        }
    })?;
    let memories = Vec::from_iter(turns.iter().filter_map(|turn| turn.memory.clone()));
    let mut message = String::from(match (extraction, given.infer) {
        _ if memories.is_empty() => "Nothing was stored that can be found.",
        (Some(_), _) => "The messages were stored, and facts are being extracted from them.",
        (None, Some(false)) => "The messages were stored as they are.",
        (None, _) => {
            "The messages were stored as they are, and no facts are being extracted: that needs extractFacts on the agent."
        }
    });
    if memories.iter().any(|memory| memory.actor_id.is_none()) {
        message += " They are shared, so every user's search can find them.";
    }
    match turns.iter().filter(|turn| turn.report.quarantined).count() {
        0 => {}
        held => {
            message +=
                &format!(" {held} messages are held for review, and cannot be found meanwhile.")
        }
    }
    Ok(json!({
        "message": message,
        "status": if extraction.is_some() { "PENDING" } else { "SUCCEEDED" },
        "event_id": extraction.map_or_else(|| events::of_stored(&memories), |id| id.to_string()),
        "results": events::added(&memories),
    }))
}
