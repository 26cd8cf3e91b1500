//! The addresses that an org may be reached from. The hook enforces the list.

use serde_json::json;

use super::{Permit, can, orgs};
use crate::{
    audit::Entry,
    error::{Code, Result},
    memory::View,
    tenant::{Networks, TenantCtx},
};

/// Replaces the org's list. An empty one allows every address.
pub async fn set(tenant: &TenantCtx, networks: &Networks) -> Result<()> {
    if !tenant.is_unbound() {
        return Err(Code::Forbidden
            .error("the org's allowlist needs a credential that is bound to no agent or actor"));
    }
    let tx = tenant.write_alone();
    orgs::current(&tx).await?;
    tx.sql(
        "UPDATE orgs SET settings = jsonb_set(settings, '{allowed_cidrs}', $2) WHERE org_id = $1",
    )
    .bind(json!(networks))
    .execute()
    .await?;
    Entry::new("org.allowlist")
        .detail(json!({"cidrs": networks}))
        .record(&tx)
        .await?;
    tx.commit().await
}

impl Permit<can::ManageOrg> {
    /// As [`set`], but a list that shuts out the caller must be meant.
    pub async fn set_allowlist(&self, networks: &Networks, allow_lockout: bool) -> Result<()> {
        let ip = self.tenant.ip();
        if !allow_lockout && !networks.allows(ip) {
            let address = ip.map_or("unknown".into(), |ip| ip.to_string());
            return Err(Code::BadInput.error(format!(
                "cidrs: this list would lock you out, because your address is {address}; add it, or pass allowLockout: true"
            )));
        }
        set(&self.tenant, networks).await
    }
}

impl Permit<can::ManageOrg, View> {
    /// The org's list.
    pub async fn allowlist(&self) -> Result<Networks> {
        Ok(self.snapshot().settings().await?.allowed_cidrs.clone())
    }
}
