//! Break-glass: one operator asks for an org, another approves, and the first gets a short-lived key.
//!
//! A step touches two orgs, and no transaction can. So a step that opens anything is written to the
//! target's log first and takes effect second: a failure can leave an entry too many, never too few.

mod request;

use chrono::{TimeDelta, Utc};
use sea_orm::Value;
use serde_json::json;
use uuid::Uuid;

use self::request::COLUMNS;
pub use self::request::{Request, Status};
use super::{
    Permit, can,
    keys::{self, NewKey, Origin},
    orgs, tokens,
};
use crate::{
    audit::Entry,
    check,
    error::{Code, Error, Result},
    memory::erase::{self, Receipt},
    pii::redact_pii,
    tenant::{ApiKey, OPERATORS, Reach, Scope, Scopes, TenantCtx},
};

const MAX_SECONDS: i32 = 15 * 60;
const MAX_REASON_BYTES: usize = 2048;

impl Permit<can::BreakGlass> {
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
        self.tenant.read().settings().await?;
        let detail = json!({"scopes": scopes, "reason": reason, "ttlSeconds": seconds});
        tell_org(
            &self.tenant,
            org,
            id,
            Entry::new("breakglass.request").detail(detail),
        )
        .await?;

        let tx = self.tenant.write();
        let insert = tx.sql(format!(
            "INSERT INTO break_glass_requests (org_id, id, target, scopes, reason, seconds, requested_by)
             VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING {COLUMNS}"
        ));
        let insert = insert
            .bind(id)
            .bind(org)
            .bind(scopes)
            .bind(reason)
            .bind(seconds)
            .bind(self.tenant.person());
        let request = insert
            .one()
            .await?
            .ok_or_else(|| Error::internal("a request was not recorded"))?;
        Entry::new("breakglass.request")
            .subjects([id])
            .record(&tx)
            .await?;
        tx.commit().await?;
        Ok(request)
    }

    /// Turns the caller's own approved request into a key, once.
    pub async fn redeem(&self, id: Uuid) -> Result<(Request, ApiKey)> {
        let request = load(&self.tenant, id).await?;
        if self.tenant.person() != Some(&request.requested_by) {
            return Err(Code::Forbidden.error("id: only the person who asked can redeem a request"));
        }
        request.require(Status::Approved)?;
        let own = self.tenant.read().reach().await?;
        let target = self.tenant.visit(request.target, Some(id))?;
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
        let change = "expires_at = $3 WHERE revoked_by IS NULL AND expires_at IS NULL";
        Ok((
            advance(&self.tenant, id, "breakglass.redeem", change, end).await?,
            minted.key,
        ))
    }
}

impl Permit<can::ApproveBreakGlass> {
    /// Approves another person's request.
    pub async fn approve(&self, id: Uuid) -> Result<Request> {
        let request = load(&self.tenant, id).await?;
        if self
            .tenant
            .person()
            .is_none_or(|person| person == request.requested_by)
        {
            return Err(
                Code::Forbidden.error("id: a request must be approved by a different person")
            );
        }
        request.require(Status::Pending)?;
        tell_org(
            &self.tenant,
            request.target,
            id,
            Entry::new("breakglass.approve"),
        )
        .await?;
        let change = "approved_by = $3 WHERE revoked_by IS NULL AND approved_by IS NULL";
        advance(
            &self.tenant,
            id,
            "breakglass.approve",
            change,
            self.tenant.person(),
        )
        .await
    }
}

impl Permit<can::SeeBreakGlass> {
    /// Withdraws or declines a request, and ends its key if it has one. It can be repeated.
    pub async fn revoke(&self, id: Uuid) -> Result<Request> {
        load(&self.tenant, id).await?;
        let change = "revoked_by = coalesce(revoked_by, $3) WHERE true";
        let request = advance(
            &self.tenant,
            id,
            "breakglass.revoke",
            change,
            self.tenant.person(),
        )
        .await?;
        let tx = self.tenant.visit(request.target, Some(id))?.write();
        let revoke = tx.sql("UPDATE api_keys SET revoked_at = now() WHERE org_id = $1 AND id = $2 AND revoked_at IS NULL");
        revoke.bind(id).execute().await?;
        Entry::new("breakglass.revoke").record(&tx).await?;
        tx.commit().await?;
        Ok(request)
    }
}

impl Permit<can::Erase> {
    /// Erases the org that the caller holds a grant for. `name` must be that org's.
    pub async fn erase_org(&self, name: &str) -> Result<Receipt> {
        if self.tenant.grant_id().is_none() || !self.tenant.scopes().contains(Scope::OrgManage) {
            return Err(Code::Forbidden.error(
                "erasing an org needs a break-glass grant with both memory:erase and org:manage",
            ));
        }
        let org = orgs::current(&self.tenant.read()).await?;
        if org.name != name {
            return Err(Code::BadInput.error("confirmName: not the name of this grant's org"));
        }
        erase::org(&self.tenant).await
    }
}

/// Commits an entry for an operation under a grant, before any of that operation runs.
pub async fn record_use(tenant: &TenantCtx, fields: Vec<String>) -> Result<()> {
    let tx = tenant.write();
    Entry::new("breakglass.use")
        .detail(json!({"fields": fields}))
        .record(&tx)
        .await?;
    tx.commit().await
}

async fn load(operator: &TenantCtx, id: Uuid) -> Result<Request> {
    request::find(&operator.read(), id)
        .await?
        .ok_or_else(|| Code::NotFound.error("id: no such request"))
}

async fn tell_org(operator: &TenantCtx, org: Uuid, grant: Uuid, entry: Entry<'_>) -> Result<()> {
    let tx = operator.visit(org, Some(grant))?.write();
    orgs::current(&tx).await?;
    entry.record(&tx).await?;
    tx.commit().await
}

/// Makes `change`, which sets a column to `$3` and ends in a `WHERE`.
async fn advance(
    operator: &TenantCtx,
    id: Uuid,
    action: &'static str,
    change: &str,
    value: impl Into<Value>,
) -> Result<Request> {
    let tx = operator.write();
    let update = tx.sql(format!(
        "UPDATE break_glass_requests SET {change} AND org_id = $1 AND id = $2 RETURNING {COLUMNS}"
    ));
    let request = update.bind(id).bind(value).one().await?;
    let request =
        request.ok_or_else(|| Code::Conflict.error("id: this request was changed meanwhile"))?;
    // The operators' log is for ever, so it names no org: an erased one must leave no trace.
    Entry::new(action).subjects([id]).record(&tx).await?;
    tx.commit().await?;
    Ok(request)
}
