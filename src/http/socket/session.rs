//! One socket, from its first message to its close.
//!
//! The library lets an operation replace another of its id, caps nothing, sends no `error` message,
//! and cannot close a socket for a dead credential or a slow reader. All that is done here.

use super::liveness::{CHECK_EVERY, State};
use crate::{error::Error, tenant::ended};
use chrono::Utc;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_graphql::Data;
use async_graphql_axum::{GraphQLProtocol, GraphQLWebSocket};
use axum::extract::ws::{Message, WebSocket};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream, SplitSink, SplitStream};
use futures::{SinkExt, StreamExt, future};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::close::Close;
use super::operation::Operations;
use crate::error::{Code, Result};
use crate::http::App;
use crate::http::admission::identify;
use crate::http::operation::with_query_as_text;
use crate::tenant::TenantCtx;

const INIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Keeps proxies from taking a quiet socket for a dead one, and finds those that are dead.
const PING_EVERY: Duration = Duration::from_secs(20);
/// How long a reader that has stopped is given to come back and learn why it was cut off.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ID_BYTES: usize = 128;

pub(super) struct Session {
    pub app: Arc<App>,
    /// Set once `connection_init` has been accepted.
    pub tenant: SetOnce<TenantCtx>,
    /// Set by whoever first has a reason to end the session.
    pub close: SetOnce<Close>,
    /// Each operation that the library runs, with its errors once it has failed.
    pub running: Mutex<HashMap<String, Option<Value>>>,
    /// The operation that the library was given last.
    pub newest: Mutex<Subscribed>,
    /// One result waits at a time, so operations take turns and read no further than the client has.
    pub outbox: Arc<Semaphore>,
}

/// What the library does not pass on of a `subscribe` message.
#[derive(Clone, Default)]
pub(super) struct Subscribed {
    pub id: String,
    pub source: Bytes,
    /// Cancelled once the operation is in force.
    pub begun: CancellationToken,
}

/// As much of a message as it takes to follow the operations.
#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
}

impl Session {
    pub fn new(app: Arc<App>) -> Arc<Self> {
        Arc::new(Self {
            app,
            tenant: SetOnce::new(),
            close: SetOnce::new(),
            running: Mutex::default(),
            newest: Mutex::default(),
            outbox: Arc::new(Semaphore::new(1)),
        })
    }

    pub async fn run(
        self: Arc<Self>,
        socket: WebSocket,
        handshake: Parts,
        protocol: GraphQLProtocol,
    ) {
        let ((mut writer, mut reader), (to_client, outgoing)) = (socket.split(), mpsc::channel(0));
        let incoming = self.incoming(&mut reader);
        let session = self.clone();
        let library = GraphQLWebSocket::new_with_pair(
            to_client,
            incoming,
            Operations(self.clone()),
            protocol,
        )
        .on_connection_init(|payload| session.initialise(handshake, payload));
        let close = tokio::select! {
            () = library.serve() => Close::normal(),
            close = self.write(&mut writer, outgoing) => close,
            close = self.watch_credential() => close,
            close = self.close.wait() => close.clone(),
            () = self.app.settings.stop.cancelled() => Close::new(1001, "the gateway is stopping"),
        };
        tracing::info!(code = close.0, "socket closed");
        let farewell = async {
            // It fails if the client closed first. Reading on sends the answer to that, and keeps
            // unread input from turning into a reset.
            let _ = writer.send(close.frame()).await;
            while let Some(Ok(_)) = reader.next().await {}
        };
        let _ = timeout(FAREWELL_TIMEOUT, farewell).await;
    }

    /// Ends the session, and with it whatever awaits this.
    pub async fn end<T>(&self, close: Close) -> T {
        let _ = self.close.set(close);
        future::pending().await
    }

    async fn initialise(
        self: Arc<Self>,
        mut handshake: Parts,
        payload: Value,
    ) -> async_graphql::Result<Data> {
        let sign_in = async {
            add_headers(&mut handshake.headers, &payload)?;
            let tenant = identify(&self.app, &handshake).await?;
            self.confirm(&tenant).await.map(|()| tenant)
        };
        match sign_in.await {
            Ok(tenant) => drop(self.tenant.set(tenant)),
            Err(error) => self.end(error.into()).await,
        }
        Ok(Data::default())
    }

    /// Runs the hook for its checks alone.
    async fn confirm(&self, tenant: &TenantCtx) -> Result<()> {
        let checked = tenant.read().settings().await;
        match checked {
            Err(error) if error.code.is_refusal() => Err(self.refused(tenant, error).await),
            checked => checked.map(drop),
        }
    }

    async fn refused(&self, tenant: &TenantCtx, error: Error) -> Error {
        if let Some(key) = tenant.key_id() {
            self.app.refusals.record(tenant.org_id(), key, &error).await;
        }
        error
    }

    /// Ends when the credential does. Every event passes the hook itself; this is for quiet sockets.
    async fn watch_credential(&self) -> Close {
        let Ok(tenant) = timeout(INIT_TIMEOUT, self.tenant.wait()).await else {
            return Close::new(4408, "Connection initialisation timeout");
        };
        let mut states = self.app.liveness.watch(tenant.credential_id());
        // It may have changed between the sign-in and now.
        states.mark_changed();
        loop {
            let left = tenant
                .token_expiry()
                .map(|end| (end - Utc::now()).to_std().unwrap_or_default());
            let _ = timeout(left.unwrap_or(Duration::MAX), states.changed()).await;
            let state = *states.borrow_and_update();
            if state == State::Ended {
                return self.refused(tenant, ended()).await.into();
            }
            match self.confirm(tenant).await {
                Ok(()) => {}
                Err(error) if error.code.is_refusal() => return error.into(),
                Err(_) => {
                    sleep(CHECK_EVERY).await;
                    states.mark_changed();
                }
            }
        }
    }

    /// The next message is read only once the last operation has begun, so a pong proves that a
    /// subscription sent before its ping is in force.
    fn incoming<'r>(
        &'r self,
        reader: &'r mut Reader,
    ) -> BoxStream<'r, Result<Message, axum::Error>> {
        let next = move |(reader, last): (&'r mut Reader, Option<CancellationToken>)| async move {
            if let Some(begun) = last {
                begun.cancelled().await;
            }
            match self.read(reader).await {
                Ok((json, begun)) => Some((Ok(Message::Binary(json)), (reader, begun))),
                Err(close) => self.end(close).await,
            }
        };
        stream::unfold((reader, None), next).boxed()
    }

    async fn read(&self, reader: &mut Reader) -> Result<(Bytes, Option<CancellationToken>), Close> {
        let json = loop {
            match reader
                .next()
                .await
                .map(|message| message.map_err(axum::Error::into_inner))
            {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    break message.into_data();
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Err(error))
                    if matches!(error.downcast_ref(), Some(tungstenite::Error::Capacity(_))) =>
                {
                    return Err(Close::new(
                        1009,
                        "LIMIT_EXCEEDED: a message is larger than 4 MiB",
                    ));
                }
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Close::normal()),
            }
        };
        let Head { kind, id } =
            serde_json::from_slice(&json).map_err(|_| Close::not_the_protocol())?;
        match (kind.as_str(), id) {
            ("subscribe", Some(id)) => {
                if id.len() > MAX_ID_BYTES || self.running.lock().insert(id.clone(), None).is_some()
                {
                    return Err(Close::new(
                        4409,
                        "an operation's id must be short, and not in use",
                    ));
                }
                let (source, begun) = (json.clone(), CancellationToken::new());
                *self.newest.lock() = Subscribed {
                    id,
                    source,
                    begun: begun.clone(),
                };
                return Ok((with_query_as_text(json, "/payload"), Some(begun)));
            }
            ("complete", _) if !self.tenant.initialized() => {
                return Err(Close::new(4401, "Unauthorized"));
            }
            ("complete", Some(id)) => drop(self.running.lock().remove(&id)),
            ("connection_init" | "ping" | "pong", _) => {}
            _ => return Err(Close::not_the_protocol()),
        }
        Ok((json, None))
    }

    async fn write(
        &self,
        writer: &mut SplitSink<WebSocket, Message>,
        mut outgoing: mpsc::Receiver<Message>,
    ) -> Close {
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        loop {
            let message = tokio::select! {
                _ = pings.tick() => Some(Message::Ping(Bytes::new())),
                Some(message) = outgoing.next() => match message {
                    Message::Close(frame) => return Close::from_library(frame),
                    Message::Text(text) if text.starts_with(r#"{"type":"complete""#) => self.ending(&text),
                    other => Some(other),
                },
            };
            let Some(message) = message else { continue };
            match timeout(self.app.settings.socket_send_timeout, writer.send(message)).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return Close::normal(),
                Err(_) => {
                    return Close::new(
                        4420,
                        "LIMIT_EXCEEDED: this socket was read too slowly, and later events were not sent",
                    );
                }
            }
        }
    }

    /// What the library's `complete` stands for: that, an `error`, or nothing if the client sent it first.
    fn ending(&self, complete: &str) -> Option<Message> {
        let id = serde_json::from_str::<Head>(complete).ok()?.id?;
        Some(match self.running.lock().remove(&id)? {
            Some(errors) => {
                Message::text(json!({"id": id, "type": "error", "payload": errors}).to_string())
            }
            None => Message::text(complete),
        })
    }
}

type Reader = SplitStream<WebSocket>;

/// Browsers cannot set headers on a WebSocket, so `connection_init` may carry them, at its top or
/// under `headers`. They are added to the handshake's, and then checked like any request's.
fn add_headers(headers: &mut HeaderMap, payload: &Value) -> Result<()> {
    let objects = [payload, &payload["headers"]].map(Value::as_object);
    for (name, value) in objects.into_iter().flatten().flatten() {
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
