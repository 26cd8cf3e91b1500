//! The output of mem0's `get_all`: one JSON document of any size, read a row at a time.

use super::source::FORMATS;
use crate::iso8601;
use anyhow::bail;
use serde_json::{Map, Value};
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

/// What tells a row from its own earlier and later versions.
pub struct Origin {
    pub id: Option<String>,
    pub updated_at: Option<DateTime<Utc>>,
    /// Another row has taken its place.
    pub is_replaced: bool,
}

/// Reads one row, as Python's or Node's client spells it.
pub fn row(fields: Fields) -> Result<Entry> {
    let mut fields = fields.in_snake_case();
    let content = fields.text("memory")?.context("memory: is missing")?;
    if content.trim().is_empty() {
        bail!("memory: must not be blank");
    }
    let (created_at, updated_at) = (fields.time("created_at")?, fields.time("updated_at")?);
    let mut metadata: Fields = fields
        .take("metadata", "a JSON object")?
        .unwrap_or_default();
    let actor_id = fields.identifier("user_id")?;
    let session_id = match filled(&mut fields, "run_id")? {
        None => filled(&mut fields, "session_id")?,
        run => run,
    };
    let (id, agent) = (fields.identifier("id")?, filled(&mut fields, "agent_id")?);
    // Older clients keep the date among the user's own metadata, where it may also mean something else.
    let own = || expiry(&mut metadata.clone()).ok().flatten();
    let expires_at = expiry(&mut fields)?.or_else(own);
    let replaced_by = filled(&mut fields, "replaced_by")?;
    let origin = Origin {
        id,
        updated_at,
        is_replaced: replaced_by.is_some(),
    };
    // An unkeyed hash of the text before redaction would let what was redacted be guessed.
    fields.raw("hash")?;
    for (name, value) in [
        ("id", &origin.id),
        ("agent_id", &agent),
        ("replaced_by", &replaced_by),
    ] {
        value.iter().try_for_each(|value| fields.add(name, value))?;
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
    let input = Input {
        content,
        actor_id,
        session_id,
        metadata,
        observed_at: created_at.or(updated_at),
        expires_at,
        origin: Some(origin),
        ..Input::default()
    };
    Ok(Entry::Mem0 { input, agent })
}

/// An id that may be left empty.
fn filled(fields: &mut Fields, name: &str) -> Result<Option<String>> {
    Ok(fields.identifier(name)?.filter(|id| !id.is_empty()))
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
        pages: Pages::default(),
    };
    // `get_all` answers for one user, so a file often holds several answers in a row.
    while json.end().is_err() {
        if let Err(error) = (&mut rows).deserialize(&mut json) {
            return Err(rows.failure.unwrap_or_else(|| match error.classify() {
                serde_json::error::Category::Data => anyhow!(
                    "near line {}: expected a list of rows under \"results\"; {FORMATS}",
                    error.line()
                ),
                serde_json::error::Category::Io => io::Error::from(error).into(),
                _ => anyhow!("not valid JSON: {error}"),
            }));
        }
    }
    rows.pages.require_whole()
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
    pages: Pages,
}

/// Follows the hosted service's pages, to notice a file that lacks some.
#[derive(Default)]
struct Pages {
    /// The rows of the answer under way, how many it is said to have, and whether its last page so far names another.
    rows: u64,
    count: u64,
    has_next: bool,
    /// The rows that earlier answers lack, if any of them is partial.
    missing: Option<u64>,
}

impl Pages {
    fn add(&mut self, rows: u64, about: &Map<String, Value>) {
        if about.get("previous").is_some_and(Value::is_null) {
            self.end_answer();
        }
        self.rows += rows;
        self.count = about.get("count").and_then(Value::as_u64).unwrap_or(0);
        self.has_next = about.get("next").is_some_and(|next| !next.is_null());
        if !self.has_next {
            self.end_answer();
        }
    }

    fn end_answer(&mut self) {
        let lacking = self.count.saturating_sub(self.rows);
        let missing = if self.has_next || lacking > 0 {
            Some(self.missing.unwrap_or(0) + lacking)
        } else {
            self.missing
        };
        *self = Self {
            missing,
            ..Self::default()
        };
    }

    fn require_whole(&mut self) -> Result<()> {
        self.end_answer();
        let Some(missing) = self.missing else {
            return Ok(());
        };
        let rows = if missing > 0 {
            format!("{missing} more rows")
        } else {
            "more rows".into()
        };
        bail!(
            "the file is partial: mem0 has {rows} on other pages. Put every page into one file, and import that"
        )
    }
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
    /// How many rows there were.
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_> {
    type Value = u64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<u64, A::Error> {
        let mut count = 0;
        while let Some(row) = rows.next_element::<Box<RawValue>>()? {
            self.allowance.set(MAX_ENTRY_BYTES);
            // A list may hold whole pages.
            if row.get().starts_with('{') && begins_document(row.get().as_bytes()) {
                (&mut *self)
                    .deserialize(&mut serde_json::Deserializer::from_str(row.get()))
                    .map_err(de::Error::custom)?;
                continue;
            }
            let taken = (self.take)(row.get());
            self.stop_on::<A::Error>(taken)?;
            count += 1;
        }
        Ok(count)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut document: A) -> Result<u64, A::Error> {
        let (mut rows, mut about) = (None, Map::new());
        while let Some(key) = document.next_key::<String>()? {
            if key == "results" {
                rows = Some(document.next_value_seed(&mut *self)?);
            } else if key == "relations" {
                let relations: Option<Vec<IgnoredAny>> = document.next_value()?;
                if let Some(count @ 1..) = relations.map(|relations| relations.len()) {
                    eprintln!("note: the {count} graph relations in this file are not imported");
                }
            } else if matches!(key.as_str(), "count" | "next" | "previous") {
                about.insert(key, document.next_value()?);
            } else {
                document.next_value::<IgnoredAny>()?;
            }
        }
        let rows = rows.ok_or_else(|| de::Error::missing_field("results"))?;
        self.pages.add(rows, &about);
        Ok(rows)
    }
}
