//! The fields that a selection set names, looking through its fragments.

use std::collections::{HashMap, HashSet};

use async_graphql::{
    Name, Positioned,
    parser::types::{Field, FragmentDefinition, Selection, SelectionSet},
};

/// In the order written, without their own subfields. A fragment counts once, however often it is spread.
pub fn selected_fields<'d>(
    set: &'d SelectionSet,
    fragments: &'d HashMap<Name, Positioned<FragmentDefinition>>,
) -> Vec<&'d Field> {
    let (mut fields, mut spread) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = set.items.iter().rev().collect();
    while let Some(selection) = pending.pop() {
        let inner = match &selection.node {
            Selection::Field(field) => {
                fields.push(&field.node);
                None
            }
            Selection::InlineFragment(inline) => Some(&inline.node.selection_set),
            Selection::FragmentSpread(fragment) => {
                let name = &fragment.node.fragment_name.node;
                let fresh = fragments.get(name).filter(|_| spread.insert(name));
                fresh.map(|fragment| &fragment.node.selection_set)
            }
        };
        pending.extend(
            inner
                .into_iter()
                .flat_map(|set| set.node.items.iter().rev()),
        );
    }
    fields
}
