//! Treats variables that were not sent as the GraphQL specification says.
//!
//! async-graphql fails a field that uses one, and ignores defaults in `@skip` and `@include`. By the
//! specification a default applies, and otherwise the argument or input field counts as left out,
//! which is not the same as null. Clients rely on that for every first page's `after`.

use std::collections::{HashMap, HashSet};

use async_graphql::{
    Name, Variables,
    parser::types::{DocumentOperations, ExecutableDocument, Selection, SelectionSet},
};
use async_graphql_value::{ConstValue, Value};

use super::shape::Refusal;

/// Fills in defaults, and removes every use of a variable that has no value. The shape check has
/// already found the operation, and bounded the depth of everything that is walked here.
pub(super) fn settle(
    document: &mut ExecutableDocument,
    name: Option<&str>,
    variables: &mut Variables,
) -> Result<(), Refusal> {
    let is_chosen = |other: Option<&Name>| name.is_none() || other.map(Name::as_str) == name;
    let Some((_, operation)) = document
        .operations
        .iter()
        .find(|(other, _)| is_chosen(*other))
    else {
        return Ok(());
    };
    let mut absent = HashSet::new();
    for definition in &operation.node.variable_definitions {
        let (variable, is_optional) = (
            &definition.node.name.node,
            definition.node.var_type.node.nullable,
        );
        match (variables.get(variable), &definition.node.default_value) {
            (None, Some(default)) => drop(variables.insert(variable.clone(), default.node.clone())),
            (None | Some(ConstValue::Null), _) if !is_optional => {
                let message = format!(
                    "Variable \"${variable}\" of type \"{}\" needs a value",
                    definition.node.var_type.node
                );
                return Err(Refusal::Invalid {
                    message,
                    locations: vec![definition.pos],
                });
            }
            (None, None) => drop(absent.insert(variable.clone())),
            (Some(_), _) => {}
        }
    }
    if absent.is_empty() {
        return Ok(());
    }

    // The other operations may share fragments and variable names, so they and theirs are dropped.
    let mut operation = operation.clone();
    let mut pruner = Pruner {
        absent,
        removed: HashSet::new(),
        spreads: Vec::new(),
    };
    pruner.selections(&mut operation.node.selection_set.node);
    let mut fragments = HashMap::new();
    while let Some(spread) = pruner.spreads.pop() {
        if let Some(mut fragment) = document.fragments.remove(&spread) {
            pruner.selections(&mut fragment.node.selection_set.node);
            fragments.insert(spread, fragment);
        }
    }
    operation
        .node
        .variable_definitions
        .retain(|definition| !pruner.removed.contains(&definition.node.name.node));
    document.fragments = fragments;
    document.operations = match name {
        Some(name) => DocumentOperations::Multiple([(Name::new(name), operation)].into()),
        None => DocumentOperations::Single(operation),
    };
    Ok(())
}

struct Pruner {
    absent: HashSet<Name>,
    removed: HashSet<Name>,
    spreads: Vec<Name>,
}

impl Pruner {
    fn selections(&mut self, set: &mut SelectionSet) {
        for selection in &mut set.items {
            for directive in selection.node.directives_mut() {
                directive
                    .node
                    .arguments
                    .retain_mut(|(_, value)| self.keeps(&mut value.node));
            }
            match &mut selection.node {
                Selection::Field(field) => {
                    field
                        .node
                        .arguments
                        .retain_mut(|(_, value)| self.keeps(&mut value.node));
                    self.selections(&mut field.node.selection_set.node);
                }
                Selection::InlineFragment(fragment) => {
                    self.selections(&mut fragment.node.selection_set.node)
                }
                Selection::FragmentSpread(spread) => {
                    self.spreads.push(spread.node.fragment_name.node.clone())
                }
            }
        }
    }

    /// False if the value is itself an absent variable. In a list, one becomes null.
    fn keeps(&mut self, value: &mut Value) -> bool {
        match value {
            Value::Variable(name) if self.absent.contains(name) => {
                self.removed.insert(name.clone());
                return false;
            }
            Value::Object(fields) => fields.retain(|_, field| self.keeps(field)),
            Value::List(items) => {
                for item in items {
                    if !self.keeps(item) {
                        *item = Value::Null;
                    }
                }
            }
            _ => {}
        }
        true
    }
}
