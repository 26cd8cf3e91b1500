//! Making an org for an external id, such that a retry makes no second one.

use uuid::Uuid;

use super::{
    Permit, can,
    keys::{self, NewKey, Origin},
    operators, orgs,
};
use crate::{
    audit::Entry,
    check,
    error::{Code, Error, Result},
    tenant::{ApiKey, OrgSettings, TenantCtx},
};

/// The org that an external id stands for.
pub struct SignedUp {
    pub org: Uuid,
    /// Whether this call made it.
    pub created: bool,
    /// `None` once the org is in use.
    pub key: Option<ApiKey>,
}

/// Makes the org unless it exists. A retry may have lost the first key, so until that key has been
/// presented it is replaced. The command line's keys are not: it can make others.
pub async fn sign_up(
    operator: &TenantCtx,
    external_id: &str,
    name: &str,
    settings: &OrgSettings,
) -> Result<SignedUp> {
    check::filled("name", name, check::MAX_NAME_BYTES)?;
    check::filled("externalId", external_id, check::MAX_NAME_BYTES)?;
    let org = reserve(operator, external_id).await?;
    let tenant = operator.visit(org, None)?;
    let minted = tenant.mint_key().await?;
    // Alone, so that a first use of the key comes wholly before or after this.
    let tx = tenant.write_alone();
    let created = match orgs::current(&tx).await {
        Err(error) if error.code == Code::NotFound => {
            orgs::insert(&tx, name, settings).await.map(|()| true)?
        }
        Err(error) => return Err(error),
        Ok(found) if found.name == name && found.region == settings.region => false,
        Ok(_) => {
            return Err(Code::Conflict
                .error("externalId: already used for an org with another name or region"));
        }
    };
    if !created {
        let is_unused =
            tx.sql("SELECT coalesce(bool_and(provisional), false) FROM api_keys WHERE org_id = $1");
        if is_unused.value().await? != Some(true) {
            return Ok(SignedUp {
                org,
                created,
                key: None,
            });
        }
        let revoke = tx.sql("UPDATE api_keys SET revoked_at = now() WHERE org_id = $1 AND revoked_at IS NULL RETURNING id");
        let revoked: Vec<Uuid> = revoke.values().await?;
        Entry::new("key.revoke")
            .subjects(revoked)
            .record(&tx)
            .await?;
    }
    let origin = Origin {
        provisional: operator.key_id().is_some(),
        ..Origin::default()
    };
    keys::insert(&tx, &minted, &NewKey::full("first key"), origin).await?;
    tx.commit().await?;
    Ok(SignedUp {
        org,
        created,
        key: Some(minted.key),
    })
}

/// The org id for an external id: the same one, however many ask at once.
async fn reserve(operator: &TenantCtx, external_id: &str) -> Result<Uuid> {
    if operator.key_id().is_none() {
        operators::ensure_org(operator).await?;
    }
    let tx = operator.write();
    tx.sql("INSERT INTO sign_ups VALUES ($1, $2, gen_random_uuid()) ON CONFLICT DO NOTHING")
        .bind(external_id)
        .execute()
        .await?;
    let org = tx
        .sql("SELECT target FROM sign_ups WHERE org_id = $1 AND external_id = $2")
        .bind(external_id)
        .value()
        .await?;
    // The operators' log is for ever, so it names no org: an erased one must leave no trace.
    Entry::new("org.provision").record(&tx).await?;
    tx.commit().await?;
    org.ok_or_else(|| Error::internal("a sign-up was not recorded"))
}

impl Permit<can::Provision> {
    /// As [`sign_up`]. An org that names no region gets this gateway's.
    pub async fn create_org(
        &self,
        external_id: &str,
        name: &str,
        mut settings: OrgSettings,
    ) -> Result<SignedUp> {
        settings.region = settings
            .region
            .or_else(|| self.tenant.gateway_region().map(String::from));
        if settings.pii_policy.second_tier {
            self.services.analyzer.require()?;
        }
        sign_up(&self.tenant, external_id, name, &settings).await
    }
}
