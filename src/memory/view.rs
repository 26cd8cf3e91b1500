//! One snapshot of a tenant's data, with the loaders that live and die with it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use uuid::Uuid;

use super::{Dispatcher, Shown, agents::Agent, loader::Loader, relationships::Relationship};
use crate::{
    access::{Caller, Need, Permit},
    error::{Code, Result},
    tenant::{Scopes, TenantCtx, Tx},
};

/// The most stored text that one request may read and send, so that none can exhaust memory.
const BUDGET_BYTES: usize = 128 << 20;

/// What a query operation, the result of one mutation, or one event is read from.
#[derive(Clone)]
pub struct View(Arc<Inner>);

struct Inner {
    caller: Caller,
    tx: Tx,
    loaders: Loaders,
    dispatcher: Arc<Dispatcher>,
    spent: Arc<AtomicUsize>,
}

#[derive(Default)]
pub(super) struct Loaders {
    pub agents: Loader<Uuid, Option<Arc<Agent>>>,
    pub memory_counts: Loader<Uuid, i64>,
    pub conflicts: Loader<Uuid, Vec<super::conflicts::Conflict>>,
    pub memories: Loader<Uuid, Option<Shown>>,
    pub relationships: Loader<(Uuid, usize), Vec<Relationship>>,
    pub histories: Loader<(Uuid, i32, usize), Vec<Shown>>,
}

impl View {
    /// Its loaders run only inside `dispatcher.drive`.
    pub fn new(caller: Caller, dispatcher: Arc<Dispatcher>) -> Self {
        Self::with(caller, dispatcher, Arc::default())
    }

    /// A later snapshot for the same request, to read what a mutation has committed.
    pub fn later(&self) -> Self {
        Self::with(
            self.0.caller.clone(),
            self.0.dispatcher.clone(),
            self.0.spent.clone(),
        )
    }

    /// A later snapshot with a budget of its own, for one event of a subscription.
    pub(super) fn afresh(&self) -> Self {
        Self::new(self.0.caller.clone(), self.0.dispatcher.clone())
    }

    fn with(caller: Caller, dispatcher: Arc<Dispatcher>, spent: Arc<AtomicUsize>) -> Self {
        Self(Arc::new(Inner {
            tx: caller.tenant.read(),
            caller,
            loaders: Loaders::default(),
            dispatcher,
            spent,
        }))
    }

    /// Permission to read from this snapshot.
    pub fn permit<N: Need>(&self) -> Result<Permit<N, View>> {
        Permit::check(self.clone())
    }

    /// Permission to act, in transactions of the use case's own.
    pub fn act<N: Need>(&self) -> Result<Permit<N>> {
        Permit::check(self.0.caller.clone())
    }

    /// Confirms that the credential is live, with the hook if nothing in the request has run it.
    pub async fn confirm(&self) -> Result<()> {
        if self.0.caller.tenant.is_confirmed() {
            Ok(())
        } else {
            self.0.tx.settings().await.map(drop)
        }
    }

    /// What the credential may do.
    pub fn scopes(&self) -> Scopes {
        self.0.caller.tenant.scopes()
    }

    /// The agent and the actor that the request is held to.
    pub fn bindings(&self) -> (Option<Uuid>, Option<&str>) {
        (
            self.0.caller.tenant.agent_id(),
            self.0.caller.tenant.actor_id(),
        )
    }

    /// Counts bytes against the request's budget.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        if self.0.spent.fetch_add(bytes, Ordering::Relaxed) + bytes > BUDGET_BYTES {
            return Err(Code::LimitExceeded.error(
                "this request reads and sends more than 128 MiB of text; ask for smaller pages",
            ));
        }
        Ok(())
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.0.caller
    }

    pub(super) fn tx(&self) -> &Tx {
        &self.0.tx
    }

    pub(super) fn loaders(&self) -> &Loaders {
        &self.0.loaders
    }

    /// Asks a loader for one key. `fetch` reads a whole batch, and must not itself use `load`.
    pub(super) async fn load<K, V, F>(
        &self,
        loader: fn(&Loaders) -> &Loader<K, V>,
        key: K,
        fetch: fn(View, Vec<K>) -> F,
    ) -> Result<V>
    where
        K: Copy + Eq + Hash + Send + Sync + 'static,
        V: Clone + Default + Send + Sync + 'static,
        F: Future<Output = Result<HashMap<K, V>>> + Send + 'static,
    {
        let schedule = || {
            // A batch that nobody waits for any more must not keep the transaction open.
            let view = Arc::downgrade(&self.0);
            self.0.dispatcher.schedule(Box::pin(async move {
                if let Some(view) = view.upgrade().map(View) {
                    loader(view.loaders())
                        .dispatch(|keys| fetch(view.clone(), keys))
                        .await;
                }
            }));
        };
        loader(self.loaders()).load(key, schedule).await
    }
}

impl<N> Permit<N, View> {
    /// The snapshot's transaction, for use cases outside this module.
    pub(crate) fn snapshot(&self) -> &Tx {
        self.tx()
    }
}

impl AsRef<TenantCtx> for View {
    fn as_ref(&self) -> &TenantCtx {
        &self.0.caller.tenant
    }
}
