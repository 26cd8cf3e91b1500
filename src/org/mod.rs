//! An org's own record and settings.

pub mod allowlist;
pub mod policy;
pub(crate) mod quota;
pub mod rates;
pub mod rescan;
pub mod usage;

use sea_orm::sea_query::Expr;
use serde_json::Value;
use uuid::Uuid;

use crate::audit;
use crate::entity::org;
use crate::error::{Code, Result};
use crate::request::{Needs, current_org, permits};
use crate::tenant::{Scope, Tx, WriteTx};

permits! {
    /// May know which org it belongs to.
    Member = Needs::any_of(Scope::ALL);
    /// May read and change what holds for the whole org.
    OrgManager = Needs::any_of(&[Scope::OrgManage]).unbound();
    /// May read the addresses that the org is reached from.
    AllowlistReader = Needs::any_of(&[Scope::OrgManage]);
}

/// An org as its members see it.
pub struct Org {
    pub id: Uuid,
    pub name: String,
    pub region: Option<String>,
}

impl Org {
    /// The transaction's own org.
    pub async fn current(tx: &Tx) -> Result<Self> {
        let (row, settings) = (current_org(tx).await?, tx.settings().await?);
        Ok(Self {
            id: row.org_id,
            name: row.name,
            region: settings.region.clone(),
        })
    }
}

impl Member {
    /// The caller's own org.
    pub async fn org(&self) -> Result<Org> {
        Org::current(self.snapshot.tx()).await
    }
}

/// Replaces only the keys of `change`, so settings that this build does not know survive.
pub(crate) async fn save_settings(tx: WriteTx, change: Value, entry: audit::Entry) -> Result<()> {
    let merged = Expr::cust_with_values("settings || $1", [change]);
    let update = tx
        .update(org::Entity)
        .col_expr(org::Column::Settings, merged);
    if update.exec(&tx).await?.rows_affected == 0 {
        return Err(Code::NotFound.error("no such org"));
    }
    entry.record(&tx).await?;
    tx.commit().await
}
