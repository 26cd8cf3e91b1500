//! The connections to Redis. A call that fails costs its own connection and nothing more. While
//! Redis itself is down or hung, calls fail at once and one task keeps trying.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use bb8_redis::RedisConnectionManager;
use bb8_redis::bb8::{ManageConnection, Pool, QueueStrategy};
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, Pipeline, RedisError};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::metrics::Metrics;
use crate::tenant::redis_client;

const CONNECTIONS: u32 = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(250);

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

pub(in crate::tenant) struct Redis {
    /// `None` if there is no Redis.
    server: Option<(Arc<Server>, AbortOnDropHandle<()>)>,
    metrics: Arc<Metrics>,
}

struct Server {
    pool: Pool<Manager>,
    is_down: AtomicBool,
    /// Whether the last call was refused, so that a run of those is logged once.
    is_refusing: AtomicBool,
    /// Told when a call goes unanswered.
    doubted: Notify,
}

impl Redis {
    pub(in crate::tenant) async fn open(
        url: Option<&str>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let Some(url) = url else {
            return Ok(Self {
                server: None,
                metrics,
            });
        };
        let manager =
            RedisConnectionManager::new(redis_client(url)?.get_connection_info().clone())?;
        let pool = Pool::builder()
            .max_size(CONNECTIONS)
            .queue_strategy(QueueStrategy::Lifo)
            .test_on_check_out(false)
            .retry_connection(false)
            .build_unchecked(Manager(manager));
        let server = Arc::new(Server {
            pool,
            is_down: false.into(),
            is_refusing: false.into(),
            doubted: Notify::new(),
        });
        server.probe(false).await;
        let watcher = AbortOnDropHandle::new(tokio::spawn(server.clone().watch()));
        Ok(Self {
            server: Some((server, watcher)),
            metrics,
        })
    }

    /// `None` if Redis refused, or did not answer in time.
    pub(in crate::tenant) async fn call<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        patience: Duration,
    ) -> Option<T> {
        let (server, _) = self
            .server
            .as_ref()
            .filter(|(server, _)| !server.is_down.load(Relaxed))?;
        match timeout(patience, server.send(commands)).await {
            Ok(Some(Ok(reply))) => {
                server.is_refusing.store(false, Relaxed);
                return Some(reply);
            }
            // An error's text can quote a value, so only its kind is logged.
            Ok(Some(Err(error))) if !server.is_refusing.swap(true, Relaxed) => {
                tracing::warn!(cause = error.category(), "Redis refused a call")
            }
            Ok(Some(Err(_))) => {}
            Ok(None) | Err(_) => server.doubted.notify_one(),
        }
        self.metrics.redis_failures.inc();
        None
    }
}

impl Server {
    /// Passes over connections that died while they were idle. Every call is safe to repeat.
    async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<Result<T, RedisError>> {
        while !self.is_down.load(Relaxed) {
            let mut connection = self.pool.get().await.ok()?;
            connection.is_unanswered = true;
            match commands.query_async(&mut connection.link).await {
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

    /// Finds out whether Redis is there for anybody. While calls are waiting for the verdict it must
    /// be quick, so it then takes a connection that is already open, if there is one.
    async fn probe(&self, is_urgent: bool) {
        let ping = async {
            if is_urgent {
                return Ok(self
                    .send(redis::pipe().ping().ignore())
                    .await
                    .context("no connection")??);
            }
            let mut connection = self.pool.dedicated_connection().await?;
            anyhow::Ok(redis::cmd("PING").exec_async(&mut connection.link).await?)
        };
        let patience = if is_urgent {
            super::REQUEST_PATIENCE
        } else {
            CONNECT_TIMEOUT
        };
        let answer = timeout(patience, ping).await.context("no answer").flatten();
        match (self.is_down.swap(answer.is_err(), Relaxed), answer) {
            (false, Err(error)) => {
                tracing::warn!(%error, "cannot reach Redis; serving from Postgres until it answers")
            }
            (true, Ok(())) => tracing::info!("Redis answers again"),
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
