//! The operations of one socket, which take the same way as a request over HTTP.

use std::pin::pin;
use std::sync::Arc;

use async_graphql::{Data, Executor, Request, Response};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::session::{Session, Subscribed};
use crate::error::{Code, Result};
use crate::graphql;
use crate::http::operation::{Operation, Transport};
use crate::http::reply::{Outcome, Reply};
use crate::request::Caller;

const MAX_OPERATIONS: usize = 32;

/// What the library hands each `subscribe` message to, with its document still unparsed.
#[derive(Clone)]
pub(super) struct Operations(pub Arc<Session>);

impl Executor for Operations {
    async fn execute(&self, request: Request) -> Response {
        self.execute_stream(request, None)
            .next()
            .await
            .unwrap_or_default()
    }

    /// Each has a task of its own. The library polls nothing while the client is slow to read,
    /// and an operation must not sit on a connection meanwhile.
    fn execute_stream(
        &self,
        request: Request,
        _: Option<Arc<Data>>,
    ) -> BoxStream<'static, Response> {
        let session = self.0.clone();
        let Subscribed { id, source, begun } = std::mem::take(&mut *session.newest.lock());
        let (results, received) = mpsc::unbounded_channel();
        let operation = Operation {
            request,
            source,
            transport: Transport::Socket,
        };
        let task = Task {
            session,
            id,
            results,
        }
        .run(operation, begun);
        let task = AbortOnDropHandle::new(tokio::spawn(task.in_current_span()));
        stream::unfold((received, task), async |(mut received, task)| {
            let (response, _turn) = received.recv().await?;
            Some((response, (received, task)))
        })
        .boxed()
    }
}

struct Task {
    session: Arc<Session>,
    id: String,
    results: mpsc::UnboundedSender<(Response, OwnedSemaphorePermit)>,
}

impl Task {
    async fn run(self, operation: Operation, begun: CancellationToken) {
        let _at_the_latest = begun.clone().drop_guard();
        if let Err(error) = self.answer(operation, begun).await {
            self.deliver(error.into()).await;
        }
    }

    async fn answer(&self, operation: Operation, begun: CancellationToken) -> Result<()> {
        let (app, tenant) = (&self.session.app, self.session.tenant.wait().await);
        if self.session.running.lock().len() > MAX_OPERATIONS {
            return Err(Code::LimitExceeded.error(format!(
                "a socket runs at most {MAX_OPERATIONS} operations at once"
            )));
        }
        let turn = tenant.take_turn().await?;
        let prepared = app.executor.prepare(tenant.clone(), operation).await;
        if !prepared.is_subscription() {
            begun.cancel();
            self.deliver(app.executor.execute(prepared).await).await;
            return Ok(());
        }
        // Subscriptions have a limit of their own.
        drop(turn);
        let wakeups = app.watchers.watch(
            &Caller {
                tenant: tenant.clone(),
                services: app.services.clone(),
            },
            begun,
        )?;
        let mut replies = pin!(app.executor.subscribe(prepared, wakeups));
        while let Some(reply) = replies.next().await
            && self.deliver(reply).await
        {}
        Ok(())
    }

    /// Hands over a reply, and says whether the operation goes on.
    async fn deliver(&self, mut reply: Reply) -> bool {
        let session = &self.session;
        graphql::finish_errors(&mut reply.response.errors, &session.app.services.metrics);
        if reply.outcome == Outcome::Executed {
            let turn = session.outbox.clone().acquire_owned().await;
            return turn.is_ok_and(|turn| self.results.send((reply.response, turn)).is_ok());
        }
        let dead_credential = reply
            .errors()
            .find(|error| error.code == Code::Unauthenticated)
            .cloned();
        if let Some(error) = dead_credential {
            return session.end(error.into()).await;
        }
        if let Some(errors) = session.running.lock().get_mut(&self.id) {
            *errors = Some(json!(reply.response.errors));
        }
        false
    }
}
