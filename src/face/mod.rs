//! What a call gets whichever protocol brought it: a deadline, its end user, and its records.

pub mod arguments;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, Span};

use crate::{
    access::break_glass,
    audit::Refusals,
    error::{Code, Error, Result},
    request::{Caller, Permit, View},
    tenant::{ActorId, TenantCtx, Turn},
};

/// How long one request may take.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// One request to MCP or to mem0's API. Like a resolver, a face reaches data only through a [`View`].
pub struct Call {
    caller: Caller,
    deadline: Instant,
    /// MCP answers in a task of its own, which must still log under the request's id.
    span: Span,
    failure: Mutex<Option<Error>>,
    _turn: Turn,
}

impl Call {
    pub fn new(caller: Caller, turn: Turn) -> Arc<Self> {
        Arc::new(Self {
            caller,
            deadline: Instant::now() + DEADLINE,
            span: Span::current(),
            failure: Mutex::default(),
            _turn: turn,
        })
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn has_end_user(&self) -> bool {
        self.caller.tenant.actor().is_some()
    }

    /// Whether the caller would be given this permit.
    pub fn may<P: Permit>(&self) -> bool {
        P::NEEDS.check(&self.caller.tenant).is_ok()
    }

    /// Runs all that the request asks for. `operation` is its name in the log of a break-glass grant.
    pub async fn run<T>(
        &self,
        operation: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let recorded = async {
            break_glass::record_use(&self.caller.tenant, || vec![operation.into()]).await?;
            work.await
        };
        let outcome = timeout_at(self.deadline, recorded.instrument(self.span.clone())).await;
        let late =
            |_| Err(Code::LimitExceeded.error("the request's deadline passed before it finished"));
        outcome
            .unwrap_or_else(late)
            .inspect_err(|error| *self.failure.lock() = Some(error.clone()))
    }

    /// Does some work on a snapshot of its own. `actor` narrows it as `Memward-Actor` does.
    pub async fn view<T, F: Future<Output = Result<T>>>(
        &self,
        actor: Option<&ActorId>,
        work: impl FnOnce(View) -> F,
    ) -> Result<T> {
        let mut caller = self.caller.clone();
        if let Some(actor) = actor {
            caller.tenant = caller.tenant.acting_for(actor.clone())?;
        }
        let view = View::new(caller);
        view.drive(work(view.clone())).await
    }

    /// Ends the request, and returns the error that it failed with, if it did.
    pub async fn conclude(&self, refusals: &Refusals) -> Result<Option<Error>> {
        let failure = self.failure.lock().take();
        conclude(
            &self.caller.tenant,
            View::new(self.caller.clone()),
            failure.iter(),
            refusals,
        )
        .await?;
        Ok(failure)
    }
}

/// Ends a request that met these errors, and records the first refusal among them. A credential that
/// is no longer live must be told that and nothing else, whatever it asked.
pub async fn conclude<'e>(
    tenant: &TenantCtx,
    view: View,
    mut errors: impl Iterator<Item = &'e Error>,
    refusals: &Refusals,
) -> Result<()> {
    let confirmed = view.confirm().await;
    drop(view);
    let refusal = match &confirmed {
        Ok(()) => errors.find(|error| error.code.is_refusal()),
        Err(error) => Some(error).filter(|error| error.code.is_refusal()),
    };
    if let (Some(key), Some(error)) = (tenant.key_id(), refusal) {
        refusals.record(tenant.org_id(), key, error).await;
    }
    confirmed
}
