//! Request rates, which only an operator sets.

use serde_json::json;
use uuid::Uuid;

use super::orgs;
use crate::{
    audit::Entry,
    error::{Code, Result},
    tenant::{Rates, TenantCtx},
};

/// Sets or lifts the rate of the org, or of one of its keys, and returns all its rates.
pub async fn set(tenant: &TenantCtx, key: Option<Uuid>, rate: Option<u32>) -> Result<Rates> {
    let tx = tenant.write_alone();
    orgs::current(&tx).await?;
    let mut rates = tx.settings().await?.rates.clone();
    match (key, rate) {
        (None, _) => rates.org = rate,
        (Some(key), None) => drop(rates.keys.remove(&key)),
        (Some(key), Some(rate)) => {
            let found = tx
                .sql("SELECT true FROM api_keys WHERE org_id = $1 AND id = $2")
                .bind(key)
                .value::<bool>()
                .await?;
            found.ok_or_else(|| Code::NotFound.error("this org has no such key"))?;
            rates.keys.insert(key, rate);
        }
    }
    tx.sql("UPDATE orgs SET settings = settings || $2 WHERE org_id = $1")
        .bind(json!({"rates": rates}))
        .execute()
        .await?;
    Entry::new("org.rate")
        .subjects(key)
        .detail(json!({"perSecond": rate}))
        .record(&tx)
        .await?;
    tx.commit().await?;
    Ok(rates)
}
