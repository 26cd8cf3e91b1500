//! Operators: named people whose keys live in a reserved org, and so reach no tenant's data.

use sea_orm::Set;

use super::keys::{self, Issued, NewKey};
use crate::check;
use crate::entity::org;
use crate::error::Result;
use crate::tenant::{OPERATORS, TenantCtx};

/// Makes a key for `person`. `operators` is the command line's way into the reserved org.
pub async fn create_key(operators: &TenantCtx, person: &str, key: &NewKey) -> Result<Issued> {
    check::filled("--operator", person, check::MAX_NAME_BYTES)?;
    // Approval turns on whether two names differ, so case and spacing must not make them.
    let person = person
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase();
    ensure_org(operators).await?;
    keys::create_for(operators, key, Some(&person)).await
}

/// Makes the reserved org, the first time that it is needed.
pub(super) async fn ensure_org(operators: &TenantCtx) -> Result<()> {
    let tx = operators.visit(OPERATORS, None)?.write();
    let row = org::ActiveModel {
        name: Set("operators".into()),
        ..Default::default()
    };
    tx.insert_if_missing(row).await?;
    tx.commit().await
}
