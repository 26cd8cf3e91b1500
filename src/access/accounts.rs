//! The customers' orgs, as an operator sees and changes them. None of it is a tenant's text.
//!
//! No transaction sees two orgs, so each is visited in turn.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};
use serde_json::json;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::Provisioner;
use crate::{
    audit::Entry,
    check,
    entity::{org, sign_up},
    error::{Code, Result},
    org::{
        save_settings,
        usage::{Period, Usage},
    },
    page::{Page, Window},
    request::current_org,
    tenant::{OPERATORS, TenantCtx, Timed},
};

/// An org and its terms.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub id: Uuid,
    pub name: String,
    pub external_id: Option<String>,
    pub created_at: DateTime<Utc>,
    pub region: Option<String>,
    pub suspended: bool,
    pub max_memories: Option<u32>,
    pub requests_per_second: Option<u32>,
}

/// A change to an org. What is not given stays as it is, and `Some(None)` lifts a limit.
#[derive(Default)]
pub struct Change {
    pub name: Option<String>,
    pub suspended: Option<bool>,
    pub max_memories: Option<Option<u32>>,
    pub requests_per_second: Option<Option<u32>>,
}

/// These orgs' accounts, leaving out any that does not exist.
async fn read(operator: &TenantCtx, ids: Vec<Uuid>) -> Result<Vec<Account>> {
    let tx = operator.read();
    let sign_ups = tx
        .find(sign_up::Entity)
        .filter(sign_up::Column::Target.eq_any(ids.clone()))
        .all(&tx)
        .await?;
    let (mut external, mut accounts) = (
        HashMap::<_, _>::from_iter(
            sign_ups
                .into_iter()
                .map(|row| (row.target, row.external_id)),
        ),
        Vec::new(),
    );
    drop(tx);
    for id in ids {
        let tx = operator.visit(id, None)?.read();
        let (row, settings) = (tx.find(org::Entity).one(&tx).await?, tx.settings().await?);
        accounts.extend(row.map(|row| Account {
            id,
            name: row.name,
            external_id: external.remove(&id),
            created_at: row.created_at,
            region: settings.region.clone(),
            suspended: settings.suspended,
            max_memories: settings.max_memories,
            requests_per_second: settings.rates.org,
        }));
    }
    Ok(accounts)
}

/// A page of orgs, oldest first, or the one with this external id.
pub async fn list(
    operator: &TenantCtx,
    external_id: Option<&str>,
    window: &Window<Timed>,
) -> Result<Page<Account>> {
    let tx = operator.read();
    let select = match external_id {
        Some(id) => {
            check::storable("externalId", id, check::MAX_NAME_BYTES)?;
            tx.sql("SELECT target FROM sign_ups WHERE org_id = $1 AND external_id = $2 AND $3")
                .bind(id)
                .bind(window.after.is_none())
        }
        None => {
            let (time, id) = window.after.map(|Timed(time, id)| (time, id)).unzip();
            tx.sql("SELECT orgs_after($1, $2, $3, $4)")
                .bind(time)
                .bind(id)
                .bind(window.limit() as i64)
        }
    };
    let Page {
        items,
        has_next,
        has_previous,
    } = window.page(select.values().await?);
    drop(tx);
    Ok(Page {
        items: read(operator, items).await?,
        has_next,
        has_previous,
    })
}

fn no_such_org() -> crate::error::Error {
    Code::NotFound.error("id: no such org")
}

/// The operator's way into a customer's org.
async fn visit(operator: &TenantCtx, id: Uuid) -> Result<TenantCtx> {
    operator.read().settings().await?;
    operator.visit(
        Some(id)
            .filter(|id| *id != OPERATORS)
            .ok_or_else(no_such_org)?,
        None,
    )
}

/// It waits out the org's writes in flight, so none is stored after a suspension has been answered.
pub async fn update(operator: &TenantCtx, id: Uuid, change: Change) -> Result<Account> {
    change
        .name
        .iter()
        .try_for_each(|name| check::filled("name", name, check::MAX_NAME_BYTES))?;
    if change.requests_per_second == Some(Some(0)) {
        return Err(
            Code::BadInput.error("requestsPerSecond: must be at least 1, or null for no limit")
        );
    }
    let tx = visit(operator, id).await?.write_alone();
    let (old, mut settings) = (
        current_org(&tx).await?,
        Arc::unwrap_or_clone(tx.settings().await?),
    );
    if let Some(name) = &change.name {
        tx.update(org::Entity)
            .col_expr(org::Column::Name, Expr::value(name))
            .exec(&tx)
            .await?;
        settings.first_name.get_or_insert(old.name);
    }
    settings.rates.org = change.requests_per_second.unwrap_or(settings.rates.org);
    let (suspended, most) = (
        change.suspended.unwrap_or(settings.suspended),
        change.max_memories.unwrap_or(settings.max_memories),
    );
    let detail = json!({"renamed": change.name.is_some(), "suspended": suspended, "maxMemories": most, "requestsPerSecond": settings.rates.org});
    let new = json!({"suspended": suspended, "max_memories": most, "rates": settings.rates, "first_name": settings.first_name});
    save_settings(tx, new, Entry::new("org.update").detail(detail)).await?;
    read(operator, vec![id])
        .await?
        .pop()
        .ok_or_else(no_such_org)
}

pub async fn usage(operator: &TenantCtx, id: Uuid, period: Period) -> Result<Usage> {
    Usage::read(&visit(operator, id).await?.read(), period).await
}

/// An account whose usage may yet be asked for. That takes a connection, so meanwhile the request's snapshot takes none.
pub struct OpenAccount {
    pub account: Account,
    operator: Provisioner,
    _holding_off: TaskTrackerToken,
}

impl OpenAccount {
    pub async fn usage(&self, period: Period) -> Result<Usage> {
        let Provisioner { caller, snapshot } = &self.operator;
        snapshot
            .in_own_transaction(usage(&caller.tenant, self.account.id, period))
            .await
    }
}

impl Provisioner {
    fn open(&self, account: Account) -> OpenAccount {
        OpenAccount {
            account,
            operator: self.clone(),
            _holding_off: self.snapshot.hold_off(),
        }
    }

    pub async fn orgs(
        &self,
        external_id: Option<&str>,
        window: &Window<Timed>,
    ) -> Result<Page<OpenAccount>> {
        let page = async {
            Ok(list(&self.caller.tenant, external_id, window)
                .await?
                .map(|account| self.open(account)))
        };
        self.snapshot.in_own_transaction(page).await
    }

    pub async fn update_org(&self, id: Uuid, change: Change) -> Result<OpenAccount> {
        Ok(self.open(update(&self.caller.tenant, id, change).await?))
    }
}
