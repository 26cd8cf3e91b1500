//! What an operation asks for, in a form that is fit for the audit log.

use std::collections::{BTreeSet, HashSet};

use async_graphql::parser::types::{ExecutableDocument, Selection};

use crate::graphql::scopes;

/// The schema's root fields that the operation names. Nothing that the caller chose is among them.
pub(super) fn root_fields(document: &ExecutableDocument, operation: Option<&str>) -> Vec<String> {
    let chosen = document
        .operations
        .iter()
        .filter(|(name, _)| operation.is_none() || name.map(|name| name.as_str()) == operation);
    let mut sets: Vec<_> = chosen
        .map(|(_, operation)| &operation.node.selection_set)
        .collect();
    let (mut fields, mut spread) = (BTreeSet::new(), HashSet::new());
    while let Some(set) = sets.pop() {
        for selection in &set.node.items {
            match &selection.node {
                Selection::Field(field) => {
                    let name = field.node.name.node.as_str();
                    fields.extend(scopes::root(name).map(|_| name));
                }
                Selection::InlineFragment(fragment) => sets.push(&fragment.node.selection_set),
                Selection::FragmentSpread(fragment) => {
                    let name = &fragment.node.fragment_name.node;
                    let fresh = document.fragments.get(name).filter(|_| spread.insert(name));
                    sets.extend(fresh.map(|fragment| &fragment.node.selection_set));
                }
            }
        }
    }
    fields.into_iter().map(String::from).collect()
}
