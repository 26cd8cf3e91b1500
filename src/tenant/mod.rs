//! The only way to tenant data.
//!
//! The pool and the Redis client are private to this module. What it hands out is a [`TenantCtx`],
//! whose transactions have already been through the hook and whose cache keys carry its org.

mod api_key;
mod cache;
mod columns;
mod context;
mod credentials;
mod failure;
mod fairness;
mod fingerprint;
mod hashing;
mod hook;
mod inspect;
mod last_use;
mod networks;
mod org_secret;
mod peer;
mod pool;
pub mod protection;
mod reach;
mod redis;
mod scope;
mod secrets;
mod settings;
mod share;
mod sql;
mod to_the_end;
mod token;
mod tx;

use std::sync::Arc;

use uuid::Uuid;

pub use self::{
    api_key::{ApiKey, HashedKey, KeyHash},
    cache::OrgCache,
    columns::Columns,
    context::{ActorId, Binding, TenantCtx},
    credentials::Denied,
    fairness::{Rates, Turn},
    fingerprint::Fingerprinter,
    inspect::Deployment,
    networks::Networks,
    org_secret::Purpose,
    peer::Peer,
    pool::connect_options,
    reach::Reach,
    redis::redis_client,
    scope::{OPERATORS, Scope, Scopes},
    secrets::{SecretKeys, random_bytes},
    settings::{AccessSettings, OrgSettings, parse_region},
    sql::Sql,
    tx::{Tx, WriteTx},
};
use self::{credentials::Verifier, pool::Pool, redis::Redis};
use crate::metrics::Metrics;

/// Where the stores are.
pub struct TenancySettings {
    pub database_url: String,
    pub pool_size: usize,
    /// Commands that only manage orgs and keys run without it.
    pub redis_url: Option<String>,
    pub secret_keys: SecretKeys,
    pub access: AccessSettings,
}

/// Makes [`TenantCtx`]s. Held by the HTTP layer, the background jobs and the command line, and
/// never put where a resolver could reach it.
#[derive(Clone)]
pub struct Tenancy(Arc<Stores>);

struct Stores {
    pool: Arc<Pool>,
    redis: Redis,
    fairness: fairness::Fairness,
    verifier: Verifier,
    /// The model that this process embeds with, if it embeds at all.
    model: std::sync::OnceLock<crate::embed::ModelInfo>,
    secret_keys: SecretKeys,
    fingerprinters: quick_cache::sync::Cache<Uuid, Fingerprinter>,
    access: AccessSettings,
    tokens: token::Tokens,
    uses: last_use::Uses,
    metrics: Arc<Metrics>,
}

impl Tenancy {
    /// Checks the URLs and makes a first attempt to reach Redis. Postgres is reached on first use.
    pub async fn open(settings: TenancySettings, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Stores {
            pool: Pool::new(connect_options(&settings.database_url)?, settings.pool_size),
            redis: Redis::open(settings.redis_url.as_deref(), metrics.clone()).await?,
            fairness: Default::default(),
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
