//! GraphQL over WebSocket. async-graphql-axum speaks graphql-transport-ws, and a [`Session`] stands
//! on each side of it to keep the promises that it does not make.

mod close;
mod liveness;
mod operation;
mod session;

pub(super) use self::liveness::Liveness;

use std::sync::Arc;

use async_graphql_axum::GraphQLProtocol;
use axum::extract::{FromRequestParts, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use tracing::{Instrument, Span};

use self::session::Session;
use super::App;
use super::admission::MAX_BODY_BYTES;
use crate::error::{Code, Result};

const PROTOCOL: &str = "graphql-transport-ws";

pub(super) fn is_upgrade(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Answers the handshake, and serves the socket in a task of its own.
pub(super) async fn accept(app: Arc<App>, mut handshake: Parts) -> Result<Response> {
    let upgrade = WebSocketUpgrade::from_request_parts(&mut handshake, &()).await;
    let upgrade =
        upgrade.map_err(|_| Code::BadInput.error("this is not a valid WebSocket handshake"))?;
    let upgrade = upgrade.protocols([PROTOCOL]);
    // The library would take the first that it knows, which may be the older protocol.
    let selected = upgrade.selected_protocol().cloned();
    let selected = selected.unwrap_or(HeaderValue::from_static(""));
    handshake
        .headers
        .insert(header::SEC_WEBSOCKET_PROTOCOL, selected);
    let protocol = GraphQLProtocol::from_request_parts(&mut handshake, &()).await;
    let protocol = protocol.map_err(|_| {
        Code::BadInput.error(format!("a WebSocket must use the subprotocol {PROTOCOL}"))
    })?;

    let (sockets, span) = (app.settings.sockets.clone(), Span::current());
    let upgrade = upgrade
        .read_buffer_size(4096)
        .max_message_size(MAX_BODY_BYTES)
        .max_frame_size(MAX_BODY_BYTES);
    Ok(upgrade.on_upgrade(move |socket| {
        let serve = Session::new(app).run(socket, handshake, protocol);
        sockets.track_future(serve.instrument(span))
    }))
}
