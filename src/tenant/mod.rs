//! The only way to tenant data.
//!
//! The pool and the Redis client are private to this module. What it hands out is a [`TenantCtx`],
//! whose transactions have already been through the hook and whose cache keys carry its org.

mod auth;
mod cache;
mod context;
mod db;
mod fingerprint;
mod held;
mod limits;
mod meter;
mod org_secret;
mod partition;
pub mod secret_check;
mod secrets;
mod settings;
mod urls;
mod working_sets;

use std::sync::Arc;

use uuid::Uuid;

pub use self::{
    auth::{
        api_key::{ApiKey, HashedKey, KeyHash},
        credentials::{Denied, ended},
        peer::Peer,
        reach::Reach,
        scope::{OPERATORS, Scope, Scopes},
    },
    cache::OrgCache,
    cache::discovery::is_cluster as is_redis_cluster,
    context::{ActorId, Binding, CredentialId, Identity, TenantCtx},
    db::{
        columns::Columns,
        inspect::Deployment,
        keyset::{Order, Position, Timed},
        literal::Literal,
        protection,
        sql::Sql,
        tx::{Tx, WriteTx},
    },
    fingerprint::Fingerprinter,
    limits::fairness::{Rates, Turn},
    org_secret::Purpose,
    partition::{Owner, Partition, Stamp},
    secrets::{SecretKeys, random_bytes},
    settings::{AccessSettings, OrgSettings, parse_region},
    urls::{RedisUrls, connect_options},
    working_sets::{DEFAULT_SEARCH_MEMORY_MB, OrgSets, Slot},
};
use self::{
    auth::{credentials::Verifier, last_use::Uses, token::Tokens},
    cache::redis::Redis,
    db::pool::Pool,
    limits::fairness::Fairness,
};
use crate::metrics::Metrics;

/// Where the stores are.
pub struct TenancySettings {
    pub database_url: String,
    pub pool_size: usize,
    /// Commands that only manage orgs and keys run without it.
    pub redis_url: Option<String>,
    pub secret_keys: SecretKeys,
    pub access: AccessSettings,
    /// The budget for working sets.
    pub search_memory_mb: u32,
}

/// Makes [`TenantCtx`]s. Held by the HTTP layer, the background jobs and the command line, and
/// never put where a resolver could reach it.
#[derive(Clone)]
pub struct Tenancy(Arc<Stores>);

struct Stores {
    pool: Arc<Pool>,
    nodes: db::nodes::Nodes,
    redis: Redis,
    working_sets: working_sets::WorkingSets,
    fairness: Fairness,
    held: held::Held,
    meter: meter::Meter,
    verifier: Verifier,
    /// The model that this process embeds with, if it embeds at all.
    model: std::sync::OnceLock<crate::embed::ModelInfo>,
    secret_keys: SecretKeys,
    fingerprinters: quick_cache::sync::Cache<Uuid, Fingerprinter>,
    access: AccessSettings,
    tokens: Tokens,
    uses: Uses,
    metrics: Arc<Metrics>,
}

impl Tenancy {
    /// Checks the URLs and makes a first attempt to reach Redis. Postgres is reached on first use.
    pub async fn open(settings: TenancySettings, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Stores {
            pool: Pool::new(connect_options(&settings.database_url)?, settings.pool_size),
            nodes: Default::default(),
            redis: Redis::open(settings.redis_url.as_deref(), metrics.clone()).await?,
            working_sets: working_sets::WorkingSets::new(
                settings.search_memory_mb,
                metrics.clone(),
            ),
            fairness: Default::default(),
            held: Default::default(),
            meter: Default::default(),
            verifier: Verifier::default(),
            model: Default::default(),
            secret_keys: settings.secret_keys,
            fingerprinters: quick_cache::sync::Cache::new(10_000),
            access: settings.access,
            tokens: Default::default(),
            uses: Default::default(),
            metrics,
        })))
    }

    /// From now on, the hook refuses every transaction once the database records another model.
    pub fn require_model(&self, model: &crate::embed::ModelInfo) {
        self.0.model.get_or_init(|| model.clone());
    }

    /// Enters an org with no credential, for background jobs and the operator's commands.
    pub fn system(&self, org: Uuid) -> TenantCtx {
        TenantCtx::system(self.0.clone(), org, Binding::default())
    }

    /// Closes the idle Postgres connections politely.
    pub async fn close(&self) {
        self.0.pool.close().await;
    }
}
