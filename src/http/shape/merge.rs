//! Stops at the first pair of fields that cannot be merged.
//!
//! The validator reports a conflict once per argument, per repeat of the field and per enclosing
//! fragment, so a few kilobytes can yield a million errors. This pairs up every two fields that
//! it does, and therefore leaves it none to report. It also pairs a bare field with one in a typed
//! fragment, which the validator overlooks. It runs after the expansion, which has bounded the
//! recursion.

use std::collections::{HashMap, HashSet};

use async_graphql::{Name, Positioned};
use async_graphql_parser::types::{ExecutableDocument, Field, Selection, SelectionSet};

use super::values::{Input, VALUE_BYTES};
use super::{Refusal, limits};

pub(super) fn check(document: &ExecutableDocument) -> Result<(), Refusal> {
    let operations = document
        .operations
        .iter()
        .map(|(_, operation)| &operation.node.selection_set);
    let fragments = document
        .fragments
        .values()
        .map(|fragment| &fragment.node.selection_set);
    let mut pending: Vec<_> = operations.chain(fragments).collect();
    pending.sort_by_key(|set| set.pos);
    let mut steps = 0;
    while let Some(set) = pending.pop() {
        let mut merged = Merged {
            document,
            fields: HashMap::new(),
            spread: HashSet::new(),
            steps: &mut steps,
        };
        merged.add_set(&set.node, None)?;
        pending.extend(
            set.node
                .items
                .iter()
                .filter_map(|selection| match &selection.node {
                    Selection::Field(field) => Some(&field.node.selection_set),
                    Selection::InlineFragment(inline) => Some(&inline.node.selection_set),
                    Selection::FragmentSpread(_) => None,
                }),
        );
    }
    Ok(())
}

/// A field, with the type that its fragment is on.
type Selected<'a> = (Option<&'a Name>, &'a Positioned<Field>);

/// The fields of one selection set and of the fragments directly in it.
struct Merged<'a> {
    document: &'a ExecutableDocument,
    /// By response key: the first field under each type condition.
    fields: HashMap<&'a Name, Vec<Selected<'a>>>,
    spread: HashSet<&'a Name>,
    steps: &'a mut u64,
}

impl<'a> Merged<'a> {
    fn add_set(&mut self, set: &'a SelectionSet, on: Option<&'a Name>) -> Result<(), Refusal> {
        limits::MERGE_STEPS.spend(self.steps, set.items.len() as u64)?;
        for selection in &set.items {
            match &selection.node {
                Selection::Field(field) => self.add_field(field, on)?,
                Selection::InlineFragment(inline) => {
                    let on = inline
                        .node
                        .type_condition
                        .as_ref()
                        .map(|condition| &condition.node.on.node);
                    self.add_set(&inline.node.selection_set.node, on)?;
                }
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    if let Some(Positioned { node: fragment, .. }) =
                        self.document.fragments.get(name)
                        && self.spread.insert(name)
                    {
                        self.add_set(
                            &fragment.selection_set.node,
                            Some(&fragment.type_condition.node.on.node),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_field(
        &mut self,
        field: &'a Positioned<Field>,
        on: Option<&'a Name>,
    ) -> Result<(), Refusal> {
        let namesakes = self
            .fields
            .entry(&field.node.response_key().node)
            .or_default();
        limits::MERGE_STEPS.spend(self.steps, namesakes.len().saturating_sub(1) as u64)?;
        for (other, earlier) in namesakes.iter() {
            if *other == on || other.is_none() || on.is_none() {
                compare(earlier, field, self.steps)?;
            }
        }
        if namesakes.iter().all(|(other, _)| *other != on) {
            namesakes.push((on, field));
        }
        Ok(())
    }
}

fn compare(
    earlier: &Positioned<Field>,
    later: &Positioned<Field>,
    steps: &mut u64,
) -> Result<(), Refusal> {
    let (first, second) = (&earlier.node, &later.node);
    // Each argument is searched for by name, and then compared value by value.
    let searches = (first.arguments.len() * second.arguments.len()) as u64;
    limits::MERGE_STEPS.spend(
        steps,
        searches + Input::of(&first.arguments).literal_bytes / VALUE_BYTES,
    )?;
    let same = first.name == second.name
        && first.arguments.len() == second.arguments.len()
        && first
            .arguments
            .iter()
            .all(|(name, value)| second.get_argument(&name.node) == Some(value));
    if same {
        return Ok(());
    }
    let key = &first.response_key().node;
    Err(Refusal::invalid(
        format!(
            "two selections named {key} differ in field or arguments: give them different aliases"
        ),
        [earlier.pos, later.pos],
    ))
}
