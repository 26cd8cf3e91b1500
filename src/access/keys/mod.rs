//! Making API keys.

mod manage;

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use serde_json::json;
use uuid::Uuid;

pub use self::manage::{DEFAULT_GRACE_SECONDS, list, revoke, rotate};
use super::{Permit, can, orgs};
use crate::{
    audit::Entry,
    check,
    error::{Code, Error, Result},
    memory::agents,
    tenant::{ActorId, ApiKey, HashedKey, Reach, Scopes, TenantCtx, WriteTx},
};

/// A key to make.
pub struct NewKey {
    pub name: String,
    pub reach: Reach,
}

impl NewKey {
    /// One with every scope that an org may hold, and no limit.
    pub fn full(name: &str) -> Self {
        Self {
            name: name.into(),
            reach: Reach::of(Scopes::of_an_org()),
        }
    }
}

/// What sets an operator's key, or one made at sign-up, apart from the rest.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin<'a> {
    /// Its holder, if that is not its maker.
    pub person: Option<&'a str>,
    pub provisional: bool,
}

/// A key's record, which holds nothing of its secret.
#[derive(FromQueryResult)]
pub struct Key {
    pub id: Uuid,
    pub name: String,
    pub scopes: Vec<String>,
    pub agent_id: Option<Uuid>,
    pub actor_id: Option<String>,
    pub allowed_cidrs: Vec<String>,
    pub certificate: Option<Vec<u8>>,
    pub person: Option<String>,
    pub break_glass: bool,
    pub created_by: Option<Uuid>,
    pub replaced_by: Option<Uuid>,
    pub created_at: DateTime<Utc>,
    pub last_used_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    pub revoked_at: Option<DateTime<Utc>>,
}

const COLUMNS: &str =
    "id, name, scopes, agent_id, actor_id, allowed_cidrs::text[], certificate, person, break_glass,
    created_by, replaced_by, created_at, last_used_at, expires_at, revoked_at";

/// A key that has just been made. Its secret cannot be had again.
pub struct Issued {
    pub key: Key,
    pub secret: ApiKey,
}

/// Stores a new key for the tenant's org, no wider than the tenant's own credential.
pub async fn create(tenant: &TenantCtx, asked: &NewKey) -> Result<Issued> {
    create_for(tenant, asked, None).await
}

pub(super) async fn create_for(
    tenant: &TenantCtx,
    asked: &NewKey,
    person: Option<&str>,
) -> Result<Issued> {
    check::filled("name", &asked.name, check::MAX_NAME_BYTES)?;
    if asked.reach.expires_at.is_some_and(|end| end <= Utc::now()) {
        return Err(Code::BadInput.error("expiresAt: must be in the future"));
    }
    let minted = mint(tenant).await?;
    let tx = tenant.write();
    orgs::current(&tx).await?;
    let new = NewKey {
        name: tx
            .settings()
            .await?
            .pii_policy
            .admit_note("name", &asked.name)?,
        reach: tx.reach().await?.narrow(asked.reach.clone())?,
    };
    if let Some(agent) = new.reach.binding.agent {
        agents::authorize(&tx, &[agent])
            .await
            .map_err(|error| Error {
                item: None,
                ..error
            })?;
    }
    let key = insert(
        &tx,
        &minted,
        &new,
        Origin {
            person,
            ..Origin::default()
        },
    )
    .await?;
    tx.commit().await?;
    Ok(Issued {
        key,
        secret: minted.key,
    })
}

/// Hashing is dear, so it is done only for a caller that the hook lets in.
async fn mint(tenant: &TenantCtx) -> Result<HashedKey> {
    tenant.read().settings().await?;
    tenant.mint_key().await
}

pub(super) async fn insert(
    tx: &WriteTx,
    minted: &HashedKey,
    new: &NewKey,
    origin: Origin<'_>,
) -> Result<Key> {
    let (maker, reach) = (tx.tenant(), &new.reach);
    let actor = reach.binding.actor.as_ref().map(ActorId::as_str);
    let key: Key = tx
        .sql(format!(
            "INSERT INTO api_keys (org_id, id, name, secret_hash, secret_hint, scopes, agent_id, actor_id, allowed_cidrs,
                                   certificate, expires_at, person, break_glass, provisional, created_by)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9::text[]::cidr[], $10, $11, $12, $13, $14, $15)
             ON CONFLICT DO NOTHING RETURNING {COLUMNS}"
        ))
        .bind(minted.key.id)
        .bind(&new.name)
        .bind(&minted.hash)
        .bind(minted.key.hint())
        .bind(reach.scopes.names())
        .bind(reach.binding.agent)
        .bind(actor)
        .bind(reach.networks.names())
        .bind(reach.certificate.clone())
        .bind(reach.expires_at)
        .bind(origin.person.or(maker.person()))
        .bind(maker.grant_id().is_some())
        .bind(origin.provisional)
        .bind(maker.key_id())
        .one()
        .await?
        .ok_or_else(|| Code::Conflict.error("id: this grant has already been redeemed"))?;
    Entry::new(if key.break_glass {
        "breakglass.redeem"
    } else {
        "key.create"
    })
    .subjects([key.id])
    .agent(key.agent_id)
    .actor(actor)
    .detail(json!({"scopes": key.scopes, "expiresAt": key.expires_at}))
    .record(tx)
    .await?;
    Ok(key)
}

impl Permit<can::ManageKeys> {
    /// See [`create`].
    pub async fn create_key(&self, asked: &NewKey) -> Result<Issued> {
        create(&self.tenant, asked).await
    }
}
