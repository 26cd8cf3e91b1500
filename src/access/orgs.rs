//! Making an org.

use sea_orm::Set;
use serde_json::json;

use super::keys::{self, NewKey, Origin};
use crate::audit::Entry;
use crate::check;
use crate::entity::org;
use crate::error::Result;
use crate::tenant::{ApiKey, OrgSettings, TenantCtx, WriteTx};

/// Makes the org that `tenant` names, with a first key that holds every scope an org may hold.
pub async fn create(tenant: &TenantCtx, name: &str, settings: &OrgSettings) -> Result<ApiKey> {
    check::filled("name", name, check::MAX_NAME_BYTES)?;
    let minted = tenant.mint_key().await?;
    let tx = tenant.write();
    insert(&tx, name, settings).await?;
    keys::insert(&tx, &minted, &NewKey::full("first key"), Origin::default()).await?;
    tx.commit().await?;
    Ok(minted.key)
}

pub(super) async fn insert(tx: &WriteTx, name: &str, settings: &OrgSettings) -> Result<()> {
    let row = org::ActiveModel {
        name: Set(name.into()),
        settings: Set(json!(settings)),
        ..Default::default()
    };
    tx.insert(row).exec_without_returning(tx).await?;
    Entry::new("org.create").record(tx).await
}
