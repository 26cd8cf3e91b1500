//! An org's PII policy and its language.

use std::sync::Arc;

use serde_json::{Value, json};

use super::rescan::{self, Rescan};
use super::save_settings;
use crate::audit;
use crate::error::{Code, Result};
use crate::org::OrgManager;
use crate::pii::{Amendment, SECOND_TIER};
use crate::tenant::{OrgSettings, Tx, WriteTx};
use crate::text::Language;

/// The settings, and whether stored memories have caught up with them.
pub struct PolicyStatus {
    pub settings: Arc<OrgSettings>,
    pub is_reprocessing: bool,
}

impl PolicyStatus {
    async fn of(tx: &Tx, settings: Arc<OrgSettings>) -> Result<Self> {
        Ok(Self {
            settings,
            is_reprocessing: rescan::is_under_way(tx).await?,
        })
    }
}

impl OrgManager {
    pub async fn policy(&self) -> Result<PolicyStatus> {
        let tx = self.snapshot.tx();

        PolicyStatus::of(tx, tx.settings().await?).await
    }
}

/// Each change waits out the writes in flight, so the rescan that it starts meets every row that
/// was written under the old settings.
impl OrgManager {
    pub async fn set_pii_policy(&self, amendment: &Amendment) -> Result<PolicyStatus> {
        let tx = self.caller.tenant.write_alone();
        let mut settings = OrgSettings::clone(&*tx.settings().await?);
        let (policy, changed) = settings.pii_policy.amended(amendment)?;
        let (lists, were) = (
            policy.never_redact.lists(),
            settings.pii_policy.never_redact.lists(),
        );
        if policy.second_tier && !settings.pii_policy.second_tier {
            self.caller.services.analyzer.require()?;
        }
        if !changed.is_empty() || lists != were {
            let second_tier =
                !changed.intersection(SECOND_TIER).is_empty() || lists.values != were.values;
            rescan::start(
                &tx,
                Rescan {
                    second_tier,
                    reindex: false,
                },
            )
            .await?;
        }
        let change = json!({"pii_policy": policy});
        // The lists hold personal data, and nothing can be erased from the log.
        let mut detail = change.clone();
        detail["pii_policy"]["never_redact"] = json!({"domains": lists.domains.len(), "cidrs": lists.cidrs.names().len(), "values": lists.values.len()});
        settings.pii_policy = policy;
        save(
            tx,
            settings,
            audit::Entry::new("org.set_pii_policy").detail(detail),
            change,
        )
        .await
    }

    pub async fn set_language(&self, name: &str) -> Result<PolicyStatus> {
        let language = Language::from_name(name).ok_or_else(|| {
            let known = Language::ALL.map(Language::name).join(", ");
            Code::BadInput.error(format!("language: not one of {known}"))
        })?;
        let tx = self.caller.tenant.write_alone();
        let mut settings = OrgSettings::clone(&*tx.settings().await?);
        if std::mem::replace(&mut settings.language, language) != language {
            rescan::start(
                &tx,
                Rescan {
                    second_tier: false,
                    reindex: true,
                },
            )
            .await?;
        }
        let change = json!({"language": language.name()});
        save(
            tx,
            settings,
            audit::Entry::new("org.set_language").detail(change.clone()),
            change,
        )
        .await
    }
}

async fn save(
    tx: WriteTx,
    settings: OrgSettings,
    entry: audit::Entry,
    change: Value,
) -> Result<PolicyStatus> {
    let status = PolicyStatus::of(&tx, Arc::new(settings)).await?;

    save_settings(tx, change, entry).await.map(|()| status)
}
