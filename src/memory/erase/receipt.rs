//! Receipts, and looking them up.

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Subject;
use crate::{
    access::{Permit, can},
    error::{Code, Result},
    memory::View,
    page::{Page, Window},
    tenant::{ActorId, Tx},
};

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
    /// When Redis confirmed the same.
    pub cache_cleared_at: Option<DateTime<Utc>>,
    pub memories: i64,
    pub revisions: i64,
    pub relationships: i64,
    pub credentials: i64,
}

pub(super) async fn find(tx: &Tx, id: Uuid) -> Result<Option<Receipt>> {
    let select = tx.sql("SELECT * FROM erasures WHERE org_id = $1 AND id = $2");
    select.bind(id).one().await
}

impl Permit<can::Erase, View> {
    /// One erasure, finished or not.
    pub async fn erasure(&self, id: Uuid) -> Result<Option<Receipt>> {
        find(self.whole_org()?, id).await
    }

    /// The org's erasures, oldest first, or only those of one actor.
    pub async fn erasures(
        &self,
        actor: Option<&ActorId>,
        window: &Window<Uuid>,
    ) -> Result<Page<Receipt>> {
        let tx = self.whole_org()?;
        let subject = match actor {
            Some(id) => Some(Subject::Actor(id.as_str().into()).print(&tx.fingerprinter().await?)),
            None => None,
        };
        let mut sql = tx.sql("SELECT * FROM erasures WHERE org_id = $1");
        for (test, value) in [
            ("subject =", subject),
            ("id >", window.after),
            ("id <", window.before),
        ] {
            if let Some(value) = value {
                let value = sql.param(value);
                sql.push(&format!(" AND {test} {value}"));
            }
        }
        let direction = if window.backwards { "DESC" } else { "ASC" };
        let limit = sql.param(window.limit() as i64);
        sql.push(&format!(" ORDER BY id {direction} LIMIT {limit}"));
        Ok(window.page(sql.all().await?))
    }

    /// A receipt's counts tell of other agents and actors.
    fn whole_org(&self) -> Result<&Tx> {
        if self.tx().tenant().is_unbound() {
            Ok(self.tx())
        } else {
            Err(Code::Forbidden
                .error("a credential bound to an agent or an actor cannot look up erasures"))
        }
    }
}
