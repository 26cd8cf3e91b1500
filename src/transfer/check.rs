//! Holds a record to the limits of an ordinary write, and its bookkeeping to what is possible.

use chrono::{DateTime, Datelike, Utc};

use super::record::Record;
use crate::check;
use crate::error::{Code, Result};
use crate::memory::Status;
use crate::memory::write::input::{Fields, MAX_ID_BYTES};
use crate::pii::{Categories, Category};
use crate::tenant::ActorId;
use crate::{agents, memory::DOCUMENT};

/// Leaves room in a 32-bit column for what is added later, and for the sum of two.
const MAX_COUNT: i32 = 1_000_000_000;

impl Record {
    /// The text and labels of a memory or a revision, as a write would give them.
    pub fn fields(&self) -> Option<Fields> {
        let (content, tags, metadata, labels) = match self {
            Self::Memory(memory) => (
                &memory.content,
                &memory.tags,
                &memory.metadata,
                &memory.labels,
            ),
            Self::Revision(past) => (&past.content, &past.tags, &past.metadata, &past.labels),
            Self::Agent(_) | Self::Relationship(_) => return None,
        };
        Some(Fields {
            content: Some(content.clone()),
            tags: Some(tags.clone()),
            metadata: Some(metadata.clone()),
            labels: Some(labels.clone()),
            embedding: None,
        })
    }

    /// The actor that a memory or a revision is private to.
    pub fn actor_id(&self) -> Option<&str> {
        match self {
            Self::Memory(memory) => memory.actor_id.as_deref(),
            Self::Revision(past) => past.actor_id.as_deref(),
            Self::Agent(_) | Self::Relationship(_) => None,
        }
    }

    /// Checks everything that needs no database, and puts the labels in order.
    pub fn check(&mut self) -> Result<()> {
        self.actor_id()
            .map(|actor| ActorId::parse("actorId", actor))
            .transpose()?;
        let labels = self
            .fields()
            .map(check_fields)
            .transpose()?
            .and_then(|fields| fields.labels)
            .unwrap_or_default();
        match self {
            Self::Agent(agent) => {
                check::filled("name", &agent.name, check::MAX_NAME_BYTES)?;
                agents::check_settings(&agent.reads, agent.retention_days)?;
                require(!agent.id.is_nil(), "id: must not be the nil UUID")?;
                time("createdAt", agent.created_at)
            }
            Self::Memory(memory) => {
                memory.labels = labels;
                memory
                    .session_id
                    .iter()
                    .try_for_each(|id| check::filled("sessionId", id, MAX_ID_BYTES))?;
                count("revision", memory.revision, 1)?;
                memory
                    .key
                    .iter()
                    .try_for_each(|key| check::filled("key", key, MAX_ID_BYTES))?;
                memory
                    .message_id
                    .iter()
                    .try_for_each(|id| check::filled("messageId", id, MAX_ID_BYTES))?;
                memory
                    .passage
                    .iter()
                    .try_for_each(|number| count("passage", *number, 1))?;
                require(
                    memory.passage.is_none() || memory.metadata[DOCUMENT].is_string(),
                    "passage: its metadata names no document",
                )?;
                count("helpfulVotes", memory.helpful_votes, 0)?;
                count("unhelpfulVotes", memory.unhelpful_votes, 0)?;
                time("observedAt", memory.observed_at)?;
                time("createdAt", memory.created_at)?;
                time("updatedAt", memory.updated_at)?;
                memory
                    .expires_at
                    .iter()
                    .try_for_each(|at| time("expiresAt", *at))?;
                memory
                    .superseded_at
                    .iter()
                    .try_for_each(|at| time("supersededAt", *at))?;
                require(
                    memory.status != Status::Active || memory.superseded_at.is_none(),
                    "supersededAt: an active memory has none",
                )
            }
            Self::Revision(past) => {
                past.labels = labels;
                count("revision", past.revision, 1)?;
                time("validFrom", past.valid_from)?;
                time("validUntil", past.valid_until)?;
                require(
                    past.valid_from <= past.valid_until,
                    "validUntil: must not be before validFrom",
                )
            }
            Self::Relationship(edge) => {
                require(
                    edge.source_id != edge.target_id,
                    "targetId: a memory cannot be related to itself",
                )?;
                time("createdAt", edge.created_at)
            }
        }
    }
}

/// The limits applied before redaction, and a placeholder can be longer than what it replaced. So
/// text that is over a limit is measured again, with one letter for each placeholder.
fn check_fields(mut fields: Fields) -> Result<Fields> {
    // There is no vector, so its dimension does not matter.
    match fields.check(0) {
        Err(error) if error.code == Code::LimitExceeded => {}
        checked => return checked.map(|_| fields),
    }
    let mut text = fields.text();
    text.rewrite(&mut |text, _| {
        let shorten = |text: String, (category, letter): (Category, char)| {
            text.replace(
                &format!("[REDACTED-{}]", category.name()),
                &letter.to_string(),
            )
        };
        text.contains("[REDACTED-").then(|| {
            Categories::ALL
                .iter()
                .zip('\u{100}'..)
                .fold(text.to_owned(), shorten)
        })
    })?;
    let mut fields = Fields {
        labels: fields.labels,
        ..text.into()
    };
    fields.check(0).map(|_| fields)
}

fn require(holds: bool, message: impl Into<std::borrow::Cow<'static, str>>) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Code::BadInput.error(message))
    }
}

fn count(field: &str, count: i32, least: i32) -> Result<()> {
    require(
        (least..=MAX_COUNT).contains(&count),
        format!("{field}: must be from {least} to {MAX_COUNT}"),
    )
}

fn time(field: &str, time: DateTime<Utc>) -> Result<()> {
    require(
        (1..=9999).contains(&time.year()),
        format!("{field}: the year must be from 1 to 9999"),
    )
}
