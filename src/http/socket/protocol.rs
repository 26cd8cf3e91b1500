//! The messages and close codes of graphql-transport-ws.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_tungstenite::tungstenite::{Message, protocol::CloseFrame};

use crate::{
    error::{Code, Error, Result},
    http::{
        operation::Parameters,
        reply::{Outcome, Reply},
    },
    metrics::Metrics,
};

/// What a client may send.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Incoming {
    ConnectionInit { payload: Option<Map<String, Value>> },
    Subscribe { id: String, payload: Parameters },
    Complete { id: String },
    Ping {},
    Pong {},
}

/// Why a socket is closed.
pub(super) struct Close(pub u16, pub String);

impl Close {
    pub fn new(code: u16, reason: &str) -> Self {
        Self(code, reason.into())
    }

    pub fn too_slow() -> Self {
        Self::new(
            4420,
            "LIMIT_EXCEEDED: this socket was read too slowly, and later events were not sent",
        )
    }

    pub fn frame(self) -> Message {
        let Self(code, mut reason) = self;
        // A control frame has room for no more.
        reason.truncate(reason.floor_char_boundary(123));
        Message::Close(Some(CloseFrame {
            code: code.into(),
            reason: reason.into(),
        }))
    }
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        let code = match error.code.status() {
            401 | 403 => 4403,
            400 => 4400,
            // "Try again later", which clients retry.
            429 | 503 => 1013,
            _ => 4500,
        };
        Self(code, format!("{}: {error}", <&str>::from(error.code)))
    }
}

/// A message with nothing but its type.
pub(super) fn bare(kind: &str) -> Message {
    Message::text(json!({"type": kind}).to_string())
}

pub(super) fn complete(id: &str) -> Message {
    Message::text(json!({"id": id, "type": "complete"}).to_string())
}

/// `next` for a result, and `error`, which ends the operation, for anything else.
pub(super) fn result(id: &str, mut reply: Reply, metrics: &Metrics) -> Message {
    let body = reply.body(metrics);
    let (kind, payload) = match reply.outcome {
        Outcome::Executed => ("next", body),
        _ => ("error", json!(reply.response.errors).to_string()),
    };
    Message::text(format!(
        r#"{{"id":{},"type":"{kind}","payload":{payload}}}"#,
        json!(id)
    ))
}

/// Browsers cannot set headers on a WebSocket, so `connection_init` may carry them, at its top or
/// under `headers`. They are added to the handshake's, and then checked like any request's.
pub(super) fn add_headers(headers: &mut HeaderMap, payload: &Map<String, Value>) -> Result<()> {
    let nested = payload.get("headers").and_then(Value::as_object);
    for (name, value) in payload.iter().chain(nested.into_iter().flatten()) {
        let header = match name.to_ascii_lowercase().as_str() {
            "authorization" => header::AUTHORIZATION,
            "memward-actor" | "actor" | "actorid" => HeaderName::from_static("memward-actor"),
            _ => continue,
        };
        let value = value
            .as_str()
            .and_then(|text| HeaderValue::from_bytes(text.as_bytes()).ok());
        let value = value.ok_or_else(|| {
            Code::BadInput.error(format!(
                "{header}: must be a string without control characters"
            ))
        })?;
        if headers.get(&header) != Some(&value) {
            headers.append(header, value);
        }
    }
    Ok(())
}
