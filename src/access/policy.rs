//! An org's PII policy and its language.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Permit, can};
use crate::{
    error::{Code, Result},
    memory::{
        View,
        reprocess::{self, Rescan},
    },
    pii::{Amendment, SECOND_TIER},
    tenant::{OrgSettings, TenantCtx, Tx, WriteTx},
    text::Language,
};

/// The settings, and whether stored memories have caught up with them.
pub struct Standing {
    pub settings: Arc<OrgSettings>,
    pub is_reprocessing: bool,
}

impl Standing {
    async fn of(tx: &Tx, settings: Arc<OrgSettings>) -> Result<Self> {
        Ok(Self {
            settings,
            is_reprocessing: reprocess::is_under_way(tx).await?,
        })
    }
}

fn require_unbound(tenant: &TenantCtx) -> Result<()> {
    if tenant.is_unbound() {
        Ok(())
    } else {
        Err(Code::Forbidden.error("a caller bound to an agent or an actor cannot manage the org"))
    }
}

impl Permit<can::ManageOrg, View> {
    pub async fn policy(&self) -> Result<Standing> {
        let tx = self.snapshot();
        require_unbound(tx.tenant())?;
        Standing::of(tx, tx.settings().await?).await
    }
}

/// Each change waits out the writes in flight, so the rescan that it starts meets every row that
/// was written under the old settings.
impl Permit<can::ManageOrg> {
    pub async fn set_pii_policy(&self, amendment: &Amendment) -> Result<Standing> {
        require_unbound(&self.tenant)?;
        let tx = self.tenant.write_alone();
        let mut settings = OrgSettings::clone(&*tx.settings().await?);
        let (policy, changed) = settings.pii_policy.amended(amendment);
        if policy.second_tier && !settings.pii_policy.second_tier {
            self.services.analyzer.require()?;
        }
        if !changed.is_empty() {
            let second_tier = !changed.intersection(SECOND_TIER).is_empty();
            reprocess::start_rescan(
                &tx,
                Rescan {
                    second_tier,
                    reindex: false,
                },
            )
            .await?;
        }
        let change = json!({"pii_policy": policy});
        settings.pii_policy = policy;
        save(tx, settings, "org.set_pii_policy", change).await
    }

    pub async fn set_language(&self, name: &str) -> Result<Standing> {
        require_unbound(&self.tenant)?;
        let language = Language::from_name(name).ok_or_else(|| {
            let known = Language::ALL.map(Language::name).join(", ");
            Code::BadInput.error(format!("language: not one of {known}"))
        })?;
        let tx = self.tenant.write_alone();
        let mut settings = OrgSettings::clone(&*tx.settings().await?);
        if std::mem::replace(&mut settings.language, language) != language {
            reprocess::start_rescan(
                &tx,
                Rescan {
                    second_tier: false,
                    reindex: true,
                },
            )
            .await?;
        }
        save(
            tx,
            settings,
            "org.set_language",
            json!({"language": language.name()}),
        )
        .await
    }
}

/// Replaces only the keys of `change`, so settings that this build does not know survive.
async fn save(
    tx: WriteTx,
    settings: OrgSettings,
    action: &'static str,
    change: Value,
) -> Result<Standing> {
    let update = tx.sql("UPDATE orgs SET settings = settings || $2 WHERE org_id = $1");
    update.bind(change.clone()).execute().await?;
    let standing = Standing::of(&tx, Arc::new(settings)).await?;
    crate::audit::Entry::new(action)
        .detail(change)
        .record(&tx)
        .await?;
    tx.commit().await?;
    Ok(standing)
}
