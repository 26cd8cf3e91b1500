//! The addresses that an org may be reached from. The hook enforces the list.

use serde_json::json;

use super::save_settings;
use crate::audit::Entry;
use crate::error::{Code, Result};
use crate::networks::Networks;
use crate::org::{AllowlistReader, OrgManager};
use crate::tenant::TenantCtx;

/// Replaces the org's list. An empty one allows every address.
pub async fn set(tenant: &TenantCtx, networks: &Networks) -> Result<()> {
    let entry = Entry::new("org.allowlist").detail(json!({"cidrs": networks}));
    save_settings(
        tenant.write_alone(),
        json!({"allowed_cidrs": networks}),
        entry,
    )
    .await
}

impl OrgManager {
    /// As [`set`], but a list that shuts out the caller must be meant.
    pub async fn set_allowlist(&self, networks: &Networks, allow_lockout: bool) -> Result<()> {
        let ip = self.caller.tenant.ip();
        if !allow_lockout && !networks.allows(ip) {
            let address = ip.map_or("unknown".into(), |ip| ip.to_string());
            return Err(Code::BadInput.error(format!(
                "cidrs: this list would lock you out, because your address is {address}; add it, or pass allowLockout: true"
            )));
        }
        set(&self.caller.tenant, networks).await
    }
}

impl AllowlistReader {
    /// The org's list.
    pub async fn allowlist(&self) -> Result<Networks> {
        Ok(self.snapshot.tx().settings().await?.allowed_cidrs.clone())
    }
}
