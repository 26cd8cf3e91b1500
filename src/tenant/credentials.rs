//! Turns the text of a credential into a [`TenantCtx`].

use std::sync::Arc;

use aws_lc_rs::hmac;
use quick_cache::sync::Cache;
use sea_orm::FromQueryResult;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{ActorId, ApiKey, Binding, HashedKey, Scopes, Tenancy, TenantCtx, random_bytes};
use crate::error::{Code, Error, Result};

/// Each running hash holds 19 MiB.
const HASHES_AT_ONCE: usize = 2;
const HASHES_WAITING: usize = 256;

/// Checks secrets slowly once, and quickly from then on.
pub(super) struct Verifier {
    /// Lives and dies with the process, so a remembered digest is of no use elsewhere.
    digest_key: hmac::Key,
    known: Cache<(Uuid, Uuid), Arc<Known>>,
    running: Arc<Semaphore>,
    waiting: Semaphore,
}

/// What never changes about a key. Whether it is still live is the hook's question.
struct Known {
    digest: hmac::Tag,
    scopes: Scopes,
    binding: Binding,
}

#[derive(FromQueryResult)]
struct KeyRow {
    secret_hash: String,
    scopes: Vec<String>,
    agent_id: Option<Uuid>,
    actor_id: Option<String>,
}

impl Default for Verifier {
    fn default() -> Self {
        Self {
            digest_key: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()),
            known: Cache::new(100_000),
            running: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
            waiting: Semaphore::new(HASHES_WAITING),
        }
    }
}

impl Verifier {
    pub(super) fn forget(&self, org: Uuid, key: Uuid) {
        self.known.remove(&(org, key));
    }

    /// Runs slow hashing off the async threads, in a bounded queue.
    async fn slowly<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _place = self.waiting.try_acquire().map_err(|_| {
            Code::RateLimited.error("too many keys are being checked; retry shortly")
        })?;
        let turn = self
            .running
            .clone()
            .acquire_owned()
            .await
            .map_err(Error::internal)?;
        let hashing = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        Ok(hashing.await?)
    }
}

fn invalid() -> Error {
    Code::Unauthenticated.error("the API key is not valid")
}

impl Tenancy {
    /// Verifies a bearer credential. The first transaction confirms that it is still live.
    pub async fn authenticate(&self, bearer: &str) -> Result<TenantCtx> {
        let key = ApiKey::parse(bearer).ok_or_else(invalid)?;
        let verifier = &self.0.verifier;
        // Requests for one key take turns here, so it costs one hash at a time however many come.
        let known = verifier
            .known
            .get_or_insert_async(&(key.org, key.id), Box::pin(self.verify(&key)))
            .await?;
        hmac::verify(&verifier.digest_key, key.secret(), known.digest.as_ref())
            .map_err(|_| invalid())?;
        Ok(TenantCtx {
            stores: self.0.clone(),
            org: key.org,
            key: Some(key.id),
            scopes: known.scopes,
            binding: known.binding.clone(),
            confirmed: Arc::default(),
        })
    }

    /// The bootstrap: reads one key's row inside the org that the key names, then lets go of the
    /// connection before hashing.
    async fn verify(&self, key: &ApiKey) -> Result<Arc<Known>> {
        let row: Option<KeyRow> = self
            .system(key.org)
            .read()
            .sql(
                "SELECT secret_hash, scopes, agent_id, actor_id FROM api_keys
                 WHERE org_id = $1 AND id = $2 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > now())",
            )
            .bind(key.id)
            .one()
            .await?;
        let KeyRow {
            secret_hash,
            scopes,
            agent_id,
            actor_id,
        } = row.ok_or_else(invalid)?;
        let (verifier, candidate) = (&self.0.verifier, key.clone());
        if !verifier
            .slowly(move || candidate.matches(&secret_hash))
            .await?
        {
            return Err(invalid());
        }
        Ok(Arc::new(Known {
            digest: hmac::sign(&verifier.digest_key, key.secret()),
            scopes: Scopes::stored(&scopes),
            binding: Binding {
                agent: agent_id,
                actor: actor_id.map(ActorId::stored),
            },
        }))
    }
}

impl TenantCtx {
    /// Makes and hashes a key for this org. It opens nothing until its row is stored.
    pub async fn mint_key(&self) -> Result<HashedKey> {
        let key = ApiKey::generate(self.org);
        self.stores.verifier.slowly(move || key.hash()).await?
    }
}
