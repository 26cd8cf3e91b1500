//! The shape check, in front of async-graphql: no request may overflow the stack, or make the parser,
//! the validator or the executor do work out of proportion to its size.
//!
//! [`Checked::parse`] scans the text, parses it, expands its fragments and checks that its fields
//! merge; each stage makes the next one safe to run. [`Checked::admit`] then prices one operation
//! with the request's variables. The bounds assume that strict validation follows.

mod cost;
mod escapes;
mod expand;
mod limits;
mod merge;
mod numbers;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod types;
mod values;

use std::collections::HashMap;

use async_graphql::{Name, Pos, Variables};
use async_graphql_parser::types::{ExecutableDocument, OperationType};

pub use self::{escapes::HALF, numbers::inexact_numbers, types::Types};
use cost::Plan;

/// The longest GraphQL document that is read at all.
pub const MAX_DOCUMENT_BYTES: usize = 128 * 1024;

/// Why a request goes no further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The request is past a limit. The text names the limit and its value.
    #[error("{0}")]
    Limit(String),
    /// The request is not valid GraphQL.
    #[error("{message}")]
    Invalid {
        /// What is wrong. It never quotes a string literal, which may be memory text.
        message: String,
        /// Where in the document, if anywhere.
        locations: Vec<Pos>,
    },
}

impl Refusal {
    fn invalid(message: impl Into<String>, locations: impl IntoIterator<Item = Pos>) -> Self {
        Self::Invalid {
            message: message.into(),
            locations: locations.into_iter().collect(),
        }
    }
}

/// A document within every limit that does not depend on variables.
#[derive(Debug)]
pub struct Checked {
    document: ExecutableDocument,
    plans: Vec<Plan>,
    /// How often each variable is used, by all operations together.
    uses: HashMap<Name, u64>,
}

impl Checked {
    /// Parses and checks `query` with no knowledge of the schema. A list variable may then have
    /// a default only if it lists a built-in scalar: see [`Self::parse_with_types`].
    pub fn parse(query: &str) -> Result<Self, Refusal> {
        Self::parse_with_types(query, |_| false)
    }

    /// Parses and checks `query` for a schema whose type names `is_type` recognises.
    ///
    /// The validator panics on a default for a list of an unknown type, as in
    /// `$a: [Unknown] = [1]`, so that one check cannot be left to it.
    pub fn parse_with_types(query: &str, is_type: impl Fn(&str) -> bool) -> Result<Self, Refusal> {
        let document = syntax::parse(query)?;
        syntax::check_list_defaults(&document, is_type)?;
        let (plans, uses) = expand::expand(&document)?;
        merge::check(&document)?;
        Ok(Self {
            document,
            plans,
            uses,
        })
    }

    /// The parsed document, for `Request::set_parsed_query`.
    pub fn document(&self) -> &ExecutableDocument {
        &self.document
    }

    /// Picks the operation and checks its variables and its cost.
    ///
    /// `page_size` gives the default number of items of a field that returns a page or a list.
    /// A `first` or `last` argument, or `first` inside an `input` argument, overrides it.
    pub fn admit(
        &self,
        operation_name: Option<&str>,
        variables: &Variables,
        page_size: fn(&str) -> Option<u32>,
    ) -> Result<OperationType, Refusal> {
        let plan = self.select(operation_name)?;
        let sizes = values::variable_sizes(variables, &self.uses)?;
        plan.check(variables, &sizes, page_size)?;
        Ok(plan.kind)
    }

    fn select(&self, operation_name: Option<&str>) -> Result<&Plan, Refusal> {
        match (operation_name, self.plans.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(Refusal::invalid(
                "the document has several operations: choose one with operationName",
                [],
            )),
            (Some(_), plans) => plans
                .iter()
                .find(|plan| plan.name.as_deref() == operation_name)
                .ok_or_else(|| {
                    Refusal::invalid("operationName names no operation in the document", [])
                }),
        }
    }
}
