//! GraphQL over WebSocket, in the graphql-transport-ws protocol.
//!
//! async-graphql's own handler would parse a message before the shape guard has seen it, and
//! cannot close a socket for a revoked key or a slow reader.

mod protocol;
mod session;

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::server::create_response_with_body,
        protocol::{Role, WebSocketConfig},
    },
};
use tracing::Instrument;

use super::{App, endpoint::MAX_BODY_BYTES};
use crate::error::{Code, Result};

const PROTOCOL: &str = "graphql-transport-ws";

pub(super) fn is_upgrade(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Answers the handshake, and serves the socket in a task of its own.
pub(super) fn accept(app: &Arc<App>, mut request: Request) -> Result<Response> {
    let offered = request
        .headers()
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .filter_map(|value| value.to_str().ok());
    if !offered
        .flat_map(|list| list.split(','))
        .any(|protocol| protocol.trim() == PROTOCOL)
    {
        return Err(
            Code::BadInput.error(format!("a WebSocket must use the subprotocol {PROTOCOL}"))
        );
    }
    let mut response = create_response_with_body(&request, Body::empty)
        .map_err(|_| Code::BadInput.error("this is not a valid WebSocket handshake"))?;
    response.headers_mut().insert(
        header::SEC_WEBSOCKET_PROTOCOL,
        HeaderValue::from_static(PROTOCOL),
    );

    let (upgrade, (parts, _), served) = (
        hyper::upgrade::on(&mut request),
        request.into_parts(),
        app.clone(),
    );
    let limits = WebSocketConfig::default()
        .read_buffer_size(4096)
        .max_message_size(Some(MAX_BODY_BYTES))
        .max_frame_size(Some(MAX_BODY_BYTES));
    let serve = async move {
        if let Ok(stream) = upgrade.await {
            session::run(
                served,
                parts,
                WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, Some(limits))
                    .await,
            )
            .await;
        }
    };
    app.settings.sockets.spawn(serve.in_current_span());
    Ok(response)
}
