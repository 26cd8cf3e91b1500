//! Accepts connections, and lets their requests finish when it is time to stop.

use std::{pin::pin, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

/// Also how long an idle connection is kept: longer than load balancers keep theirs.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// A little longer than a request may take.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(35);

/// Serves until `stop`, then until the requests in flight have been answered.
pub async fn serve(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            // axum's accept waits out errors such as running short of file descriptors.
            (stream, _) = axum::serve::Listener::accept(&mut listener) => {
                connections.spawn(connection(stream, router.clone(), stop.clone()));
            }
        }
    }
    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

async fn connection(stream: TcpStream, router: Router, stop: CancellationToken) {
    // Failures here are the client's going away, which is nothing to act on.
    let _ = stream.set_nodelay(true);
    let mut served = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
            .with_upgrades()
    );
    if stop.run_until_cancelled(served.as_mut()).await.is_none() {
        served.as_mut().graceful_shutdown();
        let _ = served.await;
    }
}
