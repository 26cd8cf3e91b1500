//! Erasing again what a restored backup has brought back.

use std::collections::HashMap;

use chrono::Utc;
use sea_orm::Set;
use serde::Deserialize;
use uuid::Uuid;

use super::steps::NAMING_ACTORS;
use super::{Kind, Receipt, Subject, erase_org, finish, receipt};
use crate::entity::{agent, erasure as erasure_row};
use crate::error::{Code, Result};
use crate::request::current_org;
use crate::tenant::TenantCtx;

/// As much of a receipt as it takes to repeat the erasure.
#[derive(Deserialize)]
pub struct Past {
    pub id: Uuid,
    pub org: Uuid,
    pub kind: Kind,
    pub subject: Uuid,
}

/// Repeats those of one org's erasures that this database has no receipt for, and returns their
/// new receipts. Each keeps its id, so a second run spares what has been written since the first.
pub async fn repeat(tenant: &TenantCtx, past: &[Past]) -> Result<Vec<Receipt>> {
    let found = current_org(&tenant.read()).await;
    match found {
        Err(error) if error.code == Code::NotFound => return Ok(Vec::new()),
        found => found?,
    };
    if let Some(whole) = past.iter().find(|erasure| erasure.kind == Kind::Org) {
        return Ok(vec![erase_org(tenant, whole.id).await?]);
    }

    let (mut subjects, mut receipts) = (subjects_by_fingerprint(tenant).await?, Vec::new());
    for erasure in past {
        let tx = tenant.write();
        if receipt::find(&tx, erasure.id).await?.is_some() {
            continue;
        }
        let id = match subjects.remove(&erasure.subject) {
            Some(subject) => subject.begin(&tx, erasure.id, erasure.subject).await?,
            None => {
                let now = Utc::now();
                let done = erasure_row::ActiveModel {
                    id: Set(erasure.id),
                    kind: Set(erasure.kind.name().into()),
                    subject: Set(erasure.subject),
                    started_at: Set(now),
                    erased_at: Set(Some(now)),
                    cache_cleared_at: Set(Some(now)),
                    ..Default::default()
                };
                tx.insert(done).exec_without_returning(&tx).await?;
                erasure.id
            }
        };
        tx.commit().await?;
        receipts.push(finish(tenant.clone(), id).await?);
    }
    Ok(receipts)
}

/// A fingerprint cannot be reversed, so every agent and actor that the org has is fingerprinted.
async fn subjects_by_fingerprint(tenant: &TenantCtx) -> Result<HashMap<Uuid, Subject>> {
    let tx = tenant.read();
    let fingerprinter = tx.fingerprinter().await?;
    let selects: Vec<_> = ["memories", "api_keys", "memory_events"]
        .iter()
        .chain(NAMING_ACTORS)
        .map(|table| {
            format!("SELECT actor_id FROM {table} WHERE org_id = $1 AND actor_id IS NOT NULL")
        })
        .collect();
    let actors: Vec<String> = tx.sql(selects.join(" UNION ")).values().await?;
    let agents = tx.find(agent::Entity).all(&tx).await?;
    let agents = agents.into_iter().map(|agent| Subject::Agent(agent.id));
    Ok(agents
        .chain(actors.into_iter().map(Subject::Actor))
        .map(|subject| (subject.fingerprint(&fingerprinter), subject))
        .collect())
}
