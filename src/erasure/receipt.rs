//! Receipts, and looking them up.

use chrono::{DateTime, Utc};
use sea_orm::{ColumnTrait, FromQueryResult, QueryFilter};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Subject;
use crate::entity::erasure::{Column, Entity};
use crate::erasure::ReceiptReader;
use crate::error::Result;
use crate::page::{Page, Window};
use crate::tenant::{ActorId, Order, Tx};

/// What kind of subject was erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Actor,
    Agent,
    Org,
}

impl Kind {
    /// The name that is stored and printed.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The record of one erasure. It holds no text and no actor's id.
#[derive(Clone, Debug, FromQueryResult, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Receipt {
    pub id: Uuid,
    #[serde(rename(serialize = "org"))]
    pub org_id: Uuid,
    /// The name of a [`Kind`].
    pub kind: String,
    /// A keyed fingerprint of the actor's or agent's id, or the org's own id.
    pub subject: Uuid,
    pub started_at: DateTime<Utc>,
    /// When Postgres held nothing more of the subject. Until then the counts still grow.
    pub erased_at: Option<DateTime<Utc>>,
    /// When no cached copy could be opened any more.
    pub cache_cleared_at: Option<DateTime<Utc>>,
    pub memories: i64,
    pub revisions: i64,
    pub relationships: i64,
    pub credentials: i64,
}

pub(super) async fn find(tx: &Tx, id: Uuid) -> Result<Option<Receipt>> {
    let select = tx.find(Entity).filter(Column::Id.eq(id));
    Ok(select.into_model().one(tx).await?)
}

impl ReceiptReader {
    /// One erasure, finished or not.
    pub async fn erasure(&self, id: Uuid) -> Result<Option<Receipt>> {
        find(self.snapshot.tx(), id).await
    }

    /// The org's erasures, oldest first, or only those of one actor.
    pub async fn erasures(
        &self,
        actor: Option<&ActorId>,
        window: &Window<Uuid>,
    ) -> Result<Page<Receipt>> {
        let tx = self.snapshot.tx();
        let mut select = tx.find(Entity);
        if let Some(actor) = actor {
            let subject =
                Subject::Actor(actor.as_str().into()).fingerprint(&tx.fingerprinter().await?);
            select = select.filter(Column::Subject.eq(subject));
        }
        tx.page(select, Order::OLDEST_FIRST, window).await
    }
}
