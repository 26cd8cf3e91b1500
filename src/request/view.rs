//! What a resolver holds.

use uuid::Uuid;

use crate::error::Result;
use crate::request::{Caller, Permit, Snapshot};
use crate::tenant::Scopes;

/// A request as its resolvers see it. The only way from here to data is a [`Permit`].
#[derive(Clone)]
pub struct View(Snapshot);

impl View {
    pub fn new(caller: Caller) -> Self {
        Self(Snapshot::new(caller))
    }

    /// Checks what the permit needs, and grants it.
    pub fn permit<P: Permit>(&self) -> Result<P> {
        P::NEEDS.check(&self.0.caller().tenant)?;
        Ok(P::granted(self.0.clone()))
    }

    /// Runs the request. Loaders answer only inside this.
    pub async fn drive<F: Future>(&self, request: F) -> F::Output {
        self.0.dispatcher().drive(request).await
    }

    /// The same request with a later snapshot, to read what a mutation has committed.
    pub fn later(&self) -> Self {
        Self(self.0.later())
    }

    /// Confirms that the credential is live, with the hook if nothing in the request has run it.
    pub async fn confirm(&self) -> Result<()> {
        if self.0.caller().tenant.is_confirmed() {
            Ok(())
        } else {
            self.0.tx().settings().await.map(drop)
        }
    }

    /// What the credential may do.
    pub fn scopes(&self) -> Scopes {
        self.0.caller().tenant.scopes()
    }

    pub fn key_id(&self) -> Option<Uuid> {
        self.0.caller().tenant.key_id()
    }

    /// The agent and the actor that the request is held to.
    pub fn bindings(&self) -> (Option<Uuid>, Option<&str>) {
        let tenant = &self.0.caller().tenant;
        (tenant.agent_id(), tenant.actor_id())
    }

    /// Counts bytes against the request's budget.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.0.spend(bytes)
    }
}

impl From<Snapshot> for View {
    fn from(snapshot: Snapshot) -> Self {
        Self(snapshot)
    }
}
