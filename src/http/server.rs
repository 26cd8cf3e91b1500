//! Accepts connections, and lets their requests finish when it is time to stop.

use std::{
    net::IpAddr,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, http::Request};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tower::ServiceExt;

use super::{Proxies, Tls, limited_stream::LimitedStream, tls::client_fingerprint};
use crate::tenant::Peer;

/// A little longer than a request may take.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(35);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// How connections are taken. The default is plain HTTP with no trusted proxy.
#[derive(Clone)]
pub struct Transport {
    pub tls: Option<Arc<Tls>>,
    pub proxies: Proxies,
    /// WebSockets count. Further clients wait in the kernel's queue.
    pub max_connections: usize,
    pub handshake_timeout: Duration,
    /// Also how long an idle connection is kept: by default, longer than load balancers keep theirs.
    pub header_timeout: Duration,
    /// How long a client may take none of what is waiting for it.
    pub write_timeout: Duration,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            tls: None,
            proxies: Proxies::default(),
            max_connections: 10_000,
            handshake_timeout: Duration::from_secs(10),
            header_timeout: Duration::from_secs(75),
            write_timeout: Duration::from_secs(30),
        }
    }
}

/// A bound socket and how to serve on it.
pub struct Listener {
    pub socket: TcpListener,
    pub transport: Transport,
}

impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self {
            socket,
            transport: Transport::default(),
        }
    }
}

/// Serves until `stop`, then until the requests in flight have been answered.
pub async fn serve(listener: impl Into<Listener>, router: Router, stop: CancellationToken) {
    let Listener {
        mut socket,
        transport,
    } = listener.into();
    let _reloading =
        (transport.tls.clone()).map(|tls| AbortOnDropHandle::new(tokio::spawn(tls.watch())));
    let places = Arc::new(Semaphore::new(transport.max_connections));
    let transport = Arc::new(transport);
    let (mut connections, mut warned) = (JoinSet::new(), None::<Instant>);
    loop {
        if places.available_permits() == 0 && warned.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            warned = Some(Instant::now());
            tracing::warn!("MEMWARD_MAX_CONNECTIONS is reached; new connections are waiting");
        }
        let next = async {
            let place = places
                .clone()
                .acquire_owned()
                .await
                .expect("it is never closed");
            // axum's accept waits out errors such as running short of file descriptors.
            (axum::serve::Listener::accept(&mut socket).await, place)
        };
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            ((stream, address), place) = next => {
                // Failures here are the client's going away, which is nothing to act on.
                let _ = stream.set_nodelay(true);
                let connection = Connection { from: address.ip(), transport: transport.clone(), router: router.clone(), stop: stop.clone() };
                connections.spawn(connection.run(LimitedStream::new(stream, transport.write_timeout, place)));
            }
        }
    }
    drop(socket);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

struct Connection {
    from: IpAddr,
    transport: Arc<Transport>,
    router: Router,
    stop: CancellationToken,
}

impl Connection {
    async fn run(self, stream: LimitedStream) {
        let Some(tls) = &self.transport.tls else {
            return self.answer(stream, None).await;
        };
        let handshake = timeout(
            self.transport.handshake_timeout,
            tls.acceptor().accept(stream),
        );
        let outcome = self.stop.run_until_cancelled(handshake).await;
        // Anybody can cause these, so they stay out of the usual log.
        match outcome {
            Some(Ok(Ok(stream))) => {
                let certificate = client_fingerprint(stream.get_ref().1);
                self.answer(stream, certificate).await;
            }
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) => tracing::debug!("a TLS handshake timed out"),
            None => {}
        }
    }

    async fn answer(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        certificate: Option<[u8; 32]>,
    ) {
        let Self {
            from,
            transport,
            router,
            stop,
        } = self;
        let header_timeout = transport.header_timeout;
        let service = router.map_request(move |mut request: Request<Incoming>| {
            let ip = transport.proxies.caller(from, request.headers());
            request.extensions_mut().insert(Peer { ip, certificate });
            request
        });
        let mut served = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(header_timeout)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
                .with_upgrades()
        );
        if stop.run_until_cancelled(served.as_mut()).await.is_none() {
            served.as_mut().graceful_shutdown();
            let _ = served.await;
        }
    }
}
