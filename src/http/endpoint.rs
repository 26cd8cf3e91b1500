//! `/graphql` over HTTP.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, Method, request::Parts},
    response::Response,
};
use tracing::Instrument;

use super::{
    App,
    admission::{Admitted, Refusal, admit},
    exchange::Exchange,
    operation::Operation,
    reply::Reply,
    socket,
};
use crate::error::Code;

pub(super) async fn graphql(State(app): State<Arc<App>>, request: Request) -> Response {
    let exchange = Exchange::begin(request.headers());
    let (parts, body) = request.into_parts();
    let (reply, headers) = if socket::is_upgrade(&parts.headers) {
        match socket::accept(app.clone(), parts)
            .instrument(exchange.span.clone())
            .await
        {
            Ok(accepted) => return accepted,
            Err(error) => (error.into(), HeaderMap::new()),
        }
    } else {
        let answered = answer(&app, &parts, body)
            .instrument(exchange.span.clone())
            .await;
        (answered.unwrap_or_else(Reply::from), parts.headers)
    };
    // An error that is not ours is the library's, about the request.
    let code = |error: &async_graphql::ServerError| {
        error
            .source::<crate::error::Error>()
            .map_or(Code::BadInput, |ours| ours.code)
    };
    let (metrics, errors) = (
        &app.services.metrics,
        Vec::from_iter(reply.response.errors.iter().map(code)),
    );
    exchange.end(reply.into_http(&headers, metrics), &errors, metrics)
}

async fn answer(app: &App, parts: &Parts, body: Body) -> Result<Reply, Refusal> {
    let Admitted {
        tenant,
        turn: _turn,
        body,
    } = admit(app, parts, body).await?;
    let operation = if parts.method == Method::POST {
        Operation::from_json(body).await?
    } else {
        Operation::from_url(&parts.uri).await?
    };
    let prepared = app.executor.prepare(tenant, operation).await;
    Ok(app.executor.execute(prepared).await)
}
