//! The connections to one Redis server. A call that fails costs its own connection and nothing
//! more. While the server itself is down or hung, calls fail at once and one task keeps trying.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use bb8_redis::RedisConnectionManager;
use bb8_redis::bb8::{ManageConnection, Pool, QueueStrategy};
use redis::aio::MultiplexedConnection;
use redis::{ConnectionInfo, RedisError, RedisResult};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{CONNECT_PATIENCE, REQUEST_PATIENCE, RETRY_EVERY};

const CONNECTIONS: u32 = 32;

/// Why a call has no reply.
pub(super) enum Failure {
    /// It was not sent, because the server is known to be down.
    Skipped,
    Unanswered,
    Refused(RedisError),
}

/// bb8-redis never finds a connection broken by itself, short of a PING before every use.
struct Manager(RedisConnectionManager);

struct Connection {
    link: MultiplexedConnection,
    /// Set from a call until its answer.
    is_unanswered: bool,
}

impl ManageConnection for Manager {
    type Connection = Connection;
    type Error = RedisError;

    async fn connect(&self) -> Result<Connection, RedisError> {
        let mut link = self.0.connect().await?;
        // Each call has its own, shorter, patience.
        link.set_response_timeout(Duration::from_secs(60));
        Ok(Connection {
            link,
            is_unanswered: false,
        })
    }

    async fn is_valid(&self, connection: &mut Connection) -> Result<(), RedisError> {
        self.0.is_valid(&mut connection.link).await
    }

    fn has_broken(&self, connection: &mut Connection) -> bool {
        connection.is_unanswered
    }
}

pub(super) struct Server {
    state: Arc<State>,
    _watcher: AbortOnDropHandle<()>,
}

struct State {
    address: String,
    pool: Pool<Manager>,
    is_down: AtomicBool,
    /// Told when a call goes unanswered.
    doubted: Notify,
}

/// Casts doubt on the server when it is dropped, as it is with a call that times out.
struct Doubt<'a>(&'a Notify);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Server {
    /// Succeeds whether or not the server is up.
    pub(super) async fn open(info: ConnectionInfo) -> RedisResult<Self> {
        let state = Arc::new(State {
            address: info.addr().to_string(),
            pool: Pool::builder()
                .max_size(CONNECTIONS)
                .queue_strategy(QueueStrategy::Lifo)
                .test_on_check_out(false)
                .retry_connection(false)
                .build_unchecked(Manager(RedisConnectionManager::new(info)?)),
            is_down: false.into(),
            doubted: Notify::new(),
        });
        state.probe(false).await;
        Ok(Self {
            _watcher: AbortOnDropHandle::new(tokio::spawn(state.clone().watch())),
            state,
        })
    }

    /// Runs `exchange` on a connection that nobody else is using. The caller sets the time limit.
    pub(super) async fn call<T, F: Future<Output = RedisResult<T>>>(
        &self,
        exchange: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, Failure> {
        if self.state.is_down.load(Relaxed) {
            return Err(Failure::Skipped);
        }
        let doubt = Doubt(&self.state.doubted);
        let answer = self.state.send(exchange).await.ok_or(Failure::Unanswered)?;
        std::mem::forget(doubt);
        answer.map_err(Failure::Refused)
    }
}

impl State {
    /// Passes over connections that died while they were idle. Every call is safe to repeat.
    async fn send<T, F: Future<Output = RedisResult<T>>>(
        &self,
        exchange: impl Fn(MultiplexedConnection) -> F,
    ) -> Option<RedisResult<T>> {
        while !self.is_down.load(Relaxed) {
            let mut connection = self.pool.get().await.ok()?;
            connection.is_unanswered = true;
            match exchange(connection.link.clone()).await {
                Err(error) if error.is_io_error() => self.doubted.notify_one(),
                answer => {
                    connection.is_unanswered = answer
                        .as_ref()
                        .is_err_and(RedisError::is_unrecoverable_error);
                    return Some(answer);
                }
            }
        }
        None
    }

    /// Finds out whether the server is there for anybody. While calls are waiting for the verdict it
    /// must be quick, so it then takes a connection that is already open, if there is one.
    async fn probe(&self, is_urgent: bool) {
        let ping = |mut link| async move { redis::cmd("PING").exec_async(&mut link).await };
        let answer = async {
            if is_urgent {
                return Ok(self.send(ping).await.context("no connection")??);
            }
            let connection = self.pool.dedicated_connection().await?;
            ping(connection.link.clone()).await?;
            // The first call may not have the patience to connect. A full pool needs no more.
            let _ = self.pool.add(connection);
            anyhow::Ok(())
        };
        let patience = if is_urgent {
            REQUEST_PATIENCE
        } else {
            CONNECT_PATIENCE
        };
        let answer = timeout(patience, answer)
            .await
            .context("no answer")
            .flatten();
        match (self.is_down.swap(answer.is_err(), Relaxed), answer) {
            (false, Err(error)) => log_outage(&self.address, &error),
            (true, Ok(())) => log_recovery(&self.address),
            _ => {}
        }
    }

    async fn watch(self: Arc<Self>) {
        loop {
            if !self.is_down.load(Relaxed) {
                self.doubted.notified().await;
                self.probe(true).await;
            }
            if self.is_down.load(Relaxed) {
                self.probe(false).await;
            }
            sleep(RETRY_EVERY).await;
        }
    }
}

pub(super) fn log_outage(address: &str, error: &anyhow::Error) {
    tracing::warn!(address, %error, "cannot reach Redis; serving from Postgres until it answers");
}

pub(super) fn log_recovery(address: &str) {
    tracing::info!(address, "Redis answers again");
}
