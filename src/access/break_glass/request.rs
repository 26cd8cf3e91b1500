//! A request for break-glass access, as it is kept in the operators' org.

use chrono::{TimeDelta, Utc};
use sea_orm::{ColumnTrait, QueryFilter, Select};
use uuid::Uuid;

use crate::access::BreakGlassParty;
use crate::entity::break_glass_request::{Column, Entity};
use crate::error::{Code, Result};
use crate::page::{Page, Window};
use crate::tenant::{Order, Scope, Tx};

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

pub use crate::entity::break_glass_request::Model as Request;

/// A request that is not redeemed in this time lapses, so no approval lies about for later.
const SHELF_LIFE: TimeDelta = TimeDelta::hours(1);

impl Request {
    pub fn status(&self) -> Status {
        if self.revoked_by.is_some() {
            Status::Revoked
        } else if self.expires_at.unwrap_or(self.requested_at + SHELF_LIFE) <= Utc::now() {
            Status::Expired
        } else if self.expires_at.is_some() {
            Status::Redeemed
        } else if self.approved_by.is_some() {
            Status::Approved
        } else {
            Status::Pending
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

/// An approver sees every request, and anyone else their own.
fn visible(tx: &Tx) -> Select<Entity> {
    let (all, caller) = (tx.find(Entity), tx.tenant());
    if caller.scopes().contains(Scope::BreakGlassApprove) {
        all
    } else {
        all.filter(Column::RequestedBy.eq(caller.person()))
    }
}

pub(super) async fn find(tx: &Tx, id: Uuid) -> Result<Option<Request>> {
    Ok(visible(tx).filter(Column::Id.eq(id)).one(tx).await?)
}

impl BreakGlassParty {
    /// One request, if the caller may see it.
    pub async fn request(&self, id: Uuid) -> Result<Option<Request>> {
        find(self.snapshot.tx(), id).await
    }

    /// A page of requests, newest first.
    pub async fn requests(&self, window: &Window<Uuid>) -> Result<Page<Request>> {
        let tx = self.snapshot.tx();
        tx.page(visible(tx), Order::NEWEST_FIRST, window).await
    }
}
