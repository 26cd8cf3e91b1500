//! `memward serve`.

use std::{io::ErrorKind, net::SocketAddr};

use anyhow::{Context, anyhow};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::{
    logging::{Format, Logging},
    settings::Embedding,
    transport::Connections,
};
use crate::{
    embed::Embedder,
    gateway::Gateway,
    http::Listener,
    tenant::{AccessSettings, KeyHash, TenancySettings, parse_region},
};

#[derive(clap::Args)]
pub struct Args {
    /// Postgres URL of a login that can become app_user; add ?sslmode=verify-full for TLS
    #[arg(
        long,
        env = "MEMWARD_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// redis:// or, for TLS, rediss:// URL; for a Redis Cluster, that of one node or of several with commas between
    #[arg(
        long,
        env = "MEMWARD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    redis_url: Option<String>,
    /// Secrets of 32 characters or more that wrap the keys kept in the database: the current one, then older ones, with commas between
    #[arg(
        long,
        env = "MEMWARD_SECRET_KEYS",
        hide_env_values = true,
        value_name = "KEYS"
    )]
    secret_keys: Option<String>,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    connections: Connections,
}

/// What `serve` and `dev` have in common.
#[derive(clap::Args)]
pub struct Serving {
    /// Where to serve /graphql
    #[arg(
        long,
        env = "MEMWARD_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:4000"
    )]
    pub listen: SocketAddr,
    /// Where to serve /metrics [default: nowhere; for dev, a free port on loopback]
    #[arg(long, env = "MEMWARD_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,
    /// Origins whose pages may call the API, with commas between [default: none]
    #[arg(long, env = "MEMWARD_CORS_ORIGINS", value_name = "ORIGINS", value_delimiter = ',', value_parser = crate::http::parse_origin)]
    cors_origins: Vec<axum::http::HeaderValue>,
    /// The most connections to Postgres; one org gets at most half
    #[arg(long, env = "MEMWARD_POOL_SIZE", value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    pub pool_size: u16,
    /// The most memory, in MiB, for the vectors and terms that searches keep at hand
    #[arg(long, env = "MEMWARD_SEARCH_MEMORY_MB", value_name = "MIB", default_value_t = crate::tenant::DEFAULT_SEARCH_MEMORY_MB)]
    pub search_memory_mb: u32,
    /// Where this gateway runs; it serves an org with a home region only if that is this one
    #[arg(long, env = "MEMWARD_REGION", value_name = "NAME", value_parser = parse_region)]
    region: Option<String>,
    /// How new API keys are hashed
    #[arg(long, env = "MEMWARD_KEY_HASH", value_enum, default_value_t)]
    key_hash: KeyHash,
    #[command(flatten)]
    pub embedding: Embedding,
    #[command(flatten)]
    pub presidio: super::settings::Presidio,
    #[command(flatten)]
    pub extraction: super::settings::Extraction,
    #[command(flatten)]
    pub logging: Logging,
}

impl Serving {
    /// Opens a gateway with these settings.
    pub async fn gateway(
        &self,
        stores: TenancySettings,
        embedder: Embedder,
    ) -> anyhow::Result<Gateway> {
        let mut gateway = Gateway::open(
            stores,
            embedder,
            self.presidio.analyzer()?,
            self.extraction.llm()?,
        )
        .await?;
        gateway.http.cors_origins.clone_from(&self.cors_origins);
        Ok(gateway)
    }

    pub fn access(&self) -> AccessSettings {
        AccessSettings {
            region: self.region.clone(),
            key_hash: self.key_hash,
        }
    }
}

pub async fn run(
    Args {
        database_url,
        redis_url,
        secret_keys,
        serving,
        connections,
    }: Args,
) -> anyhow::Result<()> {
    let _traces = serving.logging.start(LevelFilter::INFO, Format::Json)?;
    let transport = connections.transport().await?;
    let settings = TenancySettings {
        database_url: database_url.context(
            "set MEMWARD_DATABASE_URL to your Postgres, or use `memward dev` to have one installed",
        )?,
        redis_url: Some(redis_url.context("set MEMWARD_REDIS_URL to your Redis")?),
        secret_keys: secret_keys
            .context(
                "set MEMWARD_SECRET_KEYS, and keep it; `openssl rand -hex 32` makes a good one",
            )?
            .parse()?,
        pool_size: serving.pool_size.into(),
        access: serving.access(),
        search_memory_mb: serving.search_memory_mb,
    };
    let gateway = serving
        .gateway(settings, serving.embedding.embedder().await?)
        .await?;
    let (listener, stop) = (bind(serving.listen, "--listen").await?, stop_signal()?);
    let metrics = match serving.metrics_listen {
        Some(address) => Some(bind(address, "--metrics-listen").await?),
        None => None,
    };
    let metrics_address = metrics.as_ref().map(TcpListener::local_addr).transpose()?;
    tracing::info!(address = %listener.local_addr()?, tls = transport.tls.is_some(), metrics = metrics_address.map(tracing::field::display), "listening");
    gateway
        .run(
            Listener {
                socket: listener,
                transport,
            },
            metrics,
            stop,
        )
        .await;
    tracing::info!("stopped");
    Ok(())
}

/// Listens, or says which flag picks another address.
pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("{address} is already in use: stop what is listening there, or pick another port with {flag}"),
        _ => anyhow!("cannot listen on {address}: {error}; pick another address with {flag}"),
    })
}

/// Cancelled by Ctrl-C or SIGTERM. A second signal ends the process at once.
pub fn stop_signal() -> anyhow::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if signalled.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping once the requests in flight are answered");
            signalled.cancel();
        }
    });
    Ok(stop)
}
