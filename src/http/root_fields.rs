//! The fields at the root of an operation.

use std::collections::BTreeSet;

use async_graphql::parser::types::{
    DocumentOperations, ExecutableDocument, InlineFragment, Selection,
};
use async_graphql::{Positioned, Variables};
use async_graphql_value::Value;

use crate::graphql::scopes;
use crate::graphql::selected::{fields_where, merged, selected_fields};

/// Those that the schema has, for the audit log. Nothing that the caller chose is among them.
pub(super) fn names(document: &ExecutableDocument, operation: Option<&str>) -> Vec<String> {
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

/// async-graphql subscribes only to a field that stands directly at the root. So one that is inside
/// fragments is put there too, whole. The selections as they were stay, for validation.
pub(super) fn lift_out_of_fragments(
    document: &mut ExecutableDocument,
    operation: Option<&str>,
    variables: &Variables,
) {
    let chosen = match &mut document.operations {
        DocumentOperations::Single(only) => Some(only),
        DocumentOperations::Multiple(all) => {
            let mut all = all.iter_mut();
            all.find(|(name, _)| operation.is_none_or(|chosen| *name == chosen))
                .map(|(_, found)| found)
        }
    };
    let Some(root) = chosen.map(|chosen| &mut chosen.node.selection_set) else {
        return;
    };
    if root
        .node
        .items
        .iter()
        .all(|item| matches!(item.node, Selection::Field(_)))
    {
        return;
    }
    let fields = fields_where(&root.node, &document.fragments, |selection| {
        is_included(selection, variables)
    });
    let lifted = merged(&fields).map(|field| Selection::Field(Positioned::new(field, root.pos)));
    let rest = InlineFragment {
        type_condition: None,
        directives: Vec::new(),
        selection_set: root.clone(),
    };
    let rest = Selection::InlineFragment(Positioned::new(rest, root.pos));
    root.node.items = lifted
        .into_iter()
        .chain([rest])
        .map(|item| Positioned::new(item, root.pos))
        .collect();
}

fn is_included(selection: &Selection, variables: &Variables) -> bool {
    selection.directives().iter().all(|directive| {
        let condition = directive
            .node
            .get_argument("if")
            .map(|condition| &condition.node);
        let holds = match condition {
            Some(Value::Variable(name)) => variables.get(name) == Some(&true.into()),
            other => other == Some(&Value::Boolean(true)),
        };
        holds != (directive.node.name.node == "skip")
    })
}
