//! Runs a mutation field once, however often the operation selects it.
//!
//! By the specification, selections with one response key are one field. async-graphql resolves
//! each of them and merges the values, which for a mutation would repeat the write.

use std::collections::HashSet;

use async_graphql::{Context, Name, Positioned, parser::types::Field};
use parking_lot::Mutex;

use super::selected_fields;

/// The response keys of a request's mutation fields that have begun.
#[derive(Default)]
pub struct Begun(Mutex<HashSet<Name>>);

/// The field with the selections of all its repeats, or `None` if it is itself a repeat.
pub(super) fn claim(ctx: &Context<'_>) -> Option<Positioned<Field>> {
    let key = &ctx.item.node.response_key().node;
    if !ctx.data_unchecked::<Begun>().0.lock().insert(key.clone()) {
        return None;
    }
    let env = ctx.query_env;
    let mut whole = ctx.item.clone();
    whole.node.selection_set.node.items =
        selected_fields(&env.operation.node.selection_set.node, &env.fragments)
            .into_iter()
            .filter(|field| field.response_key().node == *key)
            .flat_map(|field| field.selection_set.node.items.iter().cloned())
            .collect();
    Some(whole)
}
