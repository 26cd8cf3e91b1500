//! Runs a mutation field once, however often the operation selects it.
//!
//! By the specification, selections with one response key are one field. async-graphql resolves
//! each of them and merges the values, which for a mutation would repeat the write.

use std::collections::HashSet;

use async_graphql::parser::types::Field;
use async_graphql::{Context, Name, Positioned};
use parking_lot::Mutex;

use super::selected::{merged, selected_fields};

/// The response keys of a request's mutation fields that have begun.
#[derive(Default)]
pub struct StartedMutations(Mutex<HashSet<Name>>);

/// The field with the selections of all its repeats, or `None` if it is itself a repeat.
pub(super) fn claim(ctx: &Context<'_>) -> Option<Positioned<Field>> {
    let key = &ctx.item.node.response_key().node;
    if !ctx
        .data_unchecked::<StartedMutations>()
        .0
        .lock()
        .insert(key.clone())
    {
        return None;
    }
    let env = ctx.query_env;
    let mut fields = selected_fields(&env.operation.node.selection_set.node, &env.fragments);
    fields.retain(|field| field.response_key().node == *key);
    merged(&fields).map(|whole| Positioned::new(whole, ctx.item.pos))
}
