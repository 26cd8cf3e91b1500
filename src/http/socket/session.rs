//! One socket, from its first message to its close.

use std::{collections::HashMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use axum::http::request::Parts;
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::{
    sync::mpsc,
    time::{Instant, interval_at, sleep, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::protocol::{self, Close, Incoming};
use crate::{
    error::{Code, Result},
    http::{
        App,
        endpoint::identify,
        operation::{Operation, Transport},
        reply::{Outcome, Reply},
    },
    tenant::TenantCtx,
};

const INIT_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Keeps proxies from taking a quiet socket for a dead one, and finds those that are dead.
const PING_EVERY: Duration = Duration::from_secs(20);
/// How long a reader that has stopped is given to come back and learn why it was cut off.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OPERATIONS: usize = 32;
const MAX_ID_BYTES: usize = 128;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// A message for the client, with the operation that it ends, or a reason to close.
type Outgoing = Result<(Message, Option<String>), Close>;

pub(super) async fn run(app: Arc<App>, mut handshake: Parts, mut socket: Socket) {
    let serving = async {
        let tenant = timeout(INIT_TIMEOUT, initialise(&app, &mut handshake, &mut socket)).await;
        let tenant =
            tenant.map_err(|_| Close::new(4408, "Connection initialisation timeout"))??;
        tokio::select! {
            close = serve(&app, &tenant, &mut socket) => close,
            close = watch_credential(&app, &tenant) => Err(close),
        }
    };
    let Err(close) = app
        .settings
        .stop
        .run_until_cancelled(serving)
        .await
        .unwrap_or_else(|| Err(Close::new(1001, "the gateway is stopping")));
    tracing::info!(code = close.0, "socket closed");
    // Reading on until the client's own close keeps unread input from turning into a reset.
    let farewell = async {
        if socket.send(close.frame()).await.is_ok() {
            while let Some(Ok(_)) = socket.next().await {}
        }
    };
    let _ = timeout(FAREWELL_TIMEOUT, farewell).await;
}

async fn initialise(
    app: &App,
    handshake: &mut Parts,
    socket: &mut Socket,
) -> Result<TenantCtx, Close> {
    loop {
        match receive(socket).await?.0 {
            Incoming::ConnectionInit { payload } => {
                protocol::add_headers(&mut handshake.headers, &payload.unwrap_or_default())?;
                let tenant = identify(app, handshake).await?;
                confirm(app, &tenant).await?;
                send(app, socket, protocol::bare("connection_ack")).await?;
                return Ok(tenant);
            }
            Incoming::Ping {} => send(app, socket, protocol::bare("pong")).await?,
            Incoming::Pong {} => {}
            Incoming::Subscribe { .. } | Incoming::Complete { .. } => {
                return Err(Close::new(4401, "Unauthorized"));
            }
        }
    }
}

/// Runs the hook for its checks alone.
async fn confirm(app: &App, tenant: &TenantCtx) -> Result<()> {
    let checked = tenant.read().settings().await;
    if let (Err(error), Some(key)) = (&checked, tenant.key_id())
        && error.code.is_refusal()
    {
        app.refusals.record(tenant.org_id(), key, error).await;
    }
    checked.map(drop)
}

/// Ends when the credential does. Every event passes the hook itself; this is for quiet sockets.
async fn watch_credential(app: &App, tenant: &TenantCtx) -> Close {
    loop {
        sleep(CHECK_EVERY).await;
        match confirm(app, tenant).await {
            Err(error) if error.code.is_refusal() => return error.into(),
            _ => {}
        }
    }
}

async fn serve(
    app: &Arc<App>,
    tenant: &TenantCtx,
    socket: &mut Socket,
) -> Result<Infallible, Close> {
    // With room for one message, an operation reads no further than its client has.
    let (outbox, mut outgoing) = mpsc::channel::<Outgoing>(1);
    let mut running: HashMap<String, AbortOnDropHandle<()>> = HashMap::new();
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    // The next message is read only once the last operation has begun, so a pong proves that a
    // subscription sent before its ping is in force.
    let mut begun: Option<CancellationToken> = None;
    loop {
        tokio::select! {
            Some(()) = async { begun.as_ref()?.cancelled().await; Some(()) } => begun = None,
            _ = pings.tick() => send(app, socket, Message::Ping(Bytes::new())).await?,
            Some(next) = outgoing.recv() => {
                let (message, ended) = next?;
                ended.map(|id| running.remove(&id));
                send(app, socket, message).await?;
            }
            received = receive(socket), if begun.is_none() => match received? {
                (Incoming::Subscribe { id, payload }, source) => {
                    if id.len() > MAX_ID_BYTES || running.contains_key(&id) {
                        return Err(Close::new(4409, "an operation's id must be short, and not in use"));
                    }
                    let mut operation = Operation::new(payload, source, Transport::Socket);
                    if running.len() >= MAX_OPERATIONS {
                        let error = Code::LimitExceeded.error(format!("a socket runs at most {MAX_OPERATIONS} operations at once"));
                        operation = Err(error);
                    }
                    match operation {
                        Ok(operation) => {
                            let task = Task { app: app.clone(), id: id.clone(), outbox: outbox.clone() };
                            let work = task.run(tenant.clone(), operation, begun.insert(CancellationToken::new()).clone());
                            running.insert(id, AbortOnDropHandle::new(tokio::spawn(work.in_current_span())));
                        }
                        Err(error) => send(app, socket, protocol::result(&id, error.into(), &app.services.metrics)).await?,
                    }
                }
                (Incoming::Complete { id }, _) => drop(running.remove(&id)),
                (Incoming::Ping {}, _) => send(app, socket, protocol::bare("pong")).await?,
                (Incoming::Pong {}, _) => {}
                (Incoming::ConnectionInit { .. }, _) => return Err(Close::new(4429, "Too many initialisation requests")),
            },
        }
    }
}

async fn receive(socket: &mut Socket) -> Result<(Incoming, Bytes), Close> {
    loop {
        let json = match socket.next().await {
            Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => message.into_data(),
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => continue,
            Some(Err(tungstenite::Error::Capacity(_))) => {
                return Err(Close::new(
                    1009,
                    "LIMIT_EXCEEDED: a message is larger than 4 MiB",
                ));
            }
            Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Close::new(1000, "")),
        };
        let message = serde_json::from_slice(&json).map_err(|_| {
            Close::new(
                4400,
                "BAD_INPUT: not a graphql-transport-ws message, or nested too deeply",
            )
        })?;
        return Ok((message, json));
    }
}

async fn send(app: &App, socket: &mut Socket, message: Message) -> Result<(), Close> {
    timeout(app.settings.socket_send_timeout, socket.send(message))
        .await
        .map_err(|_| Close::too_slow())?
        .map_err(|_| Close::new(1000, ""))
}

/// One operation on a socket.
struct Task {
    app: Arc<App>,
    id: String,
    outbox: mpsc::Sender<Outgoing>,
}

impl Task {
    async fn run(self, tenant: TenantCtx, operation: Operation, begun: CancellationToken) {
        let _at_the_latest = begun.clone().drop_guard();
        let (executor, org) = (&self.app.executor, tenant.org_id());
        let turn = match tenant.take_turn().await {
            Ok(turn) => turn,
            Err(error) => {
                self.deliver(error.into()).await;
                return;
            }
        };
        let prepared = executor.prepare(tenant, operation).await;
        if !prepared.is_subscription() {
            begun.cancel();
            if self.deliver(executor.execute(prepared).await).await {
                let _ = self
                    .outbox
                    .send(Ok((protocol::complete(&self.id), Some(self.id.clone()))))
                    .await;
            }
            return;
        }
        // Subscriptions have a limit of their own.
        drop(turn);
        match self.app.watchers.watch(org, begun) {
            Ok(wakeups) => {
                let mut replies = pin!(executor.subscribe(prepared, wakeups));
                while let Some(reply) = replies.next().await
                    && self.deliver(reply).await
                {}
            }
            Err(error) => drop(self.deliver(error.into()).await),
        }
    }

    /// Queues a reply, and says whether the operation goes on.
    async fn deliver(&self, reply: Reply) -> bool {
        let goes_on = reply.outcome == Outcome::Executed;
        let dead_credential = reply
            .errors()
            .find(|error| error.code == Code::Unauthenticated)
            .cloned();
        let next = match dead_credential {
            Some(error) if !goes_on => Err(error.into()),
            _ => Ok((
                protocol::result(&self.id, reply, &self.app.services.metrics),
                (!goes_on).then(|| self.id.clone()),
            )),
        };
        self.outbox.send(next).await.is_ok() && goes_on
    }
}
