//! Turns the text of a credential into a [`TenantCtx`].

use std::sync::Arc;

use aws_lc_rs::hmac;
use chrono::Utc;
use quick_cache::sync::Cache;
use sea_orm::{ColumnTrait, QueryFilter};
use uuid::Uuid;

use super::hashing::{self, HashQueue};
use crate::entity::api_key;
use crate::error::{Code, Error, Result};
use crate::networks::Networks;
use crate::tenant::context::Credential;
use crate::tenant::{
    ActorId, ApiKey, Binding, HashedKey, Peer, Scopes, Tenancy, TenantCtx, random_bytes,
};

/// Why a credential was turned away.
#[derive(Debug)]
pub struct Denied {
    pub error: Error,
    /// The org and the id of the key, if there is such a key.
    pub key: Option<(Uuid, Uuid)>,
}

impl From<Error> for Denied {
    fn from(error: Error) -> Self {
        Self { error, key: None }
    }
}

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        denied.error
    }
}

/// Checks secrets slowly once, and quickly from then on.
pub(in crate::tenant) struct Verifier {
    /// Lives and dies with the process, so a remembered digest is of no use elsewhere.
    digest_key: hmac::Key,
    known: Cache<(Uuid, Uuid), Arc<Known>>,
    checking: HashQueue,
    /// Apart from `checking`, so that an org making keys in bulk delays nobody's first request.
    minting: HashQueue,
}

/// What never changes about a key. Whether it is still live is the hook's question.
struct Known {
    digest: hmac::Tag,
    scopes: Scopes,
    binding: Binding,
    credential: Arc<Credential>,
}

impl Default for Verifier {
    fn default() -> Self {
        Self {
            digest_key: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()),
            known: Cache::new(100_000),
            checking: HashQueue::default(),
            minting: HashQueue::default(),
        }
    }
}

impl Verifier {
    pub(in crate::tenant) fn forget(&self, org: Uuid, key: Uuid) {
        self.known.remove(&(org, key));
    }
}

fn invalid() -> Error {
    Code::Unauthenticated.error("the API key is not valid")
}

pub fn ended() -> Error {
    Code::Unauthenticated.error("this credential has been revoked or has expired")
}

/// The queue that was full is the one that all unverified callers share, and no org's own.
pub(in crate::tenant) fn as_stranger(error: Error) -> Error {
    if error.code == Code::RateLimited {
        hashing::busy()
    } else {
        error
    }
}

impl Tenancy {
    /// Verifies an API key or a token, and holds it to its own limits. Each transaction then
    /// confirms that it is still live, and holds it to its org's.
    pub async fn authenticate(&self, bearer: &str, peer: &Peer) -> Result<TenantCtx, Denied> {
        if bearer.contains('.') {
            return self.verify_token(bearer, peer).await;
        }
        let key = ApiKey::parse(bearer).ok_or_else(invalid)?;
        let (verifier, ids) = (&self.0.verifier, (key.org, key.id));
        let denied = |error| Denied {
            error,
            key: Some(ids),
        };
        let known = match verifier.known.get(&ids) {
            Some(known) => known,
            None => {
                let row = self.look_up(&key).await?.ok_or_else(invalid)?;
                Box::pin(self.verify(&key, row)).await.map_err(denied)?
            }
        };
        hmac::verify(&verifier.digest_key, key.secret(), known.digest.as_ref())
            .map_err(|_| denied(invalid()))?;
        known.credential.admit(peer).map_err(denied)?;
        Ok(TenantCtx {
            is_narrowed: false,
            stands_for_others: false,
            key: Some(key.id),
            scopes: known.scopes,
            binding: known.binding.clone(),
            credential: known.credential.clone(),
            peer: peer.clone(),
            queue: key.org,
            stores: self.0.clone(),
            org: key.org,
            confirmed: Arc::default(),
        })
    }

    /// The bootstrap: reads one key's row inside the org that the key names.
    async fn look_up(&self, key: &ApiKey) -> Result<Option<api_key::Model>> {
        let tx = self.stranger(key.org).read();
        let select = tx
            .find(api_key::Entity)
            .filter(api_key::Column::Id.eq(key.id));
        Box::pin(select.one(&tx))
            .await
            .map_err(|error| as_stranger(error.into()))
    }

    async fn verify(&self, key: &ApiKey, row: api_key::Model) -> Result<Arc<Known>> {
        if row.secret_hint != key.hint() {
            return Err(invalid());
        }
        // Only to spare the hash. The hook has the last word, by the database's clock.
        if row.revoked_at.is_some() || row.expires_at.is_some_and(|end| end <= Utc::now()) {
            return Err(ended());
        }
        let ceiling = if row.break_glass {
            Scopes::lendable()
        } else {
            Scopes::possible_in(key.org)
        };
        let verifier = &self.0.verifier;
        let slowly = async {
            let (candidate, hash) = (key.clone(), row.secret_hash);
            if !verifier
                .checking
                .run(move || candidate.matches(&hash))
                .await?
            {
                return Err(invalid());
            }
            if row.provisional {
                self.claim(key).await?;
            }
            Ok(Arc::new(Known {
                digest: hmac::sign(&verifier.digest_key, key.secret()),
                scopes: Scopes::stored(&row.scopes).within(ceiling),
                binding: Binding {
                    agent: row.agent_id,
                    actor: row.actor_id.map(ActorId::stored),
                },
                credential: Arc::new(Credential {
                    networks: Networks::try_from(row.allowed_cidrs)?,
                    certificate: row.certificate,
                    person: row.person,
                    grant: row.break_glass.then_some(key.id),
                    ..Credential::default()
                }),
            }))
        };
        // Requests for one key take turns here, so it costs one hash however many come.
        verifier
            .known
            .get_or_insert_async(&(key.org, key.id), slowly)
            .await
    }

    /// Puts a new org in use before its first key does anything, so sign-up gives out no other.
    async fn claim(&self, key: &ApiKey) -> Result<()> {
        let tx = self.system(key.org).write();
        tx.update(api_key::Entity)
            .col_expr(api_key::Column::Provisional, false.into())
            .filter(api_key::Column::Id.eq(key.id))
            .filter(api_key::Column::RevokedAt.is_null())
            .exec(&tx)
            .await?;
        tx.commit().await
    }

    /// Enters an org for a caller who is not verified yet. All such callers wait in one queue, so
    /// together they get no more of the pool than one org does, whichever orgs they name.
    pub(in crate::tenant) fn stranger(&self, org: Uuid) -> TenantCtx {
        TenantCtx {
            queue: Uuid::from_u128(1),
            ..self.system(org)
        }
    }
}

impl TenantCtx {
    /// Makes and hashes a key for this org. It opens nothing until its row is stored.
    pub async fn mint_key(&self) -> Result<HashedKey> {
        let mut key = ApiKey::generate(self.org);
        // A grant's key has the grant's id, so a second one cannot be stored.
        key.id = self.grant_id().unwrap_or(key.id);
        let kind = self.stores.access.key_hash;
        self.stores
            .verifier
            .minting
            .run(move || key.hash(kind))
            .await?
    }
}
