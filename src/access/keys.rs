//! Making API keys.

use super::orgs;
use crate::{
    audit::Entry,
    check,
    error::Result,
    memory::agents,
    tenant::{ActorId, ApiKey, Binding, HashedKey, Scopes, TenantCtx, WriteTx},
};

/// What a new key may do.
pub struct NewKey {
    pub name: String,
    pub scopes: Scopes,
    pub binding: Binding,
}

/// Stores a new key for the tenant's org. Its text cannot be had again.
pub async fn create(tenant: &TenantCtx, key: &NewKey) -> Result<ApiKey> {
    check::filled("name", &key.name, check::MAX_NAME_BYTES)?;
    let minted = tenant.mint_key().await?;
    let tx = tenant.write();
    orgs::current(&tx).await?;
    if let Some(agent) = key.binding.agent {
        agents::authorize(&tx, &[agent]).await?;
    }
    insert(&tx, &minted, key).await?;
    tx.commit().await?;
    Ok(minted.key)
}

pub(super) async fn insert(tx: &WriteTx, minted: &HashedKey, key: &NewKey) -> Result<()> {
    tx.sql(
        "INSERT INTO api_keys (org_id, id, name, secret_hash, scopes, agent_id, actor_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
    )
    .bind(minted.key.id)
    .bind(&key.name)
    .bind(&minted.hash)
    .bind(key.scopes.names())
    .bind(key.binding.agent)
    .bind(key.binding.actor.as_ref().map(ActorId::as_str))
    .execute()
    .await?;
    Entry::new("key.create")
        .subjects([minted.key.id])
        .agent(key.binding.agent)
        .actor(key.binding.actor.as_ref().map(ActorId::as_str))
        .detail(serde_json::json!({"scopes": key.scopes.names()}))
        .record(tx)
        .await
}
