//! The deployment's Redis, which is one server or a cluster. A call that fails is only a miss.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redis::{FromRedisValue, Pipeline};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::cluster::Cluster;
use super::server::{Failure, Server, log_outage, log_recovery};
use super::{RETRY_EVERY, discovery};
use crate::metrics::Metrics;
use crate::tenant::RedisUrls;

pub(in crate::tenant) struct Redis {
    /// Empty if there is no Redis, or until it first answers.
    backend: Arc<OnceLock<Backend>>,
    _waiting: Option<AbortOnDropHandle<()>>,
    /// Whether the last call was refused, so that a run of those is logged once.
    is_refusing: AtomicBool,
    metrics: Arc<Metrics>,
}

enum Backend {
    Single(Server),
    Cluster(Cluster),
}

impl Backend {
    async fn open(urls: &RedisUrls) -> anyhow::Result<Self> {
        Ok(if discovery::is_cluster(urls).await? {
            Self::Cluster(Cluster::open(urls).await?)
        } else {
            Self::Single(Server::open(urls.servers()[0].clone()).await?)
        })
    }
}

impl Redis {
    /// Succeeds whether or not Redis is up.
    pub(in crate::tenant) async fn open(
        urls: Option<&str>,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let (backend, mut waiting) = (Arc::new(OnceLock::new()), None);
        if let Some(urls) = urls.map(RedisUrls::parse).transpose()? {
            match Backend::open(&urls).await {
                Ok(opened) => drop(backend.set(opened)),
                Err(error) => {
                    log_outage(&urls.addresses(), &error);
                    let task = tokio::spawn(keep_trying(urls, backend.clone()));
                    waiting = Some(AbortOnDropHandle::new(task));
                }
            }
        }
        Ok(Self {
            backend,
            _waiting: waiting,
            is_refusing: false.into(),
            metrics,
        })
    }

    pub(super) fn is_cluster(&self) -> bool {
        matches!(self.backend.get(), Some(Backend::Cluster(_)))
    }

    /// Sends commands about one org's keys. `None` if Redis refused, or did not answer in time.
    pub(super) async fn call<T: FromRedisValue>(
        &self,
        org: Uuid,
        commands: &Pipeline,
        patience: Duration,
    ) -> Option<T> {
        let reply = match self.backend.get()? {
            Backend::Single(server) => {
                let exchange = |mut link| async move { commands.query_async(&mut link).await };
                timeout(patience, server.call(exchange)).await
            }
            Backend::Cluster(cluster) => timeout(patience, cluster.call(org, commands)).await,
        };
        match reply {
            Ok(Ok(reply)) => {
                self.is_refusing.store(false, Relaxed);
                return Some(reply);
            }
            Ok(Err(Failure::Skipped)) => return None,
            // An error's text can quote a value, so only its kind is logged.
            Ok(Err(Failure::Refused(error))) if !self.is_refusing.swap(true, Relaxed) => {
                tracing::warn!(cause = error.category(), "Redis refused a call")
            }
            _ => {}
        }
        self.metrics.redis_failures.inc();
        None
    }
}

async fn keep_trying(urls: RedisUrls, backend: Arc<OnceLock<Backend>>) {
    while backend.get().is_none() {
        sleep(RETRY_EVERY).await;
        if let Ok(opened) = Backend::open(&urls).await {
            backend.get_or_init(|| opened);
        }
    }
    log_recovery(&urls.addresses());
}
