//! Making API keys.

mod manage;

use chrono::Utc;
use sea_orm::sea_query::OnConflict;
use sea_orm::{DbErr, Set};
use serde_json::json;

use crate::access::KeyManager;
use crate::audit::Entry;
use crate::check;
use crate::entity::api_key;
use crate::error::{Code, Result};
use crate::request::{current_org, require_agent};
use crate::tenant::{ActorId, ApiKey, HashedKey, Reach, Scopes, TenantCtx, WriteTx};

pub(super) use self::manage::end;
pub use self::manage::{DEFAULT_GRACE_SECONDS, list, revoke, rotate};
pub use crate::entity::api_key::Model as Key;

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
    current_org(&tx).await?;
    let new = NewKey {
        name: tx
            .settings()
            .await?
            .pii_policy
            .admit_note("name", &asked.name)?,
        reach: tx.reach().await?.narrow(asked.reach.clone())?,
    };
    require_agent(&tx, new.reach.binding.agent).await?;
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
    let row = api_key::ActiveModel {
        id: Set(minted.key.id),
        name: Set(new.name.clone()),
        secret_hash: Set(minted.hash.clone()),
        secret_hint: Set(minted.key.hint()),
        scopes: Set(reach.scopes.names()),
        agent_id: Set(reach.binding.agent),
        actor_id: Set(actor.map(Into::into)),
        allowed_cidrs: Set(reach.networks.names()),
        certificate: Set(reach.certificate.clone()),
        expires_at: Set(reach.expires_at),
        person: Set(origin.person.or(maker.person()).map(Into::into)),
        break_glass: Set(maker.grant_id().is_some()),
        provisional: Set(origin.provisional),
        created_by: Set(maker.key_id()),
        ..Default::default()
    };
    let insert = tx
        .insert(row)
        .on_conflict(OnConflict::new().do_nothing().to_owned());
    let key = match insert.exec_with_returning(tx).await {
        Err(DbErr::RecordNotFound(_) | DbErr::RecordNotInserted) => {
            return Err(Code::Conflict.error("id: this grant has already been redeemed"));
        }
        inserted => inserted?,
    };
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

impl KeyManager {
    /// See [`create`].
    pub async fn create_key(&self, asked: &NewKey) -> Result<Issued> {
        create(&self.caller.tenant, asked).await
    }
}
