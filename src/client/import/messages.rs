//! Conversations as OpenAI's chat API holds them: a message on each line or in a list, or a `messages` list on each line.

use anyhow::{Context, Result, bail};
use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{fields::Fields, input::Input};
use crate::memory::SPEAKER;

/// Gives each message a key that follows from all before it, so that a second import stores nothing.
#[derive(Default)]
pub struct Chat {
    session: Option<String>,
    actor: Option<String>,
    chain: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

/// An image or a sound has no text.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

fn checksum(value: &Value) -> String {
    hex::encode(&digest(&SHA256, value.to_string().as_bytes()).as_ref()[..16])
}

/// Whether this is the start of one conversation that is spread over lines.
pub fn begins_document(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    start
        .trim_start()
        .lines()
        .next()
        .is_some_and(|line| !line.trim_end().ends_with('}'))
        && start.trim_start().starts_with('{')
        && start.contains("\"messages\"")
}

/// The messages of an object that has `messages`. The rest of a request, such as its `tools`, is no memory.
pub fn conversation(mut fields: Fields) -> Result<Vec<Input>> {
    let messages: Vec<Box<RawValue>> = fields
        .take("messages", "a list of messages")?
        .unwrap_or_default();
    let parsed = messages
        .iter()
        .map(|message| serde_json::from_str::<Value>(message.get()))
        .collect::<Result<Value, _>>();
    let session = match fields.identifier("sessionId")? {
        Some(session) => session,
        None => format!(
            "chat-{}",
            checksum(&parsed.ok().context("messages: not valid JSON")?)
        ),
    };
    let actor = fields.identifier("actorId")?.or(fields.identifier("user")?);
    let mut chat = Chat {
        session: Some(session),
        actor,
        chain: String::new(),
    };
    let read = |(at, message): (usize, &str)| {
        Fields::parse(message)
            .and_then(|fields| chat.message(fields))
            .with_context(|| format!("messages[{at}]"))
            .transpose()
    };
    messages
        .iter()
        .map(|message| message.get())
        .enumerate()
        .filter_map(read)
        .collect()
}

impl Chat {
    /// `None` for a message with no text, such as a call of a tool.
    pub fn message(&mut self, mut fields: Fields) -> Result<Option<Input>> {
        let role = match fields
            .text("role")?
            .unwrap_or_default()
            .to_ascii_uppercase()
            .as_str()
        {
            role @ ("USER" | "ASSISTANT" | "SYSTEM" | "TOOL") => role.to_owned(),
            "DEVELOPER" => "SYSTEM".into(),
            "FUNCTION" => "TOOL".into(),
            _ => bail!("role: must be user, assistant, system, developer or tool"),
        };
        let content = match fields.take("content", "text, or a list of parts")? {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                Vec::from_iter(parts.into_iter().filter_map(|part| part.text)).join("\n")
            }
            None => String::new(),
        };
        let (name, session_id) = (
            fields.text("name")?,
            fields
                .identifier("sessionId")?
                .or_else(|| self.session.clone()),
        );
        self.chain = checksum(&json!([self.chain, session_id, role, name, content]));
        let input = Input {
            actor_id: fields.identifier("actorId")?.or_else(|| self.actor.clone()),
            session_id,
            observed_at: fields.time("at")?,
            metadata: name
                .map(|name| to_raw_value(&json!({SPEAKER: name})))
                .transpose()?,
            category: Some("EPISODIC".into()),
            idempotency_key: Some(self.chain.clone()),
            role: Some(role),
            content,
            ..Input::default()
        };
        Ok((!input.content.trim().is_empty()).then_some(input))
    }
}
