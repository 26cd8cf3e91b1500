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
    fields_where(set, fragments, |_| true)
}

/// As [`selected_fields`], looking only at the selections that `keep` accepts.
pub fn fields_where<'d>(
    set: &'d SelectionSet,
    fragments: &'d HashMap<Name, Positioned<FragmentDefinition>>,
    keep: impl Fn(&Selection) -> bool,
) -> Vec<&'d Field> {
    let (mut fields, mut spread) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = set.items.iter().rev().collect();
    while let Some(selection) = pending.pop() {
        let inner = match &selection.node {
            other if !keep(other) => None,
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

/// The first of these fields, with the selections of all that have its response key.
pub fn merged(fields: &[&Field]) -> Option<Field> {
    let mut whole = Field::clone(fields.first()?);
    let repeats = fields
        .iter()
        .filter(|field| field.response_key().node == whole.response_key().node);
    whole.selection_set.node.items = repeats
        .flat_map(|field| field.selection_set.node.items.clone())
        .collect();
    Some(whole)
}
