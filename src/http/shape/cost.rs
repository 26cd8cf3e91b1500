//! The price of an operation if every page comes back full.
//!
//! A selection counts whatever its `@skip` or type condition says, and once for each time it is
//! written: async-graphql resolves repeated fields separately and merges their results.

use std::collections::HashMap;

use async_graphql::{Name, Variables};
use async_graphql_parser::types::{Field, OperationType};
use async_graphql_value::{ConstValue, Number, Value};

use super::values::{Input, Sizes};
use super::{Refusal, limits};

/// An operation, flattened so that pricing it is one short loop.
#[derive(Debug)]
pub(super) struct Plan {
    pub name: Option<Name>,
    pub kind: OperationType,
    /// Each variable's default, with its size.
    pub defaults: HashMap<Name, (ConstValue, u64)>,
    /// The root, then each field that has arguments or selections, parents first.
    pub steps: Vec<Step>,
}

/// One field of a [`Plan`].
#[derive(Debug)]
pub(super) struct Step {
    /// The index of the enclosing step.
    pub parent: usize,
    pub items: Items,
    pub input: Input,
    /// The fields and fragments visited for each item.
    pub selections: u64,
}

/// How many items a field returns.
#[derive(Debug)]
pub(super) enum Items {
    Fixed(u64),
    /// The most that is asked for, or else the default for the field.
    Paged {
        field: Name,
        asked: Vec<Asked>,
    },
}

/// Where a page size is given.
#[derive(Debug)]
pub(super) enum Asked {
    Literal(u64),
    Variable(Name),
    /// As `first` in this variable's object.
    InVariable(Name),
}

impl Items {
    /// For a field of the product's own schema.
    pub fn of(field: &Field) -> Self {
        let name = &field.name.node;
        if name == "nodes" || name == "edges" {
            return Self::Fixed(1);
        }
        let count = |value: &Value| match value {
            Value::Number(number) => Some(Asked::Literal(clamp(number))),
            Value::Variable(name) => Some(Asked::Variable(name.clone())),
            _ => None,
        };
        let asked = field.arguments.iter().filter_map(|(name, value)| {
            match (name.node.as_str(), &value.node) {
                ("first" | "last", value) => count(value),
                ("input", Value::Object(input)) => count(input.get("first")?),
                ("input", Value::Variable(name)) => Some(Asked::InVariable(name.clone())),
                _ => None,
            }
        });
        Self::Paged {
            field: name.clone(),
            asked: asked.collect(),
        }
    }

    /// For a field below `__schema` or `__type`, whose lists take no page size.
    ///
    /// Directly under `types` a list is priced at the average over a schema, as it is asked of
    /// every type. Elsewhere it is priced at the widest type's, which a query can keep
    /// returning to.
    pub fn of_introspection(field: &str, parent: &str) -> Self {
        Self::Fixed(match (field, parent) {
            ("types", _) => 100,
            ("directives", _) => 10,
            ("args", _) | ("interfaces" | "possibleTypes", "types") => 2,
            ("fields" | "inputFields" | "enumValues", "types") => 5,
            ("fields" | "inputFields" | "enumValues" | "interfaces" | "possibleTypes", _) => 30,
            _ => 1,
        })
    }
}

/// Never 0: an empty page still resolves its `totalCount` and `pageInfo`.
fn clamp(number: &Number) -> u64 {
    number.as_f64().map_or(limits::MAX_PAGE, |count| {
        (count as u64).clamp(1, limits::MAX_PAGE)
    })
}

impl Plan {
    pub fn check(
        &self,
        variables: &Variables,
        sizes: &Sizes<'_>,
        page_size: fn(&str) -> Option<u32>,
    ) -> Result<(), Refusal> {
        let (mut cost, mut copied) = (0, 0);
        let mut totals: Vec<u64> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let runs = totals.get(step.parent).copied().unwrap_or(1);
            let items = match &step.items {
                Items::Fixed(items) => *items,
                Items::Paged { field, asked } => asked
                    .iter()
                    .filter_map(|asked| self.page(asked, variables))
                    .max()
                    .unwrap_or_else(|| page_size(field).map_or(1, u64::from)),
            };
            let total = runs.saturating_mul(items);
            limits::COST.spend(&mut cost, total.saturating_mul(step.selections))?;
            limits::INPUT_BYTES.spend(
                &mut copied,
                runs.saturating_mul(self.bytes(&step.input, sizes)),
            )?;
            totals.push(total);
        }
        Ok(())
    }

    fn page(&self, asked: &Asked, variables: &Variables) -> Option<u64> {
        let value_of = |name| {
            variables
                .get(name)
                .or_else(|| self.defaults.get(name).map(|(value, _)| value))
        };
        let value = match asked {
            Asked::Literal(count) => return Some(*count),
            Asked::Variable(name) => value_of(name)?,
            Asked::InVariable(name) => match value_of(name)? {
                ConstValue::Object(input) => input.get("first")?,
                _ => return None,
            },
        };
        match value {
            ConstValue::Number(number) => Some(clamp(number)),
            _ => None,
        }
    }

    fn bytes(&self, input: &Input, sizes: &Sizes<'_>) -> u64 {
        let size_of = |name| {
            sizes
                .get(name)
                .or_else(|| self.defaults.get(name).map(|(_, size)| size))
        };
        input.literal_bytes + input.variables.iter().filter_map(size_of).sum::<u64>()
    }
}
