//! What mem0's clients send: arguments in the body or the URL, ids, times and page numbers.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use url::form_urlencoded;
use uuid::Uuid;

use crate::{
    error::{Code, Error, Result},
    face::arguments::{self, short},
    iso8601,
    page::Numbered,
};

/// The most memories in a page or a batch, which is mem0's own limit on a batch.
pub(super) const MAX_ITEMS: usize = 1000;

/// A request's arguments. Null counts as left out, but for an id, where it is one that was forgotten.
pub(super) struct Sent(Map<String, Value>);

impl Sent {
    pub fn read(query: &str, body: &[u8]) -> Result<Self> {
        let body = if body.is_empty() {
            Ok(Map::new().into())
        } else {
            serde_json::from_slice(body)
        };
        let Value::Object(mut all) = body.map_err(|cause| {
            Code::BadInput.error(format!("the request body is not valid JSON: {cause}"))
        })?
        else {
            return Err(Code::BadInput.error("the request body must be a JSON object"));
        };
        for (name, text) in form_urlencoded::parse(query.as_bytes()) {
            if all
                .insert(name.to_string(), from_url(&name, &text)?)
                .is_some()
            {
                return Err(Code::BadInput.error(format!("{}: given more than once", short(&name))));
            }
        }
        all.retain(|name, value| {
            !value.is_null() || name.ends_with("_id") || name == "expiration_date"
        });
        Ok(Self(all))
    }

    /// Removes these arguments, to be read on their own.
    pub fn take<T: DeserializeOwned>(&mut self, names: &[&str]) -> Result<T> {
        arguments::read(
            names
                .iter()
                .filter_map(|name| self.0.shift_remove_entry(*name))
                .collect(),
        )
    }

    /// Removes the entities that stand beside the other arguments or under `filters`, as filter trees.
    pub fn entities(&mut self) -> Result<Vec<Value>> {
        let mut beside: Map<_, _> =
            self.take(&["user_id", "agent_id", "run_id", "app_id", "filters"])?;
        let under = beside.shift_remove("filters");
        Ok([Some(beside.into()), under]
            .into_iter()
            .flatten()
            .filter(|tree: &Value| *tree != serde_json::json!({}))
            .collect())
    }

    /// All that is left.
    pub fn rest<T: DeserializeOwned>(self) -> Result<T> {
        // What has been taken already would be missing from a list of what is supported.
        arguments::read(self.0).map_err(|error| {
            match error.message.split_once(": not supported;") {
                Some((name, _)) => no_such_argument(name),
                None => error,
            }
        })
    }

    /// For a call that takes no more arguments.
    pub fn nothing(self) -> Result<()> {
        self.0
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(no_such_argument(name)))
    }

    pub fn page(&mut self, usual_size: u32) -> Result<Numbered> {
        #[derive(Deserialize)]
        struct Page {
            page: Option<u32>,
            page_size: Option<u32>,
        }
        let Page { page, page_size } = self.take(&["page", "page_size"])?;
        let (page, size) = (
            u64::from(page.unwrap_or(1)),
            u64::from(page_size.unwrap_or(usual_size)),
        );
        if page == 0 || !(1..=MAX_ITEMS as u64).contains(&size) {
            return Err(Code::BadInput.error(format!(
                "page, page_size: pages count from 1, and have 1 to {MAX_ITEMS} items"
            )));
        }
        Ok(Numbered {
            skip: (page - 1) * size,
            size,
        })
    }
}

/// A URL has only text, so the argument's name says what it stands for.
fn from_url(name: &str, text: &str) -> Result<Value> {
    let json = match name {
        "page" | "page_size" | "delete_linked" | "shared" => text.to_ascii_lowercase(),
        // Python's client sends a dict as Python prints it. With neither of these in it, every ' is a string's end.
        "filters" | "metadata" if !text.contains(['"', '\\']) => text.replace('\'', "\""),
        "filters" | "metadata" => text.into(),
        _ => return Ok(text.into()),
    };
    serde_json::from_str(&json)
        .map_err(|_| Code::BadInput.error(format!("{name}: in a URL this must be JSON, so pass a dict through json.dumps or JSON.stringify")))
}

pub(super) fn unsupported(what: &str, why: &str) -> Error {
    Code::BadInput.error(format!("{what}: not supported; {why}"))
}

fn no_such_argument(name: &str) -> Error {
    unsupported(short(name), "this call takes no such argument")
}

/// The memory that a path names. No memory has an id of another form.
pub(super) fn memory_id(id: &str) -> Result<Uuid> {
    Uuid::try_parse(id).map_err(|_| no_such_memory())
}

pub(super) fn no_such_memory() -> Error {
    Code::NotFound.error("memory_id: no such memory")
}

/// What a time covers, from its start to just past its end: a whole day in UTC for a date, and otherwise a moment.
pub(super) fn period(field: &str, time: &Value) -> Result<(DateTime<Utc>, DateTime<Utc>)> {
    let (start, is_date) = match time {
        Value::Number(seconds) => (
            seconds.as_f64().and_then(|seconds| {
                DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)
            }),
            false,
        ),
        Value::String(text) => (iso8601::parse(text), !text.trim().contains(['T', 't', ' '])),
        _ => (None, false),
    };
    let length = if is_date {
        TimeDelta::days(1)
    } else {
        TimeDelta::microseconds(1)
    };
    let period = start
        .and_then(iso8601::storable)
        .map(|start| (start, start + length));
    period.ok_or_else(|| {
        Code::BadInput.error(format!(
            "{field}: give a date such as 2026-05-08, an ISO 8601 time, or Unix seconds"
        ))
    })
}

/// A memory lasts through its expiration date.
pub(super) fn expiry(date: &Value) -> Result<Option<DateTime<Utc>>> {
    let end = (!date.is_null())
        .then(|| period("expiration_date", date))
        .transpose()?;
    Ok(end.map(|(_, end)| end - TimeDelta::microseconds(1)))
}

/// The npm client asks for this form by name.
pub(super) fn output_format(format: Option<String>) -> Result<()> {
    match format.as_deref() {
        None | Some("v1.1") => Ok(()),
        _ => Err(unsupported("output_format", "answers are in the form v1.1")),
    }
}

/// For `deserialize_with`: a null is then `Some(Null)`, and not the same as leaving the field out.
pub(super) fn given<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}
