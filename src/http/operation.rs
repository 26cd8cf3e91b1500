//! What a caller asked for, read from a body, a URL or a WebSocket message.

use std::sync::LazyLock;

use async_graphql::{ParseRequestError, Request};
use async_graphql_axum::GraphQLRequest;
use axum::body::Body;
use axum::extract::FromRequest;
use axum::http::{self, Uri};
use bytes::Bytes;
use regex::bytes::Regex;
use serde_json::Value;
use url::form_urlencoded;

use crate::error::{Code, Error, Result};

/// How an operation arrived, which decides what it may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Get,
    Post,
    Socket,
}

pub(super) struct Operation {
    /// Its document has not been parsed, and must pass the shape check first.
    pub request: Request,
    /// The JSON that the variables were read from.
    pub source: Bytes,
    pub transport: Transport,
}

impl Operation {
    /// The extractor has no limit of its own, so it is given a body that has been read within ours.
    pub async fn from_json(source: Bytes) -> Result<Self> {
        if source.trim_ascii_start().starts_with(b"[") {
            return Err(Code::BadInput.error(
                "the request body must be one JSON object; batches of operations are not supported",
            ));
        }
        let post = http::Request::post("/").body(with_query_as_text(source.clone(), "").into());
        Self::extract(post, source, Transport::Post).await
    }

    /// The extractor misspells `operationName` in a URL, and refuses a parameter that is empty.
    pub async fn from_url(url: &Uri) -> Result<Self> {
        let (mut query, mut source) = (String::from("/?"), Bytes::new());
        let given = form_urlencoded::parse(url.query().unwrap_or_default().as_bytes());
        for (name, value) in given.filter(|(_, value)| !value.is_empty()) {
            let name = name.replace("operationName", "operation_name");
            form_urlencoded::Serializer::for_suffix(&mut query, 2).append_pair(&name, &value);
            if name == "variables" {
                source = value.into_owned().into();
            }
        }
        Self::extract(
            http::Request::get(query).body(Body::empty()),
            source,
            Transport::Get,
        )
        .await
    }

    async fn extract(
        request: http::Result<http::Request<Body>>,
        source: Bytes,
        transport: Transport,
    ) -> Result<Self> {
        let request = request.map_err(|_| {
            Code::LimitExceeded.error("the URL is too long; send the request with POST")
        })?;
        let extracted = <GraphQLRequest>::from_request(request, &()).await;
        let request = extracted
            .map_err(|rejection| half_a_character(&source).unwrap_or_else(|| refusal(rejection.0)))?
            .into_inner();
        Ok(Self {
            request,
            source,
            transport,
        })
    }
}

/// Names the field, if the JSON fails at a surrogate that lacks its other half.
fn half_a_character(json: &[u8]) -> Option<Error> {
    let error = serde_path_to_error::deserialize::<_, Value>(
        &mut serde_json::Deserializer::from_slice(json),
    )
    .err()?;
    let cause = error.inner().to_string();
    // The keys within metadata are a memory's text.
    let path = error.path().to_string();
    let field = path.split_inclusive("metadata").next()?;
    let field = &field[..field.floor_char_boundary(200)];
    (cause.contains("surrogate") || cause.contains("end of hex escape"))
        .then(|| Code::BadInput.error(format!("{field}: {}", super::shape::HALF)))
}

/// The library's messages about types quote the value, so only those about syntax are passed on.
fn refusal(error: ParseRequestError) -> Error {
    if error.to_string().contains("recursion limit") {
        return Code::LimitExceeded.error("the request is nested too deeply");
    }
    let ParseRequestError::InvalidRequest(cause) = error else {
        return Code::BadInput.error(
            "the URL must give each parameter once, and variables and extensions as JSON objects",
        );
    };
    match cause.downcast_ref::<serde_json::Error>() {
        Some(json) if !json.is_data() => Code::BadInput.error(format!("the request body is not valid JSON: {json}")),
        _ => Code::BadInput.error("the request body has the wrong shape: query and operationName are strings, variables and extensions are objects"),
    }
}

/// Some clients send a null `query` beside a persisted one, which the library refuses. `pointer`
/// leads to the request within `json`.
pub(super) fn with_query_as_text(json: Bytes, pointer: &str) -> Bytes {
    static NULL_QUERY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""query"\s*:\s*null"#).expect("the pattern is valid"));
    let mended = NULL_QUERY.is_match(&json).then(|| {
        let mut whole: Value = serde_json::from_slice(&json).ok()?;
        *whole
            .pointer_mut(&format!("{pointer}/query"))
            .filter(|query| query.is_null())? = "".into();
        Some(whole.to_string().into())
    });
    mended.flatten().unwrap_or(json)
}
