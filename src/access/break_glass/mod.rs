//! Break-glass: one operator asks for an org, another approves, and the first gets a short-lived key.
//!
//! A step touches two orgs, and no transaction can. So a step that opens anything is written to the
//! target's log first and takes effect second: a failure can leave an entry too many, never too few.

mod request;

use super::operators;
use chrono::{TimeDelta, Utc};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, Set};
use serde_json::json;
use uuid::Uuid;

use super::keys::{self, NewKey, Origin};
use super::tokens;
use crate::access::{BreakGlassApprover, BreakGlassParty, BreakGlassRequester};
use crate::audit::Entry;
use crate::check;
use crate::entity::api_key;
use crate::entity::break_glass_request::{ActiveModel, Column, Entity};
use crate::error::{Code, Result};
use crate::pii::redact_pii;
use crate::request::current_org;
use crate::tenant::{ApiKey, OPERATORS, Reach, Scopes, TenantCtx};

pub use self::request::{Request, Status};

const MAX_SECONDS: i32 = 15 * 60;
const MAX_REASON_BYTES: usize = 2048;

impl BreakGlassRequester {
    /// Asks for `scopes` in one org.
    pub async fn ask(
        &self,
        org: Uuid,
        scopes: &[String],
        reason: &str,
        seconds: Option<i32>,
    ) -> Result<Request> {
        let (scopes, seconds) = (
            tokens::lendable(scopes)?.names(),
            seconds.unwrap_or(MAX_SECONDS),
        );
        check::filled("reason", reason, MAX_REASON_BYTES)?;
        if !(1..=MAX_SECONDS).contains(&seconds) {
            return Err(
                Code::BadInput.error(format!("ttlSeconds: must be from 1 to {MAX_SECONDS}"))
            );
        }
        if org == OPERATORS {
            return Err(Code::NotFound.error("no such org"));
        }
        let (id, reason) = (Uuid::now_v7(), redact_pii(reason).text);
        self.caller.tenant.read().settings().await?;
        let detail = json!({"scopes": scopes, "reason": reason, "ttlSeconds": seconds});
        tell_org(
            &self.caller.tenant,
            org,
            id,
            Entry::new("breakglass.request").detail(detail),
        )
        .await?;

        let tx = self.caller.tenant.write();
        let requested_by = Set(self.caller.tenant.person().unwrap_or_default().into());
        let row = ActiveModel {
            id: Set(id),
            target: Set(org),
            scopes: Set(scopes),
            reason: Set(reason),
            seconds: Set(seconds),
            requested_by,
            ..Default::default()
        };
        let request = tx.insert(row).exec_with_returning(&tx).await?;
        Entry::new("breakglass.request")
            .subjects([id])
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok(request)
    }

    /// Turns the caller's own approved request into a key, once.
    pub async fn redeem(&self, id: Uuid) -> Result<(Request, ApiKey)> {
        let request = load(&self.caller.tenant, id).await?;
        if self.caller.tenant.person() != Some(&request.requested_by) {
            return Err(Code::Forbidden.error("id: only the person who asked can redeem a request"));
        }
        request.require(Status::Approved)?;
        let own = self.caller.tenant.read().reach().await?;
        let target = self.caller.tenant.visit(request.target, Some(id))?;
        let minted = target.mint_key().await?;
        let asked = Utc::now() + TimeDelta::seconds(request.seconds.into());
        let end = own.expires_at.map_or(asked, |own| own.min(asked));
        let reach = Reach {
            scopes: Scopes::stored(&request.scopes),
            expires_at: Some(end),
            ..own
        };
        let origin = Origin {
            person: Some(&request.requested_by),
            ..Origin::default()
        };
        let tx = target.write();
        keys::insert(
            &tx,
            &minted,
            &NewKey {
                name: "break-glass".into(),
                reach,
            },
            origin,
        )
        .await?;
        tx.commit().await?;
        // A revocation either finds the key stored, or stops this step, and the key is never shown.
        let request = advance(
            &self.caller.tenant,
            id,
            "breakglass.redeem",
            Column::ExpiresAt,
            end.into(),
        );
        Ok((request.await?, minted.key))
    }
}

impl BreakGlassApprover {
    /// Approves another person's request.
    pub async fn approve(&self, id: Uuid) -> Result<Request> {
        let request = load(&self.caller.tenant, id).await?;
        if self
            .caller
            .tenant
            .person()
            .is_none_or(|person| operators::is_same_person(person, &request.requested_by))
        {
            return Err(
                Code::Forbidden.error("id: a request must be approved by a different person")
            );
        }
        request.require(Status::Pending)?;
        tell_org(
            &self.caller.tenant,
            request.target,
            id,
            Entry::new("breakglass.approve"),
        )
        .await?;
        let person = self.caller.tenant.person().into();
        advance(
            &self.caller.tenant,
            id,
            "breakglass.approve",
            Column::ApprovedBy,
            person,
        )
        .await
    }
}

impl BreakGlassParty {
    /// Withdraws or declines a request, and ends its key if it has one. It can be repeated.
    pub async fn revoke(&self, id: Uuid) -> Result<Request> {
        load(&self.caller.tenant, id).await?;
        revoke(&self.caller.tenant, id).await
    }
}

async fn revoke(operator: &TenantCtx, id: Uuid) -> Result<Request> {
    let person = operator.person().unwrap_or("the command line").into();
    let request = advance(operator, id, "breakglass.revoke", Column::RevokedBy, person).await?;
    let tx = operator.visit(request.target, Some(id))?.write();
    keys::end(&tx, api_key::Column::Id.eq(id).into()).await?;
    Entry::new("breakglass.revoke").record(&tx).await?;
    tx.commit().await?;
    Ok(request)
}

/// Ends the grants that these operators' keys have redeemed. It can be repeated.
pub(super) async fn revoke_redeemed_with(operator: &TenantCtx, keys: Vec<Uuid>) -> Result<()> {
    let tx = operator.read();
    let running = tx
        .find(Entity)
        .filter(Column::RedeemedWith.eq_any(keys))
        .filter(Column::ExpiresAt.gt(Utc::now()));
    let running = running.all(&tx).await?;
    drop(tx);
    for request in running {
        revoke(operator, request.id).await?;
    }
    Ok(())
}

/// Logs what a request under a grant asks for, before it runs. Any other request is not logged here.
pub async fn record_use(tenant: &TenantCtx, fields: impl FnOnce() -> Vec<String>) -> Result<()> {
    if tenant.grant_id().is_none() {
        return Ok(());
    }
    let tx = tenant.write();
    Entry::new("breakglass.use")
        .detail(json!({"fields": fields()}))
        .record(&tx)
        .await?;
    tx.commit().await
}

async fn load(operator: &TenantCtx, id: Uuid) -> Result<Request> {
    request::find(&operator.read(), id)
        .await?
        .ok_or_else(|| Code::NotFound.error("id: no such request"))
}

async fn tell_org(operator: &TenantCtx, org: Uuid, grant: Uuid, entry: Entry) -> Result<()> {
    let tx = operator.visit(org, Some(grant))?.write();
    current_org(&tx).await?;
    entry.record(&tx).await?;
    tx.commit().await
}

/// Sets a column for the first time, in a request that is not revoked. Revoking can be repeated.
async fn advance(
    operator: &TenantCtx,
    id: Uuid,
    action: &'static str,
    column: Column,
    value: sea_orm::Value,
) -> Result<Request> {
    let tx = operator.write();
    let mut update = tx
        .update(Entity)
        .filter(Column::Id.eq(id))
        .col_expr(column, column.if_null(value));
    if !matches!(column, Column::RevokedBy) {
        update = update
            .filter(column.is_null())
            .filter(Column::RevokedBy.is_null());
    }
    if matches!(column, Column::ExpiresAt) {
        update = update.col_expr(Column::RedeemedWith, Expr::value(operator.key_id()));
    }
    let request = update.exec_with_returning(&tx).await?.pop();
    let request =
        request.ok_or_else(|| Code::Conflict.error("id: this request was changed meanwhile"))?;
    // The operators' log is for ever, so it names no org: an erased one must leave no trace.
    Entry::new(action).subjects([id]).record(&tx).await?;
    tx.commit().await?;
    Ok(request)
}
