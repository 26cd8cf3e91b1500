//! Sizes of input values: roughly what it takes to copy them.

use std::collections::{BTreeMap, HashMap};

use async_graphql::{Name, Positioned, Variables};
use async_graphql_value::{ConstValue, Value};

use super::{Refusal, limits};

/// What each value counts for besides its text: about the length of a number in an embedding.
pub(super) const VALUE_BYTES: u64 = 16;

/// The size of each variable that the request gives and the document uses.
pub(super) type Sizes<'a> = BTreeMap<&'a Name, u64>;

/// The arguments of one field or directive.
#[derive(Debug, Default)]
pub(super) struct Input {
    pub literal_bytes: u64,
    /// One entry for each use.
    pub variables: Vec<Name>,
}

impl Input {
    pub fn of(arguments: &[(Positioned<Name>, Positioned<Value>)]) -> Self {
        let mut input = Self::default();
        for (_, value) in arguments {
            input.add(&value.node);
        }
        input
    }

    /// The limit on brackets bounds the recursion.
    fn add(&mut self, value: &Value) {
        self.literal_bytes += VALUE_BYTES;
        match value {
            Value::Variable(name) => self.variables.push(name.clone()),
            Value::String(text) => self.literal_bytes += text.len() as u64,
            Value::Enum(name) => self.literal_bytes += name.len() as u64,
            Value::List(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(entries) => {
                for (key, item) in entries {
                    self.literal_bytes += key.len() as u64;
                    self.add(item);
                }
            }
            Value::Null | Value::Number(_) | Value::Boolean(_) | Value::Binary(_) => {}
        }
    }
}

/// Measures the variables. The validator copies one for each use in any operation, selected or
/// not and whether or not that operation defines it, so `uses` covers the whole document.
pub(super) fn variable_sizes<'a>(
    variables: &'a Variables,
    uses: &HashMap<Name, u64>,
) -> Result<Sizes<'a>, Refusal> {
    let mut sizes = Sizes::new();
    let mut copied = 0;
    for (name, value) in variables.iter() {
        let size = size(value, 1)?;
        if let Some(&count) = uses.get(name) {
            limits::INPUT_BYTES.spend(&mut copied, size.saturating_mul(count))?;
            sizes.insert(name, size);
        }
    }
    Ok(sizes)
}

/// The size of a value that is at nesting `level`, counted from 1, if it is a list or an object.
pub(super) fn size(value: &ConstValue, level: u64) -> Result<u64, Refusal> {
    let mut bytes = VALUE_BYTES;
    match value {
        ConstValue::String(text) => bytes += text.len() as u64,
        ConstValue::Enum(name) => bytes += name.len() as u64,
        ConstValue::Binary(data) => bytes += data.len() as u64,
        ConstValue::List(items) => {
            limits::VARIABLE_DEPTH.check(level)?;
            for item in items {
                bytes += size(item, level + 1)?;
            }
        }
        ConstValue::Object(entries) => {
            limits::VARIABLE_DEPTH.check(level)?;
            for (key, item) in entries {
                bytes += key.len() as u64 + size(item, level + 1)?;
            }
        }
        ConstValue::Null | ConstValue::Number(_) | ConstValue::Boolean(_) => {}
    }
    Ok(bytes)
}
