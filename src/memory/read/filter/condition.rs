//! A filter's test of one value in the metadata.

use serde_json::{Value, json};

use crate::memory::row::object;
use crate::{
    check,
    error::{Code, Result},
    memory::write::input,
    tenant::Sql,
};

const MAX_CHOICES: usize = 256;

/// Every part that is given must hold, within one JSON type.
#[derive(Clone, Default, PartialEq)]
pub struct Condition {
    /// A top-level key, and then any below it.
    pub path: Vec<String>,
    pub eq: Option<Value>,
    /// Equal to one of these.
    pub any_of: Option<Vec<Value>>,
    /// A list with this member.
    pub contains: Option<Value>,
    pub gte: Option<Value>,
    pub lte: Option<Value>,
}

impl Condition {
    /// Metadata that has `value` where this looks.
    pub(super) fn placed(&self, value: &Value) -> Value {
        self.path
            .iter()
            .rev()
            .fold(value.clone(), |inner, key| json!({key.as_str(): inner}))
    }

    /// Makes it look for the one value in metadata that [`Self::placed`] has made, and a policy has since redacted.
    pub(super) fn take_value(&mut self, mut metadata: Value) -> Value {
        for key in &mut self.path {
            (*key, metadata) = object(metadata).into_iter().next().unwrap_or_default();
        }
        metadata
    }

    pub(super) fn check(&self, field: &str) -> Result<()> {
        check::at_most(field, self.path.len(), input::MAX_METADATA_DEPTH)?;
        self.path
            .iter()
            .try_for_each(|key| check::storable(field, key, input::MAX_METADATA_BYTES))?;
        if [&self.eq, &self.contains, &self.gte, &self.lte]
            .iter()
            .all(|operand| operand.is_none())
            && self.any_of.is_none()
        {
            return Err(Code::BadInput.error(format!("{field}: give eq, in, contains, gte or lte")));
        }
        if self
            .gte
            .iter()
            .chain(&self.lte)
            .any(|bound| !bound.is_number() && !bound.is_string())
        {
            return Err(
                Code::BadInput.error(format!("{field}: gte and lte take a number or a string"))
            );
        }
        check::at_most(field, self.any_of.as_ref().map_or(0, Vec::len), MAX_CHOICES)?;
        self.eq
            .iter()
            .chain(self.any_of.iter().flatten())
            .chain(&self.contains)
            .chain(&self.gte)
            .chain(&self.lte)
            .try_for_each(|operand| input::check_json(field, operand))
    }

    pub(super) fn push(&self, sql: &mut Sql<'_>, all: &mut Vec<String>) {
        let value = String::from_iter(
            ["m.metadata".into()].into_iter().chain(
                self.path
                    .iter()
                    .map(|key| format!(" -> {}", sql.param(key))),
            ),
        );
        if let Some(member) = &self.contains {
            all.push(format!("CASE WHEN jsonb_typeof({value}) = 'array' THEN {} IN (SELECT jsonb_array_elements({value})) END", sql.param(member.clone())));
        }
        if let Some(equal) = &self.eq {
            all.push(format!("{value} = {}", sql.param(equal.clone())));
        }
        if let Some(values) = &self.any_of {
            all.push(format!(
                "{value} = ANY(ARRAY(SELECT jsonb_array_elements({})))",
                sql.param(json!(values))
            ));
        }
        for (operator, bound) in [(">=", &self.gte), ("<=", &self.lte)] {
            all.extend(bound.as_ref().map(|bound| match bound {
                // By code point, so the answer does not depend on the database's locale.
                Value::String(text) => format!(
                    "jsonb_typeof({value}) = 'string' AND ({value} #>> '{{}}') COLLATE \"C\" {operator} {}",
                    sql.param(text)
                ),
                number => format!("jsonb_typeof({value}) = 'number' AND {value} {operator} {}", sql.param(number.clone())),
            }));
        }
    }
}
