//! Scalars, and the reading of ids.

use std::sync::LazyLock;

use async_graphql::{
    Context, ID, InputValueError, InputValueResult, MaybeUndefined, Scalar, ScalarType, Value,
};
use chrono::{DateTime, SecondsFormat, Utc};
use uuid::Uuid;

use crate::iso8601;
use crate::{agents::Choice, memory::Agents, page::MAX_ITEMS};
use crate::{
    error::{Code, Result},
    tenant::ActorId,
};

#[derive(Clone, Copy)]
pub struct Time(pub DateTime<Utc>);

fn read_time(value: &Value) -> Option<Time> {
    let Value::String(text) = value else {
        return None;
    };
    iso8601::parse(text).and_then(iso8601::storable).map(Time)
}

/// A moment in ISO 8601 form, such as `2026-05-08T13:56:00Z`. No offset means UTC, and no time midnight. Kept to the microsecond, and returned in UTC.
#[Scalar(name = "DateTime")]
impl ScalarType for Time {
    fn parse(value: Value) -> InputValueResult<Self> {
        read_time(&value)
            .ok_or_else(|| InputValueError::custom("write it like 2026-05-08T13:56:00Z"))
    }

    fn is_valid(value: &Value) -> bool {
        read_time(value).is_some()
    }

    fn to_value(&self) -> Value {
        Value::String(self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

pub struct Json(pub serde_json::Value);

/// Any JSON value.
#[Scalar(name = "JSON")]
impl ScalarType for Json {
    fn parse(value: Value) -> InputValueResult<Self> {
        value
            .into_json()
            .map(Self)
            .map_err(|_| InputValueError::custom("not JSON"))
    }

    fn to_value(&self) -> Value {
        serde::Deserialize::deserialize(&self.0).unwrap_or_default()
    }
}

/// The values that this request's over-long numbers were rounded to. Found only if asked for.
pub struct InexactNumbers(LazyLock<Vec<f64>, Box<dyn FnOnce() -> Vec<f64> + Send>>);

impl InexactNumbers {
    pub fn new(find: impl FnOnce() -> Vec<f64> + Send + 'static) -> Self {
        Self(LazyLock::new(Box::new(|| {
            let mut numbers = find();
            numbers.sort_by(f64::total_cmp);
            numbers
        })))
    }

    fn occur_in(&self, value: &serde_json::Value) -> bool {
        match value {
            serde_json::Value::Number(number) if number.is_f64() => {
                number.as_f64().is_some_and(|number| {
                    self.0
                        .binary_search_by(|other| other.total_cmp(&number))
                        .is_ok()
                })
            }
            serde_json::Value::Array(items) => items.iter().any(|item| self.occur_in(item)),
            serde_json::Value::Object(fields) => fields.values().any(|field| self.occur_in(field)),
            _ => false,
        }
    }
}

impl Json {
    /// The value, unless parsing has already changed one of its numbers.
    pub(super) fn exact(self, ctx: &Context<'_>, field: &str) -> Result<serde_json::Value> {
        if ctx
            .data_opt::<InexactNumbers>()
            .is_some_and(|numbers| numbers.occur_in(&self.0))
        {
            return Err(Code::BadInput.error(format!(
                "{field}: a number has too many digits to come back exactly; send it as a string"
            )));
        }
        Ok(self.0)
    }
}

/// The id of a memory as it was at a past time. A cache that goes by ids must not take it for the current one.
pub(super) fn past_id(id: Uuid, Time(time): Time) -> ID {
    format!("{id}@{}", time.to_rfc3339_opts(SecondsFormat::AutoSi, true)).into()
}

/// What an id names, and the time in it if it is a [`past_id`].
pub(super) fn split(id: &str) -> Option<(Uuid, Option<Time>)> {
    let (id, time) = match id.split_once('@') {
        Some((id, time)) => (id, Some(read_time(&time.into())?)),
        None => (id, None),
    };
    Some((Uuid::try_parse(id).ok()?, time))
}

/// An id that must be well formed.
pub(super) fn uuid(field: &str, id: &ID) -> Result<Uuid> {
    split(id)
        .map(|(id, _)| id)
        .ok_or_else(|| Code::BadInput.error(format!("{field}: not an id; ids are UUIDs")))
}

pub(super) fn optional_uuid(field: &str, id: Option<ID>) -> Result<Option<Uuid>> {
    id.map(|id| uuid(field, &id)).transpose()
}

/// An id to look up. Text that is no UUID names nothing, just as the nil id does.
pub(super) fn lookup(id: &ID) -> Uuid {
    split(id).unwrap_or_default().0
}

/// An actor id that may be left out. Null is most often a missing variable in the caller's code,
/// and taking it for "no actor" would share a private memory or widen a read.
pub(super) fn actor(field: &str, id: MaybeUndefined<String>) -> Result<Option<ActorId>> {
    match id {
        MaybeUndefined::Undefined => Ok(None),
        MaybeUndefined::Null => Err(Code::BadInput.error(format!(
            "{field}: must not be null; leave it out to mean no actor"
        ))),
        MaybeUndefined::Value(id) => ActorId::parse(field, &id).map(Some),
    }
}

/// The agent that an input names, by `agentId` or by `agent`.
pub(super) fn agent(id: Option<ID>, name: Option<String>) -> Result<Choice> {
    match (optional_uuid("agentId", id)?, name) {
        (Some(_), Some(_)) => Err(Code::BadInput.error("agentId, agent: give only one")),
        (id, name) => Ok(id
            .map(Choice::Id)
            .or(name.map(Choice::Name))
            .unwrap_or_default()),
    }
}

/// The same for a read, which may have `agentIds` instead.
pub(super) fn agents(id: Option<ID>, name: Option<String>, ids: Option<Vec<ID>>) -> Result<Agents> {
    match (agent(id, name)?, ids) {
        (one, None) => Ok(Agents::From(one)),
        (Choice::Unsaid, Some(ids)) if (1..=MAX_ITEMS).contains(&ids.len()) => {
            uuids("agentIds", &ids).map(Agents::Exactly)
        }
        _ => Err(Code::BadInput.error(format!(
            "agentIds: give 1 to {MAX_ITEMS}, and neither agentId nor agent"
        ))),
    }
}

pub(super) fn uuids(field: &str, ids: &[ID]) -> Result<Vec<Uuid>> {
    ids.iter().map(|id| uuid(field, id)).collect()
}
