//! A request for break-glass access, as it is kept in the operators' org.

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use uuid::Uuid;

use crate::{
    access::{Permit, can},
    error::{Code, Result},
    memory::View,
    page::{Page, Window},
    tenant::{Scope, Sql, Tx},
};

/// How far a request has come.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Pending,
    Approved,
    Redeemed,
    Expired,
    Revoked,
}

/// One operator's request for one org.
#[derive(FromQueryResult)]
pub struct Request {
    pub id: Uuid,
    pub target: Uuid,
    pub scopes: Vec<String>,
    pub reason: String,
    pub seconds: i32,
    pub requested_by: String,
    pub requested_at: DateTime<Utc>,
    pub approved_by: Option<String>,
    pub expires_at: Option<DateTime<Utc>>,
    pub revoked_by: Option<String>,
    has_lapsed: bool,
}

/// A request that is not redeemed within an hour lapses, so no approval lies about for later.
pub(super) const COLUMNS: &str =
    "*, coalesce(expires_at, requested_at + interval '1 hour') <= now() AS has_lapsed";

impl Request {
    pub fn status(&self) -> Status {
        match self {
            Self {
                revoked_by: Some(_),
                ..
            } => Status::Revoked,
            Self {
                has_lapsed: true, ..
            } => Status::Expired,
            Self {
                expires_at: Some(_),
                ..
            } => Status::Redeemed,
            Self {
                approved_by: Some(_),
                ..
            } => Status::Approved,
            _ => Status::Pending,
        }
    }

    pub(super) fn require(&self, wanted: Status) -> Result<()> {
        match self.status() {
            status if status == wanted => Ok(()),
            status => Err(Code::Conflict.error(format!(
                "id: this request is {status}, and must be {wanted}"
            ))),
        }
    }
}

/// An approver sees every request, and anyone else their own. `$2` and `$3` are taken.
fn visible<'t>(tx: &'t Tx, rest: &str) -> Sql<'t> {
    tx.sql(format!("SELECT {COLUMNS} FROM break_glass_requests WHERE org_id = $1 AND ($2 OR requested_by = $3) AND {rest}"))
        .bind(tx.tenant().scopes().contains(Scope::BreakGlassApprove))
        .bind(tx.tenant().person())
}

pub(super) async fn find(tx: &Tx, id: Uuid) -> Result<Option<Request>> {
    visible(tx, "id = $4").bind(id).one().await
}

impl Permit<can::SeeBreakGlass, View> {
    /// One request, if the caller may see it.
    pub async fn request(&self, id: Uuid) -> Result<Option<Request>> {
        find(self.snapshot(), id).await
    }

    /// A page of requests, newest first.
    pub async fn requests(&self, window: &Window<Uuid>) -> Result<Page<Request>> {
        let order = if window.backwards { "" } else { "DESC" };
        let select = visible(
            self.snapshot(),
            &format!("id < $4 AND id > $5 ORDER BY id {order} LIMIT $6"),
        )
        .bind(window.after.unwrap_or(Uuid::max()))
        .bind(window.before.unwrap_or(Uuid::nil()))
        .bind(window.limit() as i64);
        Ok(window.page(select.all().await?))
    }
}
