//! Making an org, and reading its own record.

use sea_orm::FromQueryResult;
use uuid::Uuid;

use super::{
    Permit, can,
    keys::{self, NewKey, Origin},
};
use crate::{
    audit::Entry,
    check,
    error::{Code, Error, Result},
    memory::View,
    tenant::{ApiKey, OrgSettings, TenantCtx, Tx, WriteTx},
};

/// An org as its members see it.
#[derive(FromQueryResult)]
pub struct Org {
    pub id: Uuid,
    pub name: String,
    pub region: Option<String>,
}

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
    tx.sql("INSERT INTO orgs (org_id, name, settings) VALUES ($1, $2, $3)")
        .bind(name)
        .bind(serde_json::to_value(settings).map_err(Error::internal)?)
        .execute()
        .await?;
    Entry::new("org.create").record(tx).await
}

/// The transaction's own org.
pub async fn current(tx: &Tx) -> Result<Org> {
    let org = tx
        .sql("SELECT org_id AS id, name, settings->>'region' AS region FROM orgs WHERE org_id = $1")
        .one()
        .await?;
    org.ok_or_else(|| Code::NotFound.error("no such org"))
}

impl Permit<can::Introduce, View> {
    /// The caller's own org.
    pub async fn org(&self) -> Result<Org> {
        current(self.snapshot()).await
    }
}
