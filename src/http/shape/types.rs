//! Holds each variable's declared type to the places where it is used. async-graphql has that
//! rule, but never calls the part of it that collects the places.

use std::collections::{HashMap, HashSet};

use async_graphql_parser::types::{
    BaseType, Directive, ExecutableDocument, InputValueDefinition, OperationType, Selection,
    SelectionSet, Type, TypeKind, TypeSystemDefinition,
};
use async_graphql_parser::{Pos, Positioned};
use async_graphql_value::{Name, Value};

use super::Refusal;

/// The types of a field's arguments, or of an input object's fields.
type Inputs = HashMap<Name, Type>;

/// What a schema expects where.
#[derive(Default)]
pub struct Types {
    /// For each object type and field: the name of the field's type, and its arguments.
    objects: HashMap<Name, HashMap<Name, (Name, Inputs)>>,
    inputs: HashMap<Name, Inputs>,
    conditions: Inputs,
}

impl Types {
    /// # Panics
    /// If `sdl` is not a schema.
    pub fn of(sdl: &str) -> Self {
        // One that has a default may be left out, and so takes a variable that may be.
        let input = |Positioned { node, .. }: Positioned<InputValueDefinition>| {
            let nullable = node.ty.node.nullable || node.default_value.is_some();
            (
                node.name.node,
                Type {
                    nullable,
                    ..node.ty.node
                },
            )
        };
        let mut types = Self::default();
        types
            .conditions
            .extend(Type::new("Boolean!").map(|boolean| (Name::new("if"), boolean)));
        for definition in async_graphql_parser::parse_schema(sdl)
            .expect("the schema is valid")
            .definitions
        {
            let TypeSystemDefinition::Type(Positioned { node, .. }) = definition else {
                continue;
            };
            match node.kind {
                TypeKind::InputObject(object) => {
                    types.inputs.insert(
                        node.name.node,
                        object.fields.into_iter().map(input).collect(),
                    );
                }
                TypeKind::Object(object) => {
                    let fields = object.fields.into_iter().map(|Positioned { node, .. }| {
                        let arguments = node.arguments.into_iter().map(input).collect();
                        (
                            node.name.node,
                            (
                                Name::new(super::syntax::innermost(&node.ty.node.base)),
                                arguments,
                            ),
                        )
                    });
                    types.objects.insert(node.name.node, fields.collect());
                }
                _ => {}
            }
        }
        types
    }

    /// Names that the schema or the operation lacks are left to the validator.
    pub fn check(&self, document: &ExecutableDocument) -> Result<(), Refusal> {
        let fragments = document
            .fragments
            .iter()
            .map(|(name, Positioned { node, .. })| {
                (
                    name,
                    Uses::within(
                        self,
                        &node.type_condition.node.on.node,
                        &node.selection_set.node,
                    ),
                )
            });
        let fragments: HashMap<_, _> = fragments.collect();
        for (
            _,
            Positioned {
                node: operation, ..
            },
        ) in document.operations.iter()
        {
            let root = match operation.ty {
                OperationType::Query => "Query",
                OperationType::Mutation => "Mutation",
                OperationType::Subscription => "Subscription",
            };
            let declared: HashMap<_, _> = operation
                .variable_definitions
                .iter()
                .map(|variable| (&variable.node.name.node, variable))
                .collect();
            let own = Uses::within(self, root, &operation.selection_set.node);
            let (mut pending, mut seen) = (vec![&own], HashSet::new());
            while let Some(uses) = pending.pop() {
                pending.extend(
                    uses.spreads
                        .iter()
                        .filter(|name| seen.insert(**name))
                        .filter_map(|name| fragments.get(name)),
                );
                for &(name, expected, place) in &uses.variables {
                    let Some(Positioned {
                        node: variable,
                        pos,
                    }) = declared.get(name)
                    else {
                        continue;
                    };
                    let given = &variable.var_type.node;
                    let has_default = variable
                        .default_value()
                        .is_some_and(|value| *value != async_graphql_value::ConstValue::Null);
                    if !fits(given, expected, has_default) {
                        let message = format!(
                            "Variable \"${name}\" of type \"{given}\" is used where \"{expected}\" is expected"
                        );
                        return Err(Refusal::invalid(message, [*pos, place]));
                    }
                }
            }
        }
        Ok(())
    }
}

fn fits(given: &Type, expected: &Type, has_default: bool) -> bool {
    (expected.nullable || !given.nullable || has_default)
        && match (&given.base, &expected.base) {
            (BaseType::Named(given), BaseType::Named(expected)) => given == expected,
            (BaseType::List(given), BaseType::List(expected)) => fits(given, expected, false),
            _ => false,
        }
}

/// The variables and fragments that one operation or fragment uses. The limit on brackets bounds
/// the recursion.
struct Uses<'a> {
    types: &'a Types,
    variables: Vec<(&'a Name, &'a Type, Pos)>,
    spreads: Vec<&'a Name>,
}

impl<'a> Uses<'a> {
    fn within(types: &'a Types, parent: &str, set: &'a SelectionSet) -> Self {
        let mut uses = Self {
            types,
            variables: Vec::new(),
            spreads: Vec::new(),
        };
        uses.selections(parent, set);
        uses
    }

    fn selections(&mut self, parent: &str, set: &'a SelectionSet) {
        for Positioned {
            node: selection, ..
        } in &set.items
        {
            for Positioned {
                node: Directive { arguments, .. },
                ..
            } in selection.directives()
            {
                self.arguments(&self.types.conditions, arguments);
            }
            match selection {
                Selection::Field(Positioned { node: field, .. }) => {
                    let known = self
                        .types
                        .objects
                        .get(parent)
                        .and_then(|fields| fields.get(&field.name.node));
                    known.inspect(|(_, expected)| self.arguments(expected, &field.arguments));
                    self.selections(
                        known.map_or("", |(child, _)| child),
                        &field.selection_set.node,
                    );
                }
                Selection::InlineFragment(Positioned { node, .. }) => {
                    let on = node
                        .type_condition
                        .as_ref()
                        .map_or(parent, |condition| &condition.node.on.node);
                    self.selections(on, &node.selection_set.node);
                }
                Selection::FragmentSpread(spread) => {
                    self.spreads.push(&spread.node.fragment_name.node)
                }
            }
        }
    }

    fn arguments(
        &mut self,
        expected: &'a Inputs,
        given: &'a [(Positioned<Name>, Positioned<Value>)],
    ) {
        for (name, value) in given {
            if let Some(expected) = expected.get(&name.node) {
                self.value(expected, &value.node, value.pos);
            }
        }
    }

    fn value(&mut self, expected: &'a Type, value: &'a Value, place: Pos) {
        match (value, &expected.base) {
            (Value::Variable(name), _) => self.variables.push((name, expected, place)),
            (Value::List(items), BaseType::List(item)) => items
                .iter()
                .for_each(|value| self.value(item, value, place)),
            // One object may stand for a list of one.
            (Value::Object(_), BaseType::List(item)) => self.value(item, value, place),
            (Value::Object(fields), BaseType::Named(object)) => {
                for (name, value) in fields {
                    if let Some(expected) = self
                        .types
                        .inputs
                        .get(object)
                        .and_then(|inputs| inputs.get(name))
                    {
                        self.value(expected, value, place);
                    }
                }
            }
            _ => {}
        }
    }
}
