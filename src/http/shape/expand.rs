//! Walks every operation with its fragments written out, as async-graphql will.
//!
//! Unselected operations are validated too, so the totals run over the whole document. The walk
//! pays for each element before it goes on, which is what stops it on fragments that double.

use std::collections::{HashMap, HashSet};

use async_graphql::{Name, Positioned};
use async_graphql_parser::types::{
    Directive, ExecutableDocument, Field, FragmentSpread, OperationDefinition, OperationType,
    Selection, SelectionSet,
};
use async_graphql_value::Value;

use super::cost::{Items, Plan, Step};
use super::values::{self, Input};
use super::{Refusal, limits};

/// Returns a plan for each operation, and the number of uses of each variable.
pub(super) fn expand(
    document: &ExecutableDocument,
) -> Result<(Vec<Plan>, HashMap<Name, u64>), Refusal> {
    limits::OPERATIONS.check(document.operations.iter().len() as u64)?;
    limits::FRAGMENTS.check(document.fragments.len() as u64)?;
    let mut walk = Walk {
        document,
        totals: Totals::default(),
        uses: HashMap::new(),
        reached: HashSet::new(),
        open: Vec::new(),
        steps: Vec::new(),
        root_fields: 0,
    };
    // In the order written, so that a document always gets the same refusal.
    let mut operations: Vec<_> = document.operations.iter().collect();
    operations.sort_by_key(|(_, operation)| operation.pos);
    let plans = operations
        .into_iter()
        .map(|(name, operation)| walk.operation(name, &operation.node))
        .collect::<Result<_, _>>()?;

    // The validator would refuse an unused fragment as well, but only after recursing into it.
    let unused = document
        .fragments
        .iter()
        .filter(|(name, _)| !walk.reached.contains(name));
    match unused.min_by_key(|(_, fragment)| fragment.pos) {
        Some((name, fragment)) => Err(Refusal::invalid(
            format!("fragment {name} is never used"),
            [fragment.pos],
        )),
        None => Ok((plans, walk.uses)),
    }
}

#[derive(Default)]
struct Totals {
    elements: u64,
    aliases: u64,
    variables: u64,
    lookup_bytes: u64,
    literal_bytes: u64,
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    totals: Totals,
    uses: HashMap<Name, u64>,
    reached: HashSet<&'a Name>,
    /// The fragments that the walk is inside.
    open: Vec<&'a Name>,
    /// Of the current operation.
    steps: Vec<Step>,
    /// Of the current operation.
    root_fields: u64,
}

/// Where a selection set sits.
#[derive(Clone, Copy, Default)]
struct Nesting<'a> {
    /// The step and the name of the enclosing field.
    step: usize,
    field: &'a str,
    /// Enclosing fields.
    depth: u64,
    /// Enclosing selection sets, those of fragments included.
    nesting: u64,
    introspecting: bool,
}

impl<'a> Walk<'a> {
    fn operation(
        &mut self,
        name: Option<&Name>,
        operation: &'a OperationDefinition,
    ) -> Result<Plan, Refusal> {
        let mut defaults = HashMap::new();
        for definition in operation
            .variable_definitions
            .iter()
            .map(|definition| &definition.node)
        {
            limits::VARIABLES.spend(&mut self.totals.variables, 1)?;
            if let Some(value) = &definition.default_value {
                let size = values::size(&value.node, 1)?;
                defaults.insert(definition.name.node.clone(), (value.node.clone(), size));
            }
        }
        self.directives(&operation.directives)?;
        self.root_fields = 0;
        self.steps.push(Step {
            parent: 0,
            items: Items::Fixed(1),
            input: Input::default(),
            selections: 0,
        });
        self.selections(&operation.selection_set.node, Nesting::default())?;
        match operation.ty {
            OperationType::Subscription => limits::SUBSCRIPTION_FIELDS.check(self.root_fields)?,
            OperationType::Query | OperationType::Mutation => {
                limits::ROOT_FIELDS.check(self.root_fields)?
            }
        }
        Ok(Plan {
            name: name.cloned(),
            kind: operation.ty,
            defaults,
            steps: std::mem::take(&mut self.steps),
        })
    }

    fn selections(
        &mut self,
        set: &'a SelectionSet,
        mut nesting: Nesting<'a>,
    ) -> Result<(), Refusal> {
        limits::FRAGMENT_DEPTH.spend(&mut nesting.nesting, u64::from(!set.items.is_empty()))?;
        for selection in &set.items {
            limits::EXPANDED_SIZE.spend(&mut self.totals.elements, 1)?;
            self.steps[nesting.step].selections += 1;
            self.directives(selection.node.directives())?;
            match &selection.node {
                Selection::Field(field) => self.field(&field.node, nesting)?,
                Selection::FragmentSpread(spread) => self.spread(spread, nesting)?,
                Selection::InlineFragment(inline) => {
                    self.selections(&inline.node.selection_set.node, nesting)?
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &'a Field, nesting: Nesting<'a>) -> Result<(), Refusal> {
        let name = field.name.node.as_str();
        limits::DEPTH.check(nesting.depth + 1)?;
        limits::ALIASES.spend(&mut self.totals.aliases, u64::from(field.alias.is_some()))?;
        limits::LOOKUP_BYTES.spend(&mut self.totals.lookup_bytes, name.len() as u64)?;
        self.root_fields += u64::from(nesting.depth == 0 && name != "__typename");
        if field.arguments.is_empty() && field.selection_set.node.items.is_empty() {
            return Ok(());
        }
        let introspecting = nesting.introspecting || matches!(name, "__schema" | "__type");
        let items = if introspecting {
            Items::of_introspection(name, nesting.field)
        } else {
            Items::of(field)
        };
        let input = self.arguments(&field.arguments)?;
        let inside = Nesting {
            step: self.steps.len(),
            field: name,
            depth: nesting.depth + 1,
            introspecting,
            ..nesting
        };
        self.steps.push(Step {
            parent: nesting.step,
            items,
            input,
            selections: 0,
        });
        self.selections(&field.selection_set.node, inside)
    }

    fn spread(
        &mut self,
        spread: &'a Positioned<FragmentSpread>,
        nesting: Nesting<'a>,
    ) -> Result<(), Refusal> {
        let name = &spread.node.fragment_name.node;
        let Some(fragment) = self.document.fragments.get(name) else {
            return Err(Refusal::invalid(
                format!("unknown fragment {name}"),
                [spread.pos],
            ));
        };
        if self.open.contains(&name) {
            return Err(Refusal::invalid(
                format!("fragment {name} spreads itself in a cycle"),
                [spread.pos],
            ));
        }
        self.reached.insert(name);
        self.directives(&fragment.node.directives)?;
        self.open.push(name);
        self.selections(&fragment.node.selection_set.node, nesting)?;
        self.open.pop();
        Ok(())
    }

    fn directives(&mut self, directives: &[Positioned<Directive>]) -> Result<(), Refusal> {
        for directive in directives {
            limits::EXPANDED_SIZE.spend(&mut self.totals.elements, 1)?;
            self.arguments(&directive.node.arguments)?;
        }
        Ok(())
    }

    fn arguments(
        &mut self,
        arguments: &[(Positioned<Name>, Positioned<Value>)],
    ) -> Result<Input, Refusal> {
        let input = Input::of(arguments);
        let name_bytes = arguments
            .iter()
            .map(|(name, _)| name.node.len() as u64)
            .sum();
        limits::EXPANDED_SIZE.spend(
            &mut self.totals.elements,
            (arguments.len() + input.variables.len()) as u64,
        )?;
        limits::LOOKUP_BYTES.spend(&mut self.totals.lookup_bytes, name_bytes)?;
        limits::INPUT_BYTES.spend(&mut self.totals.literal_bytes, input.literal_bytes)?;
        for name in &input.variables {
            *self.uses.entry(name.clone()).or_default() += 1;
        }
        Ok(input)
    }
}
