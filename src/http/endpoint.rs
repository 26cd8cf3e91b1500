//! `/graphql` over HTTP: who is calling, what they sent, and the log line for it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use opentelemetry_http::HeaderExtractor;
use tokio::time::timeout;
use tracing::{Instrument, Span, field};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use uuid::Uuid;

use super::{App, operation::Operation, reply::Reply, socket};
use crate::{
    error::{Code, Error, Result},
    tenant::{ActorId, Denied, Peer, TenantCtx},
};

pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const ACTOR_HEADER: &str = "Memward-Actor";

pub(super) async fn graphql(State(app): State<Arc<App>>, request: Request) -> Response {
    let (started, id) = (Instant::now(), Uuid::new_v4().to_string());
    let span = tracing::error_span!(
        "request",
        request_id = id,
        org = field::Empty,
        key_id = field::Empty
    );
    if request.headers().contains_key("traceparent") {
        let parent = opentelemetry::global::get_text_map_propagator(|propagator| {
            propagator.extract(&HeaderExtractor(request.headers()))
        });
        // It fails only when tracing is off.
        let _ = span.set_parent(parent);
    }
    let (parts, body) = request.into_parts();
    if socket::is_upgrade(&parts.headers) {
        let accepted = socket::accept(app.clone(), parts).instrument(span).await;
        return accepted.unwrap_or_else(|error| {
            Reply::from(error).into_http(&HeaderMap::new(), &app.services.metrics)
        });
    }
    let reply = answer(&app, &parts, body)
        .instrument(span.clone())
        .await
        .unwrap_or_else(|refused| *refused);

    let (metrics, errors) = (&app.services.metrics, reply.response.errors.len());
    let mut response = reply.into_http(&parts.headers, metrics);
    response.headers_mut().extend(
        HeaderValue::try_from(id).map(|id| (header::HeaderName::from_static("x-request-id"), id)),
    );
    let (status, elapsed) = (response.status().as_u16(), started.elapsed());
    metrics.requests.get_or_create(&[("status", status)]).inc();
    metrics.request_duration.observe(elapsed.as_secs_f64());
    span.in_scope(|| {
        tracing::info!(
            status,
            errors,
            micros = elapsed.as_micros() as u64,
            "answered"
        )
    });
    response
}

type Refused = Box<Reply>;

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Box::new(error.into())
    }
}

async fn answer(app: &App, parts: &Parts, mut body: Body) -> Result<Reply, Refused> {
    // The credential comes first, so that a stranger's body is never held or parsed.
    let read = async {
        let tenant = identify(app, parts).await?;
        let turn = tenant.take_turn().await?;
        let operation = if parts.method == Method::POST {
            from_body(&parts.headers, &mut body).await?
        } else {
            Operation::from_url(&parts.uri).await?
        };
        Ok((tenant, operation, turn))
    };
    match read.await {
        Ok((tenant, operation, _turn)) => {
            let prepared = app.executor.prepare(tenant, operation).await;
            Ok(app.executor.execute(prepared).await)
        }
        Err(refused) => {
            discard(body).await;
            Err(refused)
        }
    }
}

/// The caller behind a request or a socket. The refusal of a known key is recorded.
pub(super) async fn identify(app: &App, parts: &Parts) -> Result<TenantCtx> {
    let verified = verify(app, parts).await;
    if let Err(Denied {
        error,
        key: Some((org, key)),
    }) = &verified
        && error.code.is_refusal()
    {
        app.refusals.record(*org, *key, error).await;
    }
    Ok(verified?)
}

async fn verify(app: &App, parts: &Parts) -> Result<TenantCtx, Denied> {
    let headers = &parts.headers;
    let bearer = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, credential) = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .ok_or_else(|| {
            Code::Unauthenticated
                .error("send an API key in the header `Authorization: Bearer <key>`")
        })?;
    let peer = parts.extensions.get::<Peer>().cloned().unwrap_or_default();
    let tenant = app.tenancy.authenticate(credential.trim(), &peer).await?;
    Span::current()
        .record("org", field::display(tenant.org_id()))
        .record("key_id", tenant.key_id().map(field::display));

    let key = tenant.key_id().map(|key| (tenant.org_id(), key));
    bind_actor(tenant, headers).map_err(|error| Denied { error, key })
}

fn bind_actor(tenant: TenantCtx, headers: &HeaderMap) -> Result<TenantCtx> {
    let mut actors = headers.get_all(ACTOR_HEADER).iter();
    match (actors.next(), actors.next()) {
        (None, _) => Ok(tenant),
        (Some(actor), None) => {
            let actor = str::from_utf8(actor.as_bytes())
                .map_err(|_| Code::BadInput.error("Memward-Actor: not valid UTF-8"))?;
            tenant.acting_for(ActorId::parse(ACTOR_HEADER, actor)?)
        }
        _ => Err(Code::BadInput.error("Memward-Actor: sent more than once")),
    }
}

async fn from_body(headers: &HeaderMap, body: &mut Body) -> Result<Operation, Refused> {
    // Forms cannot send this type, so no other site can make a browser write here.
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type
        .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
    {
        let error = Code::BadInput.error("send the request with `Content-Type: application/json`");
        return Err(Reply::refused(StatusCode::UNSUPPORTED_MEDIA_TYPE, error).into());
    }
    let source = match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let error = Code::LimitExceeded.error("the request body is larger than 4 MiB");
            return Err(Reply::refused(StatusCode::PAYLOAD_TOO_LARGE, error).into());
        }
        _ => {
            return Err(Code::BadInput
                .error("the request body did not arrive whole within 30 seconds")
                .into());
        }
    };
    Ok(Operation::from_json(source).await?)
}

/// Reads on for a moment. A client that is still sending would see a reset instead of the refusal.
async fn discard(body: Body) {
    let mut body = Limited::new(body, 16 * MAX_BODY_BYTES);
    let _ = timeout(Duration::from_secs(1), async {
        while let Some(Ok(_)) = body.frame().await {}
    })
    .await;
}
