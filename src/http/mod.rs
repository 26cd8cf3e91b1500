//! The gateway's HTTP face: routes, limits, and the way from a request to the schema.

mod admission;
mod endpoint;
mod exchange;
mod execute;
mod faces;
mod limited_stream;
mod operation;
mod peer;
mod persisted;
mod playground;
mod reply;
mod root_fields;
mod server;
pub mod shape;
mod socket;
mod tls;
mod variables;

use axum::routing::any;
use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{HeaderName, HeaderValue, Method, StatusCode, header},
    routing::get,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower_http::{
    CompressionLevel,
    compression::{CompressionLayer, predicate::SizeAbove},
    cors::{AllowHeaders, CorsLayer},
};

use self::execute::Executor;
pub use self::{
    peer::{ForwardingHeader, Proxies},
    server::{Listener, Transport, serve},
    tls::{ClientAuth, Tls, TlsFiles},
};
use crate::{
    audit::Refusals, memory::read::events::Watchers, metrics::Metrics, request::Services,
    tenant::Tenancy,
};

/// How the endpoint behaves towards its clients.
#[derive(Clone)]
pub struct Settings {
    /// The origins whose pages may call the gateway.
    pub cors_origins: Vec<HeaderValue>,
    /// How long a WebSocket's reader may take nothing before it is cut off.
    pub socket_send_timeout: Duration,
    /// Closes the WebSockets, which outlive the connections that the server knows of.
    pub stop: CancellationToken,
    pub sockets: TaskTracker,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cors_origins: Vec::new(),
            socket_send_timeout: Duration::from_secs(10),
            stop: CancellationToken::new(),
            sockets: TaskTracker::new(),
        }
    }
}

/// What the handlers share. Resolvers never see it.
struct App {
    tenancy: Tenancy,
    services: Arc<Services>,
    executor: Executor,
    mcp: crate::mcp::Server,
    refusals: Arc<Refusals>,
    watchers: Watchers,
    liveness: socket::Liveness,
    settings: Settings,
}

/// The routes that callers use.
pub fn router(tenancy: Tenancy, services: Arc<Services>, settings: Settings) -> Router {
    let refusals = Arc::new(Refusals::new(tenancy.clone()));
    let browsers = cors(&settings.cors_origins);
    let app = Arc::new(App {
        watchers: Watchers::new(tenancy.clone()),
        mcp: Default::default(),
        liveness: socket::Liveness::new(tenancy.clone()),
        executor: Executor::new(services.clone(), refusals.clone()),
        tenancy,
        services,
        refusals,
        settings,
    });
    // Below a kilobyte, compressing costs more than it saves.
    let compression = CompressionLayer::new()
        .quality(CompressionLevel::Fastest)
        .compress_when(SizeAbove::new(1024));
    let mut api = Router::new()
        .route("/graphql", get(endpoint::graphql).post(endpoint::graphql))
        .route("/mcp", any(faces::mcp));
    for prefix in ["/v1", "/v2", "/v3", "/api/v1"] {
        api = api.route(&format!("{prefix}/{{*rest}}"), any(faces::mem0));
    }
    if let Some(browsers) = browsers {
        api = api.route_layer(browsers);
    }
    api.route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .merge(playground::routes())
        .layer(compression)
        .with_state(app)
}

/// Credentials travel in a header and never in cookies, so none are allowed.
fn cors(origins: &[HeaderValue]) -> Option<CorsLayer> {
    let layer = CorsLayer::new()
        .allow_origin(origins.to_vec())
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER, HeaderName::from_static("x-request-id")])
        .max_age(Duration::from_secs(3600));
    (!origins.is_empty()).then_some(layer)
}

/// Reads an origin as a browser would send it.
pub fn parse_origin(text: &str) -> Result<HeaderValue, &'static str> {
    let url = url::Url::parse(text.trim()).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.path() == "/" && !text.contains('*')
    });
    url.and_then(|url| url.origin().ascii_serialization().parse().ok())
        .ok_or("an origin looks like https://app.example.com, with no path or wildcard")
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
