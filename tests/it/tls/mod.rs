//! Connections: real handshakes, proxies, and clients that misbehave.

mod binary;
mod handshakes;
mod keys;
pub mod pki;
mod proxies;
mod slow_clients;

use std::{net::SocketAddr, time::Duration};

use axum::{Extension, Router, body::Body, extract::Request, http::StatusCode, routing::get};
use hyper_util::rt::TokioIo;
use memward::{
    http::{Listener, Transport},
    tenant::Peer,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
};
use tokio_util::sync::CancellationToken;

use crate::support::{Value, json};

/// Only a failing test waits this long.
const NEVER: Duration = Duration::from_secs(60);

/// Serves on loopback until the test ends.
async fn listen(router: Router, transport: Transport) -> SocketAddr {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(memward::http::serve(
        Listener { socket, transport },
        router,
        CancellationToken::new(),
    ));
    address
}

/// Routes that show what the server does to a connection.
fn mirror() -> Router {
    let peer = async |Extension(peer): Extension<Peer>| {
        json!({"ip": peer.ip, "certificate": peer.certificate.map(hex::encode)}).to_string()
    };
    let large = async || {
        let chunk = bytes::Bytes::from(vec![0; 1 << 16]);
        Body::from_stream(futures::stream::iter(
            (0..4096).map(move |_| Ok::<_, std::io::Error>(chunk.clone())),
        ))
    };
    let echo = async |request: Request| {
        tokio::spawn(async move {
            let upgraded = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut from, mut to) = tokio::io::split(upgraded);
            let _ = tokio::io::copy(&mut from, &mut to).await;
        });
        (
            StatusCode::SWITCHING_PROTOCOLS,
            [("connection", "upgrade"), ("upgrade", "echo")],
        )
    };
    Router::new()
        .route("/", get(peer))
        .route("/large", get(large))
        .route("/echo", get(echo))
}

/// What the mirror says of this connection, or `None` if it is refused.
async fn peer(mut stream: impl AsyncRead + AsyncWrite + Unpin, headers: &str) -> Option<Value> {
    let request =
        format!("GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{headers}\r\n");
    stream.write_all(request.as_bytes()).await.ok()?;
    let mut reply = Vec::new();
    tokio::time::timeout(NEVER, stream.read_to_end(&mut reply))
        .await
        .unwrap()
        .ok()?;
    serde_json::from_str(str::from_utf8(&reply).ok()?.split_once("\r\n\r\n")?.1).ok()
}
