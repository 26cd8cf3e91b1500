//! The output of mem0's `get_all`: one JSON document of any size, read a row at a time.

use crate::iso8601;
use std::{
    cell::Cell,
    fmt,
    io::{self, Read},
};

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, NaiveDate, Utc};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{
    fields::Fields,
    input::Input,
    source::{Entry, MAX_ENTRY_BYTES},
};

/// Whether input that begins like this is such a document, and not JSON Lines.
pub fn begins_document(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let key = start
        .strip_prefix(b"{")
        .unwrap_or_default()
        .trim_ascii_start();
    let keys = [
        "\"results\"",
        "\"relations\"",
        "\"count\"",
        "\"next\"",
        "\"previous\"",
    ];
    start.starts_with(b"[") || keys.iter().any(|name| key.starts_with(name.as_bytes()))
}

/// Reads one row.
pub fn row(mut fields: Fields) -> Result<Entry> {
    let content = fields.text("memory")?.context("memory: is missing")?;
    let (created_at, updated_at) = (fields.time("created_at")?, fields.time("updated_at")?);
    let (actor_id, session_id) = (
        identifier(&mut fields, "user_id")?,
        identifier(&mut fields, "run_id")?,
    );
    let (agent, expires_at) = (identifier(&mut fields, "agent_id")?, expiry(&mut fields)?);
    // An unkeyed hash of the text before redaction would let what was redacted be guessed.
    fields.raw("hash")?;
    let mut metadata: Fields = fields
        .take("metadata", "a JSON object")?
        .unwrap_or_default();
    if let Some(agent) = &agent {
        fields.add("agent_id", agent)?;
    }
    if let Some(time) = updated_at {
        fields.add("updated_at", time)?;
    }
    for (name, value) in fields.rest() {
        metadata
            .add(&format!("mem0_{name}"), value)
            .context("metadata")?;
    }
    let metadata = Some(serde_json::value::to_raw_value(&metadata)?);
    let observed_at = created_at.or(updated_at);
    let input = Input {
        content,
        actor_id,
        session_id,
        metadata,
        observed_at,
        expires_at,
        ..Input::default()
    };
    Ok(Entry::Mem0 { input, agent })
}

fn identifier(fields: &mut Fields, name: &str) -> Result<Option<String>> {
    let read = |raw: Box<RawValue>| match raw.get() {
        digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => Ok(digits.to_owned()),
        json => serde_json::from_str(json)
            .map_err(|_| anyhow!("{name}: must be a string or a whole number")),
    };
    fields.raw(name)?.map(read).transpose()
}

/// mem0 keeps a memory through the whole of its expiration date, in UTC.
fn expiry(fields: &mut Fields) -> Result<Option<DateTime<Utc>>> {
    let Some(text) = fields.text("expiration_date")? else {
        return Ok(None);
    };
    let time =
        iso8601::parse(&text).context("expiration_date: must be a date such as \"2024-03-01\"")?;
    let last_moment = |day: NaiveDate| {
        day.and_hms_micro_opt(23, 59, 59, 999_999)
            .map(|end| end.and_utc())
    };
    let is_day = !text.trim().contains(['T', 't', ' ']);
    Ok(if is_day {
        last_moment(time.date_naive())
    } else {
        Some(time)
    })
}

/// Hands each row of each document to `take`, as it was written.
pub fn read(text: impl Read, take: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let allowance = Cell::new(MAX_ENTRY_BYTES);
    let mut json = serde_json::Deserializer::from_reader(Rationed(text, &allowance));
    let mut rows = Rows {
        take,
        allowance: &allowance,
        failure: None,
    };
    // `get_all` answers for one user, so a file often holds several answers in a row.
    while json.end().is_err() {
        if let Err(error) = (&mut rows).deserialize(&mut json) {
            return Err(rows.failure.unwrap_or_else(|| match error.classify() {
                serde_json::error::Category::Data => anyhow!(
                    "near line {}: expected a list of rows under \"results\"",
                    error.line()
                ),
                serde_json::error::Category::Io => io::Error::from(error).into(),
                _ => anyhow!("not valid JSON: {error}"),
            }));
        }
    }
    Ok(())
}

/// Fails once its allowance is spent, so that a row without end cannot fill memory.
struct Rationed<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() == 0 {
            return Err(io::Error::other(format!(
                "a row is longer than {MAX_ENTRY_BYTES} bytes"
            )));
        }
        let read = self.0.read(buffer)?;
        self.1.set(self.1.get().saturating_sub(read));
        Ok(read)
    }
}

struct Rows<'a> {
    take: &'a mut dyn FnMut(&str) -> Result<()>,
    allowance: &'a Cell<usize>,
    /// The reason for stopping, which serde's error cannot carry.
    failure: Option<anyhow::Error>,
}

impl Rows<'_> {
    fn stop_on<E: de::Error>(&mut self, result: Result<()>) -> Result<(), E> {
        self.failure = result.err();
        if self.failure.is_some() {
            Err(E::custom("stopped"))
        } else {
            Ok(())
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Rows<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element::<Box<RawValue>>()? {
            self.allowance.set(MAX_ENTRY_BYTES);
            let taken = (self.take)(row.get());
            self.stop_on::<A::Error>(taken)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut document: A) -> Result<(), A::Error> {
        let mut has_results = false;
        while let Some(key) = document.next_key::<String>()? {
            if key == "results" {
                document.next_value_seed(&mut *self)?;
                has_results = true;
            } else if key == "relations" {
                let relations: Option<Vec<IgnoredAny>> = document.next_value()?;
                if let Some(count @ 1..) = relations.map(|relations| relations.len()) {
                    eprintln!("note: the {count} graph relations in this file are not imported");
                }
            } else {
                document.next_value::<IgnoredAny>()?;
            }
        }
        if has_results {
            Ok(())
        } else {
            Err(de::Error::missing_field("results"))
        }
    }
}
