//! The Redis connection. While it is down or hung, calls fail at once and one task keeps trying.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, Pipeline, TlsCertificates,
    aio::MultiplexedConnection,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::metrics::Metrics;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(250);

type Link = Arc<RwLock<Option<MultiplexedConnection>>>;

/// Reads a Redis URL. As in a Postgres URL, `?sslrootcert=FILE` names a private CA.
pub fn redis_client(url: &str) -> anyhow::Result<Client> {
    const INVALID: &str = "the Redis URL is not valid; it should look like redis://host:6379";
    let parsed = url::Url::parse(url).context(INVALID)?;
    let Some((_, path)) = parsed.query_pairs().find(|(name, _)| name == "sslrootcert") else {
        return Client::open(url).context(INVALID);
    };
    ensure!(
        parsed.scheme() == "rediss",
        "a Redis URL with sslrootcert must start with rediss://"
    );
    let pem = std::fs::read(&*path).with_context(|| format!("cannot read Redis's CA {path}"))?;
    ensure!(
        matches!(CertificateDer::pem_slice_iter(&pem).next(), Some(Ok(_))),
        "{path} holds no certificate in PEM form"
    );
    let certificates = TlsCertificates {
        client_tls: None,
        root_cert: Some(pem),
    };
    Client::build_with_tls(url, certificates).context(INVALID)
}

pub(super) struct Redis {
    link: Link,
    metrics: Arc<Metrics>,
    _reconnector: Option<AbortOnDropHandle<()>>,
}

impl Redis {
    pub(super) async fn open(url: Option<&str>, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let link = Link::default();
        let Some(url) = url else {
            return Ok(Self {
                link,
                metrics,
                _reconnector: None,
            });
        };
        let client = redis_client(url)?;
        match connect(&client).await {
            Ok(connection) => *link.write() = Some(connection),
            Err(error) => {
                tracing::warn!(%error, "cannot reach Redis; serving from Postgres until it answers")
            }
        }
        let reconnector = AbortOnDropHandle::new(tokio::spawn(reconnect(client, link.clone())));
        Ok(Self {
            link,
            metrics,
            _reconnector: Some(reconnector),
        })
    }

    /// `None` if Redis did not answer in time.
    pub(super) async fn call<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        patience: Duration,
    ) -> Option<T> {
        let mut connection = self.link.read().clone()?;
        // An error's text can quote a value, so only its kind is logged.
        let cause = match timeout(patience, commands.query_async(&mut connection)).await {
            Ok(Ok(reply)) => return Some(reply),
            Ok(Err(error)) => error.category().to_owned(),
            Err(_) => "timed out".to_owned(),
        };
        self.metrics.redis_failures.inc();
        if self.link.write().take().is_some() {
            tracing::warn!(
                cause,
                "Redis failed; serving from Postgres until it answers"
            );
        }
        None
    }
}

async fn connect(client: &Client) -> anyhow::Result<MultiplexedConnection> {
    let attempt = async {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let mut connection = client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        redis::cmd("PING").exec_async(&mut connection).await?;
        Ok(connection)
    };
    timeout(CONNECT_TIMEOUT, attempt)
        .await
        .context("no answer")?
}

async fn reconnect(client: Client, link: Link) {
    loop {
        sleep(RETRY_EVERY).await;
        let is_down = link.read().is_none();
        if is_down && let Ok(connection) = connect(&client).await {
            tracing::info!("Redis answers again");
            *link.write() = Some(connection);
        }
    }
}
