//! What an operation asks for, in a form that is fit for the audit log.

use std::collections::BTreeSet;

use async_graphql::parser::types::ExecutableDocument;

use crate::graphql::{scopes, selected_fields};

/// The schema's root fields that the operation names. Nothing that the caller chose is among them.
pub(super) fn root_fields(document: &ExecutableDocument, operation: Option<&str>) -> Vec<String> {
    let chosen = document
        .operations
        .iter()
        .filter(|(name, _)| operation.is_none() || name.map(|name| name.as_str()) == operation);
    let fields: BTreeSet<_> = chosen
        .flat_map(|(_, operation)| {
            selected_fields(&operation.node.selection_set.node, &document.fragments)
        })
        .map(|field| field.name.node.as_str())
        .filter(|name| scopes::root(name).is_some())
        .collect();
    fields.into_iter().map(String::from).collect()
}
