//! Drawing facts from a conversation with a model, in the background.

mod job;
mod prompt;

use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, sea_query::Expr};
use uuid::Uuid;

pub use self::job::next;
pub use crate::entity::extraction::Model as Extraction;
use crate::page::{Counted, Numbered};
use crate::{
    audit,
    entity::extraction::{Column, Entity},
    error::{Code, Result},
    request::{Needs, permits},
    tenant::Scope,
};
use crate::{page::Window, tenant::Order};

permits! {
    /// May follow and retry extractions. They hold no text.
    Extractor = Needs::any_of(&[Scope::MemoryWrite]);
    /// May see how extractions went.
    ExtractionReader = Needs::any_of(&[Scope::MemoryRead, Scope::MemoryWrite]);
}

/// How far an extraction has come.
#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Pending,
    Done,
    Failed,
}

impl Status {
    pub fn of(extraction: &Extraction) -> Self {
        extraction.status.parse().unwrap_or(Self::Failed)
    }

    fn name(self) -> &'static str {
        self.into()
    }
}

impl ExtractionReader {
    pub async fn extraction(&self, id: Uuid) -> Result<Option<Extraction>> {
        let tx = self.snapshot.tx();
        Ok(tx.find(Entity).filter(Column::Id.eq(id)).one(tx).await?)
    }

    /// Oldest first.
    pub async fn extractions(
        &self,
        status: Option<Status>,
        after: Option<Uuid>,
        first: usize,
    ) -> Result<Vec<Extraction>> {
        let tx = self.snapshot.tx();
        let select = tx.find(Entity).apply_if(status, |select, status| {
            select.filter(Column::Status.eq(status.name()))
        });
        let window = Window {
            size: first,
            backwards: false,
            after,
            before: None,
        };
        Ok(window
            .page(
                tx.continuing(select)
                    .own_window(Order::OLDEST_FIRST, &window)
                    .await?,
            )
            .items)
    }

    /// Newest first, by page number.
    pub async fn numbered(&self, page: Numbered) -> Result<Counted<Extraction>> {
        let tx = self.snapshot.tx();
        tx.numbered(tx.find(Entity).order_by_desc(Column::Id), page)
            .await
    }
}

impl Extractor {
    /// Gives one that has failed its attempts anew. Any other is returned as it is.
    pub async fn retry(&self, id: Uuid) -> Result<Extraction> {
        let tx = self.caller.tenant.write();
        let own = tx
            .find(Entity)
            .filter(Column::Id.eq(id))
            .lock_exclusive()
            .one(&tx)
            .await?;
        let found = own.ok_or_else(|| Code::NotFound.error("id: no such extraction"))?;
        if Status::of(&found) != Status::Failed {
            return Ok(found);
        }
        let again = tx
            .update(Entity)
            .filter(Column::Id.eq(id))
            .col_expr(Column::Status, Expr::value(Status::Pending.name()))
            .col_expr(Column::Attempts, Expr::value(0))
            .col_expr(Column::Problem, Expr::null())
            .col_expr(Column::DueAt, Expr::current_timestamp());
        let again = again.exec_with_returning(&tx).await?.pop();
        audit::Entry::new("extraction.retry")
            .subjects([id])
            .agent(found.agent_id)
            .actor(found.actor_id.as_deref())
            .record(&tx)
            .await?;
        tx.commit().await.map(|()| again.unwrap_or(found))
    }
}
