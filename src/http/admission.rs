//! What every protocol does before it answers: who is calling, whether it is their turn, and what they sent.

use crate::tenant::Turn;
use axum::body::HttpBody;
use bytes::Bytes;
use std::time::Duration;

use axum::{
    body::Body,
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;
use tracing::{Span, field};

use super::App;
use crate::{
    error::{Code, Error, Result},
    tenant::{ActorId, Denied, Peer, TenantCtx},
};

pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const ACTOR_HEADER: &str = "Memward-Actor";

/// A request that may go on.
pub(super) struct Admitted {
    pub tenant: TenantCtx,
    pub turn: Turn,
    /// JSON, or nothing.
    pub body: Bytes,
}

/// Why a request may not go on.
pub(super) struct Refusal {
    pub status: StatusCode,
    pub error: Error,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status =
            StatusCode::from_u16(error.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, error }
    }
}

/// The credential comes first, so that a stranger's body is never held or parsed.
pub(super) async fn admit(app: &App, parts: &Parts, mut body: Body) -> Result<Admitted, Refusal> {
    let read = async {
        let tenant = identify(app, parts).await?;
        let turn = tenant.take_turn().await?;
        let has_body = parts.method == Method::POST || !body.is_end_stream();
        let body = if has_body {
            read_json(&parts.headers, &mut body).await?
        } else {
            Bytes::new()
        };
        Ok(Admitted { tenant, turn, body })
    };
    let admitted = read.await;
    if admitted.is_err() {
        discard(body).await;
    }
    admitted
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
    // mem0's clients call the scheme `Token`.
    let (_, credential) = bearer
        .filter(|(scheme, _)| {
            scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("token")
        })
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

async fn read_json(headers: &HeaderMap, body: &mut Body) -> Result<Bytes, Refusal> {
    // Forms cannot send this type, so no other site can make a browser write here.
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type
        .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
    {
        let error = Code::BadInput.error("send the request with `Content-Type: application/json`");
        return Err(Refusal {
            status: StatusCode::UNSUPPORTED_MEDIA_TYPE,
            error,
        });
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            error: Code::LimitExceeded.error("the request body is larger than 4 MiB"),
        }),
        _ => Err(Code::BadInput
            .error("the request body did not arrive whole within 30 seconds")
            .into()),
    }
}

/// Reads on for a moment. A client that is still sending would see a reset instead of the refusal.
async fn discard(body: Body) {
    let mut body = Limited::new(body, 16 * MAX_BODY_BYTES);
    let _ = timeout(Duration::from_secs(1), async {
        while let Some(Ok(_)) = body.frame().await {}
    })
    .await;
}
