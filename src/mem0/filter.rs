//! mem0's filter trees, as memward's filters.

use super::shape::IMPORTED_CATEGORIES;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::wire::{period, unsupported};
use crate::{
    agents::Choice,
    error::{Code, Error, Result},
    face::arguments::short,
    memory::{
        Status,
        read::filter::{Condition, Filter},
    },
    tenant::ActorId,
};

const OPERATORS: [&str; 10] = [
    "eq",
    "ne",
    "in",
    "nin",
    "gt",
    "gte",
    "lt",
    "lte",
    "contains",
    "icontains",
];

/// A filter with only this one part.
macro_rules! only {
    ($field:ident: $value:expr) => {
        Filter {
            $field: $value,
            ..Filter::default()
        }
    };
}

/// The parts of a tree that must all hold.
pub(super) fn parts(tree: &Value) -> Result<Vec<Filter>> {
    let fields = tree.as_object().filter(|fields| !fields.is_empty());
    let fields =
        fields.ok_or_else(|| bad("filters", "each filter must be an object that is not empty"))?;
    let mut all = Vec::new();
    for (field, value) in fields {
        match field.as_str() {
            "AND" => all.extend(branches(field, value)?.into_iter().flatten()),
            "OR" => all.extend(any(branches(field, value)?)),
            "NOT" => all.push(not(every(any(branches(field, value)?)))),
            "metadata" => metadata(&[], value, &mut all)?,
            _ => {
                for (operator, operand) in tests(field, value)? {
                    all.push(match operator {
                        "ne" => not(test(field, "eq", operand)?),
                        "nin" => not(test(field, "in", operand)?),
                        _ => test(field, operator, operand)?,
                    });
                }
            }
        }
    }
    Ok(all)
}

fn bad(field: &str, cause: &str) -> Error {
    Code::BadInput.error(format!("{}: {cause}", short(field)))
}

fn branches(field: &str, value: &Value) -> Result<Vec<Vec<Filter>>> {
    match value {
        Value::Array(trees) if trees.is_empty() => Err(bad(field, "must not be empty")),
        Value::Array(trees) => trees.iter().map(parts).collect(),
        tree => Ok(vec![parts(tree)?]),
    }
}

fn every(mut parts: Vec<Filter>) -> Filter {
    if parts.len() == 1 {
        parts.remove(0)
    } else {
        only!(all_of: parts)
    }
}

fn any(mut branches: Vec<Vec<Filter>>) -> Vec<Filter> {
    if branches.len() == 1 {
        branches.remove(0)
    } else {
        vec![only!(any_of: Some(branches.into_iter().map(every).collect()))]
    }
}

fn not(part: Filter) -> Filter {
    only!(not: Some(part.into()))
}

/// A field's operators with their operands. A bare value is `eq`, and a bare list `in`.
fn tests<'v>(field: &str, value: &'v Value) -> Result<Vec<(&'v str, &'v Value)>> {
    match value {
        Value::Object(tests) if tests.is_empty() => Err(bad(field, "give a value or an operator")),
        Value::Object(tests) => Ok(tests
            .iter()
            .map(|(operator, operand)| (operator.as_str(), operand))
            .collect()),
        Value::Array(_) => Ok(vec![("in", value)]),
        _ => Ok(vec![("eq", value)]),
    }
}

fn test(field: &str, operator: &str, operand: &Value) -> Result<Filter> {
    if matches!(field, "created_at" | "timestamp" | "updated_at") {
        return time(field, operator, operand);
    }
    match field {
        "user_id" | "agent_id" | "run_id" | "categories" | "memory_ids" => {}
        "app_id" => return Err(unsupported(field, "use an agent_id, or metadata")),
        "keywords" | "keywords_search" | "text" => {
            return Err(unsupported(field, "search finds memories by their words"));
        }
        _ => {
            return Err(unsupported(
                short(field),
                "a filter has AND, OR, NOT, user_id, agent_id, run_id, memory_ids, categories, metadata, created_at, timestamp and updated_at",
            ));
        }
    }
    let operands = match (operator, operand) {
        ("contains", one) if field == "categories" => std::slice::from_ref(one),
        ("eq", one) => std::slice::from_ref(one),
        ("in", Value::Array(many)) if !many.is_empty() => many,
        ("in", _) => return Err(bad(field, "in takes a list that is not empty")),
        _ => {
            return Err(unsupported(
                &format!("{field}.{}", short(operator)),
                "this field takes eq, ne, in and nin",
            ));
        }
    };
    let names: Option<Vec<&str>> = operands.iter().map(Value::as_str).collect();
    let names = names.ok_or_else(|| bad(field, "must be a string, and not null"))?;
    let is_wild = names.contains(&"*");
    Ok(match field {
        "user_id" if is_wild => {
            return Err(unsupported("user_id: *", "name each user that you mean"));
        }
        "user_id" => match names
            .iter()
            .map(|name| ActorId::parse(field, name))
            .collect::<Result<Vec<_>>>()?
        {
            mut one if one.len() == 1 => only!(actor: one.pop()),
            many => only!(actors: Some(many)),
        },
        // Every memory has an agent and a category.
        "agent_id" | "categories" | "memory_ids" if is_wild => {
            only!(statuses: Some(vec![Status::Active, Status::Superseded]))
        }
        "agent_id" => {
            only!(agents: Some(names.iter().map(|name| Choice::Name((*name).into())).collect()))
        }
        "run_id" if is_wild => only!(has_session: true),
        "run_id" => every(any(names
            .iter()
            .map(|name| vec![only!(session_id: Some((*name).into()))])
            .collect())),
        "categories" => every(any(names.iter().map(|name| vec![category(name)]).collect())),
        _ => only!(ids: Some(names.iter().filter_map(|id| Uuid::try_parse(id).ok()).collect())),
    })
}

/// One of memward's own categories, or one that an imported memory came with.
fn category(name: &str) -> Filter {
    let imported = only!(metadata: vec![Condition { path: vec![IMPORTED_CATEGORIES.into()], contains: Some(name.into()), ..Condition::default() }]);
    match name.to_lowercase().parse() {
        Ok(own) => only!(any_of: Some(vec![only!(categories: Some(vec![own])), imported])),
        Err(_) => imported,
    }
}

fn time(field: &str, operator: &str, operand: &Value) -> Result<Filter> {
    if let ("in", Some(times @ [_, ..])) = (operator, operand.as_array().map(Vec::as_slice)) {
        return Ok(every(any(times
            .iter()
            .map(|one| Ok(vec![time(field, "eq", one)?]))
            .collect::<Result<_>>()?)));
    }
    let (start, end) = period(field, operand)?;
    let (after, before) = match operator {
        "eq" => (Some(start), Some(end)),
        "gte" => (Some(start), None),
        "gt" => (Some(end), None),
        "lt" => (None, Some(start)),
        "lte" => (None, Some(end)),
        _ => {
            return Err(unsupported(
                &format!("{field}.{}", short(operator)),
                "a time takes eq, ne, in, nin, gt, gte, lt and lte",
            ));
        }
    };
    Ok(match field {
        "updated_at" => Filter {
            updated_after: after,
            updated_before: before,
            ..Filter::default()
        },
        _ => Filter {
            observed_after: after,
            observed_before: before,
            ..Filter::default()
        },
    })
}

/// Tests of the value at `path`. Its keys are free text, so no error repeats them.
fn metadata(path: &[String], value: &Value, all: &mut Vec<Filter>) -> Result<()> {
    let has_operator = |fields: &Map<_, _>| {
        !path.is_empty() && fields.keys().any(|key| OPERATORS.contains(&key.as_str()))
    };
    let condition =
        |test: Condition| only!(metadata: vec![Condition { path: path.to_vec(), ..test }]);
    let equal = |value: &Value| {
        condition(Condition {
            eq: Some(value.clone()),
            ..Condition::default()
        })
    };
    match value {
        Value::Object(fields) if has_operator(fields) => {
            for (operator, operand) in fields {
                let mut test = Condition::default();
                match (operator.as_str(), operand) {
                    ("eq" | "ne", _) => test.eq = Some(operand.clone()),
                    ("in" | "nin", Value::Array(values)) => test.any_of = Some(values.clone()),
                    ("gt" | "gte", _) => test.gte = Some(operand.clone()),
                    ("lt" | "lte", _) => test.lte = Some(operand.clone()),
                    ("contains", _) => test.contains = Some(operand.clone()),
                    _ => {
                        return Err(unsupported(
                            "metadata: this operator",
                            "a value takes eq, ne, gt, gte, lt, lte and contains, and in and nin with a list",
                        ));
                    }
                }
                all.push(match operator.as_str() {
                    "ne" | "nin" => not(condition(test)),
                    "gt" | "lt" => Filter {
                        not: Some(equal(operand).into()),
                        ..condition(test)
                    },
                    "contains" => only!(any_of: Some(vec![condition(test), equal(operand)])),
                    _ => condition(test),
                });
            }
        }
        // Only top-level keys: below them, a misspelt operator would pass for a key, and match nothing.
        Value::Object(fields) if path.is_empty() && !fields.is_empty() => {
            for (key, inner) in fields {
                metadata(std::slice::from_ref(key), inner, all)?;
            }
        }
        _ if path.is_empty() => {
            return Err(bad("metadata", "give an object of keys and their values"));
        }
        Value::Object(_) => {
            return Err(unsupported(
                "metadata: this operator or nested key",
                "compare a whole object with eq",
            ));
        }
        Value::String(text) if text == "*" => {
            return Err(unsupported("metadata: *", "give the values with in"));
        }
        // A list stands for its members, as it does for other fields, or else for itself.
Value::Array(values) if !values.is_empty() => all.push(only!(any_of: Some(vec![condition(Condition { any_of: Some(values.clone()), ..Condition::default() }), equal(value)]))),
_ => all.push(equal(value)),
    }
    Ok(())
}
