//! From an operation and its tenant to a response: the shape guard, the schema, the loaders.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_graphql::{
    Request, Response, ServerError, Value, Variables, parser::types::OperationType,
};
use axum::http::StatusCode;
use bytes::Bytes;
use quick_cache::sync::Cache;

use super::{
    reply::{Outcome, Reply},
    shape::{self, Checked, Refusal},
    variables,
};
use crate::{
    access::{Caller, Services},
    error::{Code, Error},
    graphql::{self, Deadline, InexactNumbers, Schema},
    memory::{Dispatcher, View},
    tenant::TenantCtx,
};

const DEADLINE: Duration = Duration::from_secs(30);
/// A longer document is parsed off the async threads, and is not kept.
const SMALL_DOCUMENT_BYTES: usize = 8 * 1024;
const CACHED_DOCUMENTS: usize = 256;

/// What a caller asked for.
pub(super) struct Operation {
    pub query: String,
    pub name: Option<String>,
    pub variables: Variables,
    /// The JSON that the variables were read from.
    pub source: Bytes,
    /// False for GET, which must change nothing.
    pub may_write: bool,
}

pub(super) struct Executor {
    schema: Schema,
    type_names: Arc<HashSet<String>>,
    documents: Cache<String, Arc<Checked>>,
    services: Arc<Services>,
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Limit(message) => Code::LimitExceeded.error(message).into(),
            Refusal::Invalid { message, locations } => Self {
                response: Response::from_errors(vec![ServerError {
                    locations,
                    ..ServerError::new(message, None)
                }]),
                outcome: Outcome::Invalid,
            },
        }
    }
}

impl Executor {
    pub fn new(services: Arc<Services>) -> Self {
        let schema = graphql::schema();
        Self {
            type_names: Arc::new(schema.names().into_iter().collect()),
            schema,
            documents: Cache::new(CACHED_DOCUMENTS),
            services,
        }
    }

    pub async fn execute(&self, tenant: TenantCtx, operation: Operation) -> Reply {
        let dispatcher = Arc::new(Dispatcher::default());
        let view = View::new(
            Caller {
                tenant,
                services: self.services.clone(),
            },
            dispatcher.clone(),
        );
        let reply = match self.prepare(operation).await {
            Ok(request) => {
                let request = request
                    .data(view.clone())
                    .data(Deadline(tokio::time::Instant::now() + DEADLINE));
                let response = dispatcher
                    .drive(Box::pin(self.schema.execute(request)))
                    .await;
                // Root fields catch their own errors, so only a request that never ran has no data.
                let outcome = if response.data == Value::Null {
                    Outcome::Invalid
                } else {
                    Outcome::Executed
                };
                Reply { response, outcome }
            }
            Err(refused) => *refused,
        };
        // A credential that is no longer live is told that and nothing else, whatever it asked.
        view.confirm().await.map_or_else(Reply::from, |()| reply)
    }

    async fn prepare(&self, operation: Operation) -> Result<Request, Box<Reply>> {
        let Operation {
            query,
            name,
            mut variables,
            source,
            may_write,
        } = operation;
        let refused = |refusal: Refusal| Box::new(Reply::from(refusal));
        let checked = self.check(&query).await?.map_err(refused)?;
        match checked
            .admit(name.as_deref(), &variables, graphql::page_size)
            .map_err(refused)?
        {
            OperationType::Mutation if !may_write => {
                let error = Code::BadInput.error("send mutations with POST");
                return Err(Reply::refused(StatusCode::METHOD_NOT_ALLOWED, error).into());
            }
            OperationType::Subscription => {
                return Err(Code::BadInput
                    .error("subscriptions cannot be sent over plain HTTP")
                    .into());
            }
            _ => {}
        }
        let mut document = checked.document().clone();
        variables::settle(&mut document, name.as_deref(), &mut variables).map_err(refused)?;

        let mut request = Request::new("")
            .variables(variables)
            .data(InexactNumbers::new(move || {
                [
                    shape::inexact_numbers(&query),
                    shape::inexact_numbers(&String::from_utf8_lossy(&source)),
                ]
                .concat()
            }));
        request.operation_name = name;
        request.set_parsed_query(document);
        Ok(request)
    }

    async fn check(&self, query: &str) -> Result<Result<Arc<Checked>, Refusal>, Error> {
        if let Some(checked) = self.documents.get(query) {
            return Ok(Ok(checked));
        }
        let (text, types) = (query.to_owned(), self.type_names.clone());
        let parse =
            move || Checked::parse_with_types(&text, |name| types.contains(name)).map(Arc::new);
        if query.len() > SMALL_DOCUMENT_BYTES {
            return Ok(tokio::task::spawn_blocking(parse).await?);
        }
        Ok(parse().inspect(|checked| self.documents.insert(query.to_owned(), checked.clone())))
    }
}
