//! Runs a mutation field once, however often the operation selects it.
//!
//! By the specification, selections with one response key are one field. async-graphql resolves
//! each of them and merges the values, which for a mutation would repeat the write.

use std::collections::HashSet;

use async_graphql::{
    Context, Name, Positioned,
    parser::types::{Field, Selection},
};
use parking_lot::Mutex;

/// The response keys of a request's mutation fields that have begun.
#[derive(Default)]
pub struct Begun(Mutex<HashSet<Name>>);

/// The field with the selections of all its repeats, or `None` if it is itself a repeat.
pub(super) fn claim(ctx: &Context<'_>) -> Option<Positioned<Field>> {
    let key = &ctx.item.node.response_key().node;
    if !ctx.data_unchecked::<Begun>().0.lock().insert(key.clone()) {
        return None;
    }
    let mut whole = ctx.item.clone();
    let selections = &mut whole.node.selection_set.node.items;
    selections.clear();
    let root = &ctx.query_env.operation.node.selection_set;
    let mut pending: Vec<_> = root.node.items.iter().rev().collect();
    while let Some(selection) = pending.pop() {
        let inner = match &selection.node {
            Selection::Field(field) => {
                if field.node.response_key().node == *key {
                    selections.extend_from_slice(&field.node.selection_set.node.items);
                }
                continue;
            }
            Selection::InlineFragment(inline) => &inline.node.selection_set,
            Selection::FragmentSpread(spread) => {
                let name = &spread.node.fragment_name.node;
                &ctx.query_env.fragments.get(name)?.node.selection_set
            }
        };
        pending.extend(inner.node.items.iter().rev());
    }
    Some(whole)
}
