//! A GraphQL response as an HTTP response.

use super::admission::Refusal;
use async_graphql_axum::GraphQLResponse;
use axum::Json;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::error::{Code, Error};
use crate::graphql;
use crate::metrics::Metrics;

const GRAPHQL_RESPONSE: &str = "application/graphql-response+json";

/// A response, and whether the request was executed at all.
pub(super) struct Reply {
    pub response: async_graphql::Response,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Executed,
    /// The document or its variables are not valid GraphQL for this schema.
    Invalid,
    Refused(StatusCode),
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        // A step of the protocol rather than a failure, which some clients read only from a 200.
        if error.code == Code::PersistedQueryNotFound {
            return Self::refused(StatusCode::OK, error);
        }
        Refusal::from(error).into()
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, error }: Refusal) -> Self {
        Self::refused(status, error)
    }
}

impl Reply {
    pub fn refused(status: StatusCode, error: Error) -> Self {
        Self {
            response: graphql::refusal(error),
            outcome: Outcome::Refused(status),
        }
    }

    /// The errors that are memward's own.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.response
            .errors
            .iter()
            .filter_map(|error| error.source())
    }

    pub fn into_http(mut self, request: &HeaderMap, metrics: &Metrics) -> Response {
        let accept = request
            .get(header::ACCEPT)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let is_current = accept.contains(GRAPHQL_RESPONSE);
        let status = match self.outcome {
            Outcome::Executed => StatusCode::OK,
            // GraphQL over HTTP asks this for clients that name only the older media type.
            Outcome::Invalid if !is_current && accept.contains("application/json") => {
                StatusCode::OK
            }
            Outcome::Invalid => StatusCode::BAD_REQUEST,
            Outcome::Refused(status) => status,
        };

        graphql::finish_errors(&mut self.response.errors, metrics);
        let mut response = match self.outcome {
            Outcome::Executed => GraphQLResponse::from(self.response).into_response(),
            // A request that was not executed has no `data` at all, where the library would send null.
            _ => (status, Json(json!({"errors": self.response.errors}))).into_response(),
        };
        let media_type = if is_current {
            "application/graphql-response+json; charset=utf-8"
        } else {
            "application/json; charset=utf-8"
        };
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        response
    }
}
