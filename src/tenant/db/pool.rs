//! The Postgres connections, shared fairly among orgs.
//!
//! sqlx's own pool pings on every release, cannot tell orgs apart, and keeps retrying a server that
//! is down. Here a connection comes back once its transaction is known to have ended, or with a
//! read that is over, which the next message on it ends before anything else.

use super::hook::{END_OF_READ, SILENCE, exchange, finish};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};
use tokio::runtime::Handle;

use anyhow::Context;
use parking_lot::Mutex;
use sqlx::{ConnectOptions, Connection, PgConnection, postgres::PgConnectOptions};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{error::Elapsed, timeout},
};
use uuid::Uuid;

use super::failure::unavailable;
use crate::{
    error::Result,
    tenant::limits::{
        fairness::Shares,
        share::{Share, WAIT_TIMEOUT},
    },
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Cached plans live as long as their connection, and a young database's plans age quickly.
const MAX_AGE: Duration = Duration::from_secs(600);

/// How long a finished read may wait for another transaction to end it, which saves a round trip.
const LEFT_OPEN: Duration = Duration::from_millis(5);

pub(in crate::tenant) struct Pool {
    options: PgConnectOptions,
    slots: Arc<Semaphore>,
    size: usize,
    shares: Shares<Share>,
    idle: Mutex<Vec<Pooled>>,
    /// An attempt to connect has timed out, and nothing has been heard from Postgres since.
    is_silent: AtomicBool,
    /// Whether a task is waiting for the silence to end.
    is_watched: AtomicBool,
    /// Whether a task is about to end the reads that are open on idle connections.
    is_tidying: AtomicBool,
}

/// A connection that no request is using.
pub(in crate::tenant) struct Pooled {
    pub(in crate::tenant) connection: PgConnection,
    opened: Instant,
    /// It is still in a read-only transaction. If not, it has no transaction, role or setting.
    pub(super) is_open: bool,
}

/// The right to hold one connection.
pub(in crate::tenant) struct Slot {
    pool: Arc<Pool>,
    pub(in crate::tenant) share: Arc<Share>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Pool {
    pub(in crate::tenant) fn new(options: PgConnectOptions, size: usize) -> Arc<Self> {
        Arc::new(Self {
            options,
            slots: Arc::new(Semaphore::new(size)),
            size,
            shares: Shares::default(),
            idle: Mutex::default(),
            is_silent: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            is_tidying: AtomicBool::new(false),
        })
    }

    /// Waits first for the org's share and then for the pool, so a flood queues behind itself.
    pub(in crate::tenant) async fn slot(self: &Arc<Self>, org: Uuid) -> Result<Slot> {
        if self.is_silent.load(SeqCst) && self.idle.lock().is_empty() {
            return Err(unavailable());
        }
        let share = self.shares.of(org, || Share::new(self.size));
        let own = share.connection().await?;
        let any = timeout(WAIT_TIMEOUT, self.slots.clone().acquire_owned()).await;
        let any = any.ok().and_then(Result::ok).ok_or_else(unavailable)?;
        Ok(Slot {
            pool: self.clone(),
            share,
            _permits: [own, any],
        })
    }

    /// A connection outside the pool, with the reason if there is none to be had.
    pub(in crate::tenant) async fn connect(&self) -> anyhow::Result<PgConnection> {
        Ok(timeout(CONNECT_TIMEOUT, self.options.connect())
            .await
            .context("no answer")??)
    }

    /// Leaves the waiting to one task, so that callers are refused at once until Postgres answers.
    fn fall_silent(self: &Arc<Self>) {
        self.is_silent.store(true, SeqCst);
        if self.is_watched.swap(true, SeqCst) {
            return;
        }
        let pool = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(pool) = pool.upgrade() {
                // A refusal ends the silence too: callers learn of one without waiting.
                let Ok(answer) = timeout(CONNECT_TIMEOUT, pool.options.connect()).await else {
                    continue;
                };
                pool.is_watched.store(false, SeqCst);
                pool.is_silent.store(false, SeqCst);
                if let Ok(connection) = answer {
                    let _ = timeout(CONNECT_TIMEOUT, connection.close()).await;
                }
                return;
            }
        });
    }

    /// Ends the open reads on idle connections.
    async fn tidy(self: Arc<Self>) {
        tokio::time::sleep(LEFT_OPEN).await;
        self.is_tidying.store(false, SeqCst);
        let open = || {
            let mut idle = self.idle.lock();
            let at = idle.iter().position(|pooled| pooled.is_open)?;
            Some(idle.remove(at))
        };
        let count = self
            .idle
            .lock()
            .iter()
            .filter(|pooled| pooled.is_open)
            .count();
        for _ in 0..count {
            // With no place to be had, every idle connection is about to be used.
            let Ok(place) = self.slots.clone().try_acquire_owned() else {
                return;
            };
            let Some(mut pooled) = open() else { return };
            let pool = self.clone();
            tokio::spawn(async move {
                if exchange(&mut pooled, END_OF_READ, SILENCE).await.is_ok() {
                    pooled.is_open = false;
                    pool.idle.lock().insert(0, pooled);
                }
                drop(place);
            });
        }
    }

    pub(in crate::tenant) async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for pooled in idle {
            // The server ends the session either way; this only keeps its log clean.
            let _ = timeout(CONNECT_TIMEOUT, pooled.connection.close()).await;
        }
    }
}

impl Slot {
    /// The connection that was used last, if there is one. It may have died since.
    pub(in crate::tenant) fn reuse(&self) -> Option<Pooled> {
        self.pool.idle.lock().pop()
    }

    pub(in crate::tenant) async fn connect(&self) -> Result<Pooled> {
        if self.pool.is_silent.load(SeqCst) {
            return Err(unavailable());
        }
        match self.pool.connect().await {
            Ok(connection) => Ok(Pooled {
                connection,
                opened: Instant::now(),
                is_open: false,
            }),
            Err(error) => {
                if error.is::<Elapsed>() {
                    self.pool.fall_silent();
                }
                tracing::warn!(%error, "cannot connect to Postgres");
                Err(unavailable())
            }
        }
    }

    /// When one idle connection has died, the rest have too.
    pub(in crate::tenant) fn discard_idle(&self) {
        self.pool.idle.lock().clear();
    }

    /// Takes a connection whose read is over.
    pub(super) fn give_back_open(self, mut pooled: Pooled, runtime: &Handle) {
        if pooled.opened.elapsed() >= MAX_AGE {
            return drop(runtime.spawn(finish(pooled, self, END_OF_READ, SILENCE)));
        }
        pooled.is_open = true;
        self.pool.is_silent.store(false, SeqCst);
        self.pool.idle.lock().push(pooled);
        if !self.pool.is_tidying.swap(true, SeqCst) {
            runtime.spawn(self.pool.clone().tidy());
        }
    }

    pub(in crate::tenant) async fn give_back(self, pooled: Pooled) {
        self.pool.is_silent.store(false, SeqCst);
        if pooled.opened.elapsed() < MAX_AGE {
            self.pool.idle.lock().push(pooled);
        } else {
            let _ = timeout(CONNECT_TIMEOUT, pooled.connection.close()).await;
        }
    }
}
