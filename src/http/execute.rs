//! From an operation and its tenant to responses. HTTP and WebSocket both come this way.

use std::collections::HashSet;
use std::sync::Arc;

use async_graphql::parser::types::OperationType;
use async_graphql::{Request, Response, ServerError, Value};
use axum::http::StatusCode;
use futures::{Stream, StreamExt, stream};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::operation::{Operation, Transport};
use super::persisted::Persisted;
use super::reply::{Outcome, Reply};
use super::shape::{self, Checked, Refusal};
use super::{root_fields, variables};
use crate::access::break_glass;
use crate::audit::Refusals;
use crate::error::{Code, Error};
use crate::face::{self, DEADLINE};
use crate::graphql::{self, Deadline, InexactNumbers, Schema, StartedMutations};
use crate::memory::read::events::Wakeups;
use crate::request::{Caller, Services, View};
use crate::tenant::TenantCtx;

/// A longer document is parsed off the async threads, and is not kept.
const SMALL_DOCUMENT_BYTES: usize = 8 * 1024;
const CACHED_DOCUMENTS: usize = 256;

pub(super) struct Executor {
    schema: Schema,
    type_names: Arc<HashSet<String>>,
    types: Arc<shape::Types>,
    documents: Cache<String, Arc<Checked>>,
    persisted: Persisted,
    services: Arc<Services>,
    refusals: Arc<Refusals>,
}

/// An operation that has passed the shape check, or the reason why it has not.
pub(super) struct Prepared {
    tenant: TenantCtx,
    request: Result<(Request, OperationType), Box<Reply>>,
}

impl Prepared {
    pub fn is_subscription(&self) -> bool {
        matches!(self.request, Ok((_, OperationType::Subscription)))
    }
}

impl From<Refusal> for Box<Reply> {
    fn from(refusal: Refusal) -> Self {
        Box::new(match refusal {
            Refusal::Limit(message) => Code::LimitExceeded.error(message).into(),
            Refusal::Invalid { message, locations } => Response::from_errors(vec![ServerError {
                locations,
                ..ServerError::new(message, None)
            }])
            .into(),
        })
    }
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        // Root fields catch their own errors, so only a request that never ran has no data.
        let outcome = if response.data == Value::Null {
            Outcome::Invalid
        } else {
            Outcome::Executed
        };
        Self { response, outcome }
    }
}

impl Executor {
    pub fn new(services: Arc<Services>, refusals: Arc<Refusals>) -> Self {
        let schema = graphql::schema();
        Self {
            type_names: Arc::new(schema.names().into_iter().collect()),
            types: Arc::new(shape::Types::of(&schema.sdl())),
            schema,
            documents: Cache::new(CACHED_DOCUMENTS),
            persisted: Persisted::default(),
            services,
            refusals,
        }
    }

    pub async fn prepare(&self, tenant: TenantCtx, operation: Operation) -> Prepared {
        // A socket keeps one context, and what the hook said of its last operation is stale.
        let tenant = tenant.again();
        Prepared {
            request: self.request(&tenant, operation).await,
            tenant,
        }
    }

    /// Runs a query or a mutation.
    pub async fn execute(&self, Prepared { tenant, request }: Prepared) -> Reply {
        let view = self.view(&tenant);
        let reply = match request {
            Ok((request, _)) => {
                let notices = graphql::Notices::default();
                let request = request
                    .data(view.clone())
                    .data(StartedMutations::default())
                    .data(notices.clone())
                    .data(Deadline(Instant::now() + DEADLINE));
                notices
                    .attach_to(view.drive(Box::pin(self.schema.execute(request))).await)
                    .into()
            }
            Err(refused) => *refused,
        };
        self.conclude(&tenant, view, reply).await
    }

    /// Runs a subscription. A reply that was not executed is its last.
    pub fn subscribe(
        &self,
        Prepared { tenant, request }: Prepared,
        wakeups: Wakeups,
    ) -> impl Stream<Item = Reply> {
        let view = self.view(&tenant);
        let responses = match request {
            Ok((request, _)) => self
                .schema
                .execute_stream(request.data(view.clone()).data(wakeups))
                .map(Reply::from)
                .boxed(),
            Err(refused) => stream::iter([*refused]).boxed(),
        };
        stream::unfold(responses, move |mut responses| {
            let (tenant, view) = (tenant.clone(), view.later());
            async move {
                // A feed ends only with an error, so this one never began.
                let skipped = || {
                    Code::BadInput
                        .error("a subscription's field must not be skipped")
                        .into()
                };
                let reply = view.drive(responses.next()).await.unwrap_or_else(skipped);
                Some((self.conclude(&tenant, view, reply).await, responses))
            }
        })
    }

    fn view(&self, tenant: &TenantCtx) -> View {
        View::new(Caller {
            tenant: tenant.clone(),
            services: self.services.clone(),
        })
    }

    async fn conclude(&self, tenant: &TenantCtx, view: View, reply: Reply) -> Reply {
        let concluded = face::conclude(tenant, view, reply.errors(), &self.refusals).await;
        concluded.map_or_else(Reply::from, |()| reply)
    }

    async fn request(
        &self,
        tenant: &TenantCtx,
        operation: Operation,
    ) -> Result<(Request, OperationType), Box<Reply>> {
        let Operation {
            mut request,
            source,
            transport,
        } = operation;
        request.operation_name.take_if(|name| name.is_empty());
        let sent = Some(std::mem::take(&mut request.query)).filter(|query| !query.is_empty());
        let query = match request.extensions.get("persistedQuery") {
            Some(extension) => {
                self.persisted
                    .document(tenant, &serde_json::json!(extension), sent)?
            }
            None => sent.ok_or_else(|| Code::BadInput.error("query: the request has none"))?,
        };
        let (name, variables) = (request.operation_name.as_deref(), &mut request.variables);
        let checked = self.check(&query).await??;
        let kind = checked.admit(name, variables, graphql::page_size)?;
        match (kind, transport) {
            (OperationType::Mutation, Transport::Get) => {
                let error = Code::BadInput.error("send mutations with POST");
                return Err(Reply::refused(StatusCode::METHOD_NOT_ALLOWED, error).into());
            }
            (OperationType::Subscription, Transport::Get | Transport::Post) => {
                return Err(Code::BadInput
                    .error("send subscriptions over a WebSocket, with graphql-transport-ws")
                    .into());
            }
            _ => {}
        }
        let mut document = checked.document().clone();
        variables::settle(&mut document, name, variables)?;
        if kind == OperationType::Subscription {
            root_fields::lift_out_of_fragments(&mut document, name, variables);
        }

        break_glass::record_use(tenant, || root_fields::names(&document, name)).await?;

        let mut request = request.data(InexactNumbers::new(move || {
            [
                shape::inexact_numbers(&query),
                shape::inexact_numbers(&String::from_utf8_lossy(&source)),
            ]
            .concat()
        }));

        request.set_parsed_query(document);
        Ok((request, kind))
    }

    async fn check(&self, query: &str) -> Result<Result<Arc<Checked>, Refusal>, Error> {
        if let Some(checked) = self.documents.get(query) {
            return Ok(Ok(checked));
        }
        let (text, names, types) = (
            query.to_owned(),
            self.type_names.clone(),
            self.types.clone(),
        );
        let parse = move || {
            let checked = Checked::parse_with_types(&text, |name| names.contains(name))?;
            types.check(checked.document()).map(|()| Arc::new(checked))
        };
        if query.len() > SMALL_DOCUMENT_BYTES {
            return Ok(tokio::task::spawn_blocking(parse).await?);
        }
        Ok(parse().inspect(|checked| self.documents.insert(query.to_owned(), checked.clone())))
    }
}

impl From<Error> for Box<Reply> {
    fn from(error: Error) -> Self {
        Box::new(error.into())
    }
}
