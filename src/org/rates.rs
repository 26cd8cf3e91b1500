//! Request rates, which only an operator sets.

use sea_orm::{ColumnTrait, QueryFilter};
use serde_json::json;
use uuid::Uuid;

use super::save_settings;
use crate::audit::Entry;
use crate::entity::api_key;
use crate::error::{Code, Result};
use crate::request::current_org;
use crate::tenant::{Rates, TenantCtx};

/// Sets or lifts the rate of the org, or of one of its keys, and returns all its rates.
pub async fn set(tenant: &TenantCtx, key: Option<Uuid>, rate: Option<u32>) -> Result<Rates> {
    let tx = tenant.write_alone();
    current_org(&tx).await?;
    let mut rates = tx.settings().await?.rates.clone();
    match (key, rate) {
        (None, _) => rates.org = rate,
        (Some(key), None) => drop(rates.keys.remove(&key)),
        (Some(key), Some(rate)) => {
            let found = tx.find(api_key::Entity).filter(api_key::Column::Id.eq(key));
            let found = found.one(&tx).await?;
            found.ok_or_else(|| Code::NotFound.error("this org has no such key"))?;
            rates.keys.insert(key, rate);
        }
    }
    let entry = Entry::new("org.rate")
        .subjects(key)
        .detail(json!({"perSecond": rate}));
    save_settings(tx, json!({"rates": rates}), entry).await?;
    Ok(rates)
}
