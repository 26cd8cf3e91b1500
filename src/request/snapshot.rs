//! One snapshot of a tenant's data, with the loaders that live and die with it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use tokio_util::task::task_tracker::TaskTrackerToken;

use tokio::sync::Mutex;

use super::dispatcher::Dispatcher;
use super::loader::Loaders;
use crate::error::{Code, Result};
use crate::request::Caller;
use crate::tenant::Tx;

/// The most stored text that one request may read and send, so that none can exhaust memory.
const BUDGET_BYTES: usize = 128 << 20;

/// What a query operation, the result of one mutation, or one event is read from.
#[derive(Clone)]
pub struct Snapshot(Arc<Inner>);

/// A snapshot that is not kept open by being held.
#[derive(Clone)]
pub(super) struct WeakSnapshot(Weak<Inner>);

struct Inner {
    caller: Arc<Caller>,
    tx: Tx,
    loaders: Loaders,
    dispatcher: Arc<Dispatcher>,
    spent: Arc<AtomicUsize>,
    own_transactions: Mutex<()>,
}
impl Snapshot {
    pub(super) fn new(caller: Caller) -> Self {
        Self::with(Arc::new(caller), Arc::default(), Arc::default())
    }

    /// A later snapshot that shares this one's budget.
    pub(super) fn later(&self) -> Self {
        Self::with(
            self.0.caller.clone(),
            self.0.dispatcher.clone(),
            self.0.spent.clone(),
        )
    }

    /// A later snapshot with a budget of its own, for one event of a subscription.
    pub fn later_with_new_budget(&self) -> Self {
        Self::with(
            self.0.caller.clone(),
            self.0.dispatcher.clone(),
            Arc::default(),
        )
    }

    fn with(caller: Arc<Caller>, dispatcher: Arc<Dispatcher>, spent: Arc<AtomicUsize>) -> Self {
        Self(Arc::new_cyclic(|inner| Inner {
            tx: caller
                .tenant
                .read()
                .after(dispatcher.unconnected_work.clone()),
            loaders: Loaders::new(WeakSnapshot(inner.clone()), &dispatcher),
            caller,
            dispatcher,
            spent,
            own_transactions: Mutex::default(),
        }))
    }

    pub(crate) fn caller(&self) -> &Arc<Caller> {
        &self.0.caller
    }

    /// The read-only transaction. The hook runs at its first use.
    pub(crate) fn tx(&self) -> &Tx {
        &self.0.tx
    }

    /// Runs work that waits for another service, while the request's other fields wait to take
    /// its connection. Call it first in a use case. The work must not use this snapshot.
    pub async fn before_connecting<F: Future>(&self, work: F) -> F::Output {
        let _under_way = self.hold_off();
        work.await
    }

    /// Keeps the request's other fields from taking its connection, for as long as the token lives.
    pub(crate) fn hold_off(&self) -> TaskTrackerToken {
        self.0.dispatcher.unconnected_work.token()
    }

    /// As [`Self::before_connecting`], for work that opens a transaction of its own. Such work
    /// takes turns, so that a request never holds two connections.
    pub async fn in_own_transaction<F: Future>(&self, work: F) -> F::Output {
        self.before_connecting(async {
            let _turn = self.0.own_transactions.lock().await;
            work.await
        })
        .await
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

    pub(super) fn loaders(&self) -> &Loaders {
        &self.0.loaders
    }

    pub(super) fn dispatcher(&self) -> &Dispatcher {
        &self.0.dispatcher
    }
}

impl WeakSnapshot {
    pub(super) fn upgrade(&self) -> Option<Snapshot> {
        self.0.upgrade().map(Snapshot)
    }
}
