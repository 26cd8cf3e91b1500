//! Making an org for an external id, such that a retry makes no second one.

use sea_orm::{ColumnTrait, Condition, QueryFilter, Set};
use uuid::Uuid;

use super::keys::{self, NewKey, Origin};
use super::{operators, orgs};
use crate::access::Provisioner;
use crate::audit::Entry;
use crate::check;
use crate::entity::{api_key, sign_up};
use crate::error::{Code, Error, Result};
use crate::request::current_org;
use crate::tenant::{ApiKey, OrgSettings, TenantCtx};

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
    let created = match current_org(&tx).await {
        Err(error) if error.code == Code::NotFound => {
            orgs::insert(&tx, name, settings).await.map(|()| true)?
        }
        Err(error) => return Err(error),
        Ok(found)
            if (found.name == name || found.settings["first_name"] == name)
                && found.settings["region"].as_str() == settings.region.as_deref() =>
        {
            false
        }
        Ok(_) => {
            return Err(Code::Conflict
                .error("externalId: already used for an org with another name or region"));
        }
    };
    if !created {
        let made = tx.find(api_key::Entity).all(&tx).await?;
        if made.is_empty() || made.iter().any(|key| !key.provisional) {
            return Ok(SignedUp {
                org,
                created,
                key: None,
            });
        }
        let revoked = keys::end(&tx, Condition::all()).await?;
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
    let row = sign_up::ActiveModel {
        external_id: Set(external_id.into()),
        target: Set(Uuid::new_v4()),
        ..Default::default()
    };
    tx.insert_if_missing(row).await?;
    let reserved = tx
        .find(sign_up::Entity)
        .filter(sign_up::Column::ExternalId.eq(external_id));
    let org = reserved.one(&tx).await?.map(|row| row.target);
    // The operators' log is for ever, so it names no org: an erased one must leave no trace.
    Entry::new("org.provision").record(&tx).await?;
    tx.commit().await?;
    org.ok_or_else(|| Error::internal("a sign-up was not recorded"))
}

impl Provisioner {
    /// As [`sign_up`]. An org that names no region gets this gateway's.
    pub async fn create_org(
        &self,
        external_id: &str,
        name: &str,
        mut settings: OrgSettings,
    ) -> Result<SignedUp> {
        settings.region = settings
            .region
            .or_else(|| self.caller.tenant.gateway_region().map(String::from));
        if settings.pii_policy.second_tier {
            self.caller.services.analyzer.require()?;
        }
        sign_up(&self.caller.tenant, external_id, name, &settings).await
    }
}
