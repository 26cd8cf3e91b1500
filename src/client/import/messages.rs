//! Conversations as OpenAI's chat API holds them: a message on each line or in a list, or a `messages` list on each line.

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{fields::Fields, input::Input};
use crate::memory::SPEAKER;

/// Gives each message that has no id one that follows from all before it, so that a second import stores nothing.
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

/// What a request to a model, or its answer, has beside the conversation. Any other field might say whose that is.
const NO_MEMORY: [&str; 30] = [
    "annotations",
    "audio",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "model",
    "n",
    "parallel_tool_calls",
    "presence_penalty",
    "reasoning",
    "reasoning_content",
    "reasoning_effort",
    "refusal",
    "response_format",
    "seed",
    "stop",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "tool_call_id",
    "tool_calls",
    "tool_choice",
    "tools",
    "top_p",
    "weight",
];

/// The first of these fields that is there. A null is refused, as it is for `actorId` in any line.
fn named(fields: &mut Fields, names: &[&str]) -> Result<Option<String>> {
    let Some(name) = names.iter().find(|name| fields.has(name)) else {
        return Ok(None);
    };
    fields
        .identifier(name)?
        .with_context(|| format!("{name}: must not be null"))
        .map(Some)
}

/// The end user and the session, under the names that chat APIs and mem0 give them.
fn owner(fields: &mut Fields) -> Result<[Option<String>; 2]> {
    Ok([
        named(fields, &["actorId", "user_id", "userId", "user"])?,
        named(
            fields,
            &["sessionId", "session_id", "run_id", "conversation_id"],
        )?,
    ])
}

fn finish(mut fields: Fields, known: &str) -> Result<()> {
    NO_MEMORY
        .iter()
        .try_for_each(|name| fields.raw(name).map(drop))?;
    fields.finish(known)
}

/// The messages of an object that has `messages`. One that names no session has `session`, or else one of its own.
pub fn conversation(mut fields: Fields, session: Option<String>) -> Result<Vec<Input>> {
    let messages: Vec<Box<RawValue>> = fields
        .take("messages", "a list of messages")?
        .unwrap_or_default();
    let parsed = messages
        .iter()
        .map(|message| serde_json::from_str::<Value>(message.get()))
        .collect::<Result<Value, _>>();
    let own = format!(
        "chat-{}",
        checksum(&parsed.ok().context("messages: not valid JSON")?)
    );
    let [actor, named] = owner(&mut fields)?;
    finish(fields, "messages, actorId and sessionId")?;
    let mut chat = Chat {
        session: named.or(session).or(Some(own)),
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
    /// The messages that stand by themselves in the file of this name.
    pub fn of_file(name: Option<&str>) -> Self {
        Self {
            session: name.map(|name| format!("chat-{}", checksum(&name.into()))),
            ..Self::default()
        }
    }

    pub fn session(&self) -> Option<String> {
        self.session.clone()
    }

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
        ensure!(
            ["content", "tool_calls", "function_call"]
                .iter()
                .any(|name| fields.has(name)),
            "content: is missing"
        );
        let content = match fields.take("content", "text, or a list of parts")? {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                Vec::from_iter(parts.into_iter().filter_map(|part| part.text)).join("\n")
            }
            None => String::new(),
        };
        let [actor_id, session_id] = owner(&mut fields)?;
        let (actor_id, session_id) = (
            actor_id.or_else(|| self.actor.clone()),
            session_id.or_else(|| self.session()),
        );
        let (name, id) = (fields.text("name")?, fields.identifier("id")?);
        let observed_at = fields
            .time("at")?
            .or(fields.time("timestamp")?)
            .or(fields.time("created_at")?);
        finish(fields, "role, content, name, id, at, actorId and sessionId")?;
        self.chain = checksum(&json!([
            self.chain,
            session_id,
            role,
            name,
            content,
            observed_at
        ]));
        let input = Input {
            actor_id,
            session_id,
            observed_at,
            metadata: name
                .map(|name| to_raw_value(&json!({SPEAKER: name})))
                .transpose()?,
            category: Some("EPISODIC".into()),
            message_id: id.or_else(|| Some(self.chain.clone())),
            role: Some(role),
            content,
            ..Input::default()
        };
        Ok((!input.content.trim().is_empty()).then_some(input))
    }
}
