//! From text to a document, without letting the parser recurse deeply or quote the text.

use async_graphql::Pos;
use async_graphql_parser::Error;
use async_graphql_parser::types::{BaseType, ExecutableDocument};

use super::tokens::{Token, tokens};
use super::{Refusal, limits};

pub(super) fn parse(query: &str) -> Result<ExecutableDocument, Refusal> {
    scan(query)?;
    async_graphql_parser::parse_query(super::escapes::resolve(query)?).map_err(|error| {
        let message = match &error {
            // The parser prints the offending line, then its verdict on a last line of its own.
            Error::Syntax { message, .. } => {
                let verdict = message.lines().next_back().unwrap_or_default();
                format!("syntax error: {}", verdict.trim_start_matches([' ', '=']))
            }
            Error::MultipleOperations { .. } => {
                "an operation without a name must be the only one".to_owned()
            }
            other => other.to_string(),
        };
        Refusal::invalid(message, error.positions())
    })
}

fn scan(query: &str) -> Result<(), Refusal> {
    limits::DOCUMENT_BYTES.check(query.len() as u64)?;
    let (mut depth, mut directives) = (0, 0);
    for token in tokens(query) {
        match token {
            Token::Open => limits::BRACKETS.spend(&mut depth, 1)?,
            Token::Close => depth = depth.saturating_sub(1),
            Token::At => limits::DIRECTIVES.spend(&mut directives, 1)?,
            Token::Name(name) => limits::NAME_BYTES.check(name.len() as u64)?,
            Token::Number(_) | Token::Text(_) => {}
            Token::OpenBlockString(offset) => {
                let start = position_after(&query[..offset]);
                return Err(Refusal::invalid(
                    "syntax error: a block string is never closed",
                    [start],
                ));
            }
        }
    }
    Ok(())
}

pub(super) fn position_after(text: &str) -> Pos {
    Pos {
        line: 1 + text.matches('\n').count(),
        column: 1 + text
            .chars()
            .rev()
            .take_while(|c| !matches!(c, '\n' | '\r'))
            .count(),
    }
}

/// Refuses a default for a list of an unknown type, on which the validator would panic.
pub(super) fn check_list_defaults(
    document: &ExecutableDocument,
    is_type: impl Fn(&str) -> bool,
) -> Result<(), Refusal> {
    let definitions = document
        .operations
        .iter()
        .flat_map(|(_, operation)| &operation.node.variable_definitions);
    for definition in definitions.filter(|definition| definition.node.default_value.is_some()) {
        let declared = &definition.node.var_type;
        let BaseType::List(item) = &declared.node.base else {
            continue;
        };
        let name = innermost(&item.base);
        if !matches!(name, "Int" | "Float" | "String" | "Boolean" | "ID") && !is_type(name) {
            return Err(Refusal::invalid(
                format!("unknown type {name}"),
                [declared.pos],
            ));
        }
    }
    Ok(())
}

pub(super) fn innermost(base: &BaseType) -> &str {
    match base {
        BaseType::Named(name) => name,
        BaseType::List(item) => innermost(&item.base),
    }
}
