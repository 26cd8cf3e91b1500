//! Moves the orgs' secrets to a new `MEMWARD_SECRET_KEYS`. The gateway's login may not change one.

use anyhow::Context;
use sqlx::Connection;
use uuid::Uuid;

use crate::tenant::SecretKeys;
use crate::tenant::secret_check;

/// Wraps every secret under the first key. Returns how many it changed, and how many were so already.
pub async fn rewrap(admin_url: &str, keys: &SecretKeys) -> anyhow::Result<(usize, usize)> {
    let mut admin = super::connect(admin_url).await?;
    let rows: Vec<(Uuid, String, Vec<u8>)> =
        sqlx::query_as("SELECT org_id, purpose, wrapped FROM org_secrets")
            .fetch_all(&mut admin)
            .await
            .context("cannot read the secrets; the admin login must own the tables")?;
    // Every secret is opened before any is changed, so a wrong list changes nothing.
    let (mut orgs, mut purposes, mut fresh) = (Vec::new(), Vec::new(), Vec::new());
    for (org, purpose, wrapped) in &rows {
        let rewrapped = keys.rewrap(*org, purpose, wrapped).ok().with_context(|| {
            format!("no key in MEMWARD_SECRET_KEYS opens the {purpose} secret of org {org}; list the older keys after the new one")
        })?;
        if let Some(rewrapped) = rewrapped {
            orgs.push(*org);
            purposes.push(purpose.clone());
            fresh.push(rewrapped);
        }
    }
    let mut tx = admin.begin().await?;
    // Citus has a connection for each role, and the check below reads as the owner what this changes.
    sqlx::query("SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE oid = 'org_secrets'::regclass").execute(&mut *tx).await?;
    sqlx::query(
        "UPDATE org_secrets s SET wrapped = n.wrapped FROM unnest($1::uuid[], $2::text[], $3::bytea[]) n (org_id, purpose, wrapped)
         WHERE s.org_id = n.org_id AND s.purpose = n.purpose",
    )
    .bind(&orgs)
    .bind(&purposes)
    .bind(&fresh)
    .execute(&mut *tx).await?;
    sqlx::query("DELETE FROM secret_checks")
        .execute(&mut *tx)
        .await?;
    secret_check::claim(&mut tx, keys).await?;
    tx.commit().await?;
    admin.close().await?;
    Ok((orgs.len(), rows.len() - orgs.len()))
}
