//! Gives every error in a response a code, a status and a message that is safe to show.

use std::sync::Arc;

use async_graphql::{ErrorExtensionValues, Response, ServerError};

use crate::{
    error::{Code, Error},
    metrics::Metrics,
};

const MAX_ERRORS: usize = 100;
const MAX_MESSAGE_BYTES: usize = 512;
/// Where the library's messages begin to quote a caller's value.
const QUOTES: [&str; 2] = [", found ", " does not contain the value "];

impl From<Error> for async_graphql::Error {
    fn from(error: Error) -> Self {
        Self {
            message: error.message.to_string(),
            source: Some(Arc::new(error)),
            extensions: None,
        }
    }
}

/// The response to a request that is refused whole.
pub fn refusal(error: Error) -> Response {
    let mut error = async_graphql::Error::from(error).into_server_error(Default::default());
    error.locations.clear();
    Response::from_errors(vec![error])
}

/// Labels and counts the errors. One that the library raised is about the caller's input.
pub fn finish_errors(errors: &mut Vec<ServerError>, metrics: &Metrics) {
    errors.truncate(MAX_ERRORS);
    for error in errors {
        let (code, item) = match error.source::<Error>() {
            Some(ours) => (ours.code, ours.item),
            None => {
                let quote = QUOTES
                    .iter()
                    .filter_map(|quote| error.message.find(quote))
                    .min();
                error.message.truncate(
                    error
                        .message
                        .floor_char_boundary(quote.unwrap_or(usize::MAX).min(MAX_MESSAGE_BYTES)),
                );
                if error.message.contains("enumeration type") {
                    error.message += " has no such value";
                }
                (Code::BadInput, None)
            }
        };
        let mut extensions = ErrorExtensionValues::default();
        extensions.set("code", <&str>::from(code));
        extensions.set("status", code.status());
        if let Some(item) = item {
            extensions.set("item", item);
        }
        error.extensions = Some(extensions);
        metrics.errors(code).inc();
    }
}

/// Names the batch item in an error about one.
pub(super) fn in_batch(error: Error) -> Error {
    error.in_list("inputs")
}
