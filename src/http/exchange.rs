//! What every protocol's requests have around them: an id, a span, common headers, metrics and a log line.

use std::time::Instant;

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use opentelemetry_http::HeaderExtractor;
use tracing::{Span, field};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use uuid::Uuid;

use crate::{error::Code, metrics::Metrics};

/// A request from its arrival to its answer.
pub(super) struct Exchange {
    pub span: Span,
    id: String,
    started: Instant,
}

impl Exchange {
    pub fn begin(headers: &HeaderMap) -> Self {
        let (started, id) = (Instant::now(), Uuid::new_v4().to_string());
        let span = tracing::error_span!(
            "request",
            request_id = id,
            org = field::Empty,
            key_id = field::Empty
        );
        if headers.contains_key("traceparent") {
            let parent = opentelemetry::global::get_text_map_propagator(|propagator| {
                propagator.extract(&HeaderExtractor(headers))
            });
            // It fails only when tracing is off.
            let _ = span.set_parent(parent);
        }
        Self { span, id, started }
    }

    /// `errors` has the code of each error in the response.
    pub fn end(self, mut response: Response, errors: &[Code], metrics: &Metrics) -> Response {
        let (status, headers) = (response.status(), response.headers_mut());
        headers.extend(
            HeaderValue::try_from(self.id).map(|id| (HeaderName::from_static("x-request-id"), id)),
        );
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        // The URL does not name the tenant, so no cache on the way may keep the answer.
        set(header::CACHE_CONTROL, "no-store");
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if errors
            .iter()
            .any(|code| matches!(code, Code::RateLimited | Code::Unavailable))
        {
            set(header::RETRY_AFTER, "1");
        }
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::METHOD_NOT_ALLOWED => set(header::ALLOW, "POST"),
            _ => None,
        };
        let (status, elapsed) = (status.as_u16(), self.started.elapsed());
        metrics.requests.get_or_create(&[("status", status)]).inc();
        metrics.request_duration.observe(elapsed.as_secs_f64());
        self.span.in_scope(|| {
            tracing::info!(
                status,
                errors = errors.len(),
                micros = elapsed.as_micros() as u64,
                "answered"
            )
        });
        response
    }
}
