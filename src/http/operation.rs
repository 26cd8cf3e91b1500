//! What a caller asked for, read from a body, a URL or a WebSocket message.

use async_graphql::Variables;
use axum::{extract::Query, http::Uri};
use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::error::{Code, Result};

/// How an operation arrived, which decides what it may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Get,
    Post,
    Socket,
}

pub(super) struct Operation {
    /// Missing only when a persisted query is named.
    pub query: Option<String>,
    pub name: Option<String>,
    pub variables: Variables,
    /// The `persistedQuery` extension.
    pub persisted: Option<Value>,
    /// The JSON that the variables were read from.
    pub source: Bytes,
    pub transport: Transport,
}

type Object = Map<String, Value>;

/// A request's parameters. In a URL, the two objects are JSON text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Parameters<O = Object> {
    query: Option<String>,
    operation_name: Option<String>,
    variables: Option<O>,
    extensions: Option<O>,
}

impl Operation {
    pub fn new(parameters: Parameters, source: Bytes, transport: Transport) -> Result<Self> {
        let Parameters {
            query,
            operation_name,
            variables,
            extensions,
        } = parameters;
        let persisted = extensions.and_then(|mut extensions| extensions.remove("persistedQuery"));
        if query.is_none() && persisted.is_none() {
            return Err(Code::BadInput.error("query: the request has none"));
        }
        let variables = Variables::from_json(Value::Object(variables.unwrap_or_default()));
        Ok(Self {
            query,
            name: operation_name.filter(|name| !name.is_empty()),
            variables,
            persisted,
            source,
            transport,
        })
    }

    pub fn from_json(body: Bytes) -> Result<Self> {
        if body.trim_ascii_start().starts_with(b"[") {
            return Err(Code::BadInput.error(
                "the request body must be one JSON object; batches of operations are not supported",
            ));
        }
        Self::new(
            parse_json("the request body", &body)?,
            body,
            Transport::Post,
        )
    }

    pub fn from_url(url: &Uri) -> Result<Self> {
        let Query(Parameters::<String> {
            query,
            operation_name,
            variables,
            extensions,
        }) = Query::try_from_uri(url)
            .map_err(|_| Code::BadInput.error("a parameter appears more than once in the URL"))?;
        let json = |text: Option<String>| {
            Bytes::from(
                text.filter(|text| !text.is_empty())
                    .unwrap_or_else(|| "null".into()),
            )
        };
        let source = json(variables);
        let parameters = Parameters {
            query,
            operation_name,
            variables: parse_json("variables", &source)?,
            extensions: parse_json("extensions", &json(extensions))?,
        };
        Self::new(parameters, source, Transport::Get)
    }
}

/// The parser's messages about types quote the value, so only its place is passed on.
fn parse_json<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        if error.is_data() {
            Code::BadInput.error(format!(
                "{what} has the wrong shape at line {line} column {column}: query and operationName are strings, variables and extensions are objects"
            ))
        } else if error.to_string().starts_with("recursion limit") {
            Code::LimitExceeded.error(format!("{what} is nested too deeply"))
        } else {
            Code::BadInput.error(format!("{what} is not valid JSON: {error}"))
        }
    })
}
