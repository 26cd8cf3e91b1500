//! `/mcp` and mem0's paths over HTTP.

use axum::http::{HeaderMap, HeaderValue, Uri};
use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde_json::Value;
use tracing::Instrument;

use super::{
    App,
    admission::{Admitted, Refusal, admit},
    exchange::Exchange,
    shape,
};
use crate::{
    error::{Code, Error, Result},
    face::Call,
    mcp, mem0,
    request::Caller,
};

pub(super) async fn mcp(State(app): State<Arc<App>>, request: Request) -> Response {
    let headers = request.headers();
    let is_allowed =
        |origin| app.settings.cors_origins.contains(origin) || is_own_on_loopback(origin, headers);
    let origin = match headers.get(header::ORIGIN).is_none_or(is_allowed) {
        true => Ok(()),
        false => Err(Code::Forbidden.error("Origin: pages of this origin may not call this gateway; MEMWARD_CORS_ORIGINS lists those that may")),
    };
    serve(
        &app,
        request,
        origin,
        mcp::refusal,
        async |call, parts, body| Ok(app.mcp.answer(call, parts, body).await),
    )
    .await
}

/// A page can rebind its own name to the gateway, and so pass for the gateway's. It cannot take a loopback name.
fn is_own_on_loopback(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).ok();
    origin
        .as_ref()
        .and_then(Uri::authority)
        .is_some_and(|page| {
            matches!(page.host(), "localhost" | "127.0.0.1" | "[::1]")
                && headers
                    .get(header::HOST)
                    .is_some_and(|host| host == page.as_str())
        })
}

pub(super) async fn mem0(State(app): State<Arc<App>>, request: Request) -> Response {
    serve(
        &app,
        request,
        Ok(()),
        mem0::refusal,
        async |call, parts, body| {
            if !shape::inexact_numbers(&String::from_utf8_lossy(&body)).is_empty() {
                return Err(Code::BadInput.error(
                    "a number has too many digits to come back exactly; send it as a string",
                ));
            }
            Ok(Json(mem0::answer(&call, &parts.method, &parts.uri, &body).await?).into_response())
        },
    )
    .await
}

/// `checked` is what the protocol makes of the headers. `refusal` is the protocol's body for a request that has failed as a whole.
async fn serve(
    app: &App,
    request: Request,
    checked: Result<()>,
    refusal: fn(&Error) -> Value,
    answer: impl AsyncFnOnce(Arc<Call>, Parts, Bytes) -> Result<Response>,
) -> Response {
    let exchange = Exchange::begin(request.headers());
    let (parts, body) = request.into_parts();
    let answered = async {
        checked?;
        let Admitted { tenant, turn, body } = admit(app, &parts, body).await?;
        let call = Call::new(
            Caller {
                tenant,
                services: app.services.clone(),
            },
            turn,
        );
        let response = answer(call.clone(), parts, body).await;
        let failure = call.conclude(&app.refusals).await?;
        Ok((response?, failure))
    };
    let (response, failure) = answered
        .instrument(exchange.span.clone())
        .await
        .unwrap_or_else(|Refusal { status, error }| {
            ((status, Json(refusal(&error))).into_response(), Some(error))
        });
    let (metrics, code) = (&app.services.metrics, failure.map(|error| error.code));
    code.inspect(|code| {
        metrics.errors(*code).inc();
    });
    exchange.end(response, code.as_slice(), metrics)
}
