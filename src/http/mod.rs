//! The gateway's HTTP face: routes, limits, and the way from a request to the schema.

mod endpoint;
mod execute;
mod peer;
mod reply;
mod server;
pub mod shape;
mod socket_guard;
mod tls;
mod variables;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    routing::get,
};

use self::execute::Executor;
pub use self::{
    peer::{ForwardingHeader, Proxies},
    server::{Listener, Transport, serve},
    tls::{ClientAuth, Tls, TlsFiles},
};
use crate::{access::Services, audit::Refusals, metrics::Metrics, tenant::Tenancy};

/// What the handlers share. Resolvers never see it.
struct App {
    tenancy: Tenancy,
    services: Arc<Services>,
    executor: Executor,
    refusals: Refusals,
}

/// The routes that callers use.
pub fn router(tenancy: Tenancy, services: Arc<Services>) -> Router {
    let app = Arc::new(App {
        refusals: Refusals::new(tenancy.clone()),
        tenancy,
        executor: Executor::new(services.clone()),
        services,
    });
    Router::new()
        .route("/graphql", get(endpoint::graphql).post(endpoint::graphql))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(app)
}

/// The route that operators scrape, for a listener of its own.
pub fn metrics_router(metrics: Arc<Metrics>) -> Router {
    let content_type = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    Router::new().route(
        "/metrics",
        get(move || async move { (content_type, metrics.render()) }),
    )
}

/// Ready means that Postgres answers. Without Redis the answers are the same, so it is not asked.
async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match app.tenancy.ping().await {
        Ok(()) => (StatusCode::OK, "ready\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "Postgres is unavailable\n"),
    }
}
