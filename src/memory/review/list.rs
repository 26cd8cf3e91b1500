//! The queue of quarantined memories, as a reviewer sees it: redacted.

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QueryTrait};
use uuid::Uuid;

use super::redact::{Redacted, redact_each};
use crate::entity::memory;
use crate::error::{Error, Result};
use crate::memory::row::{HELD, Row, Stored};
use crate::memory::{Memory, Reviewer};
use crate::page::{Page, Window};
use crate::pii::{Categories, Policy, SECOND_TIER, Screened};
use crate::request::require_agent;
use crate::tenant::{Order, Tx};

/// A quarantined memory with every category redacted, whatever the org allows.
pub struct Held {
    pub memory: Screened<Memory>,
    /// What was redacted for the reviewer.
    pub categories: Categories,
}

impl Reviewer {
    /// One page of the queue, in the order of the ids, which is that of the writes.
    pub async fn quarantined(
        &self,
        agent: Option<Uuid>,
        window: &Window<Uuid>,
    ) -> Result<Page<Held>> {
        // The analyzer must be called with no connection held, so its orgs cannot use the snapshot.
        let with_analyzer = self.snapshot.in_own_transaction(async {
            let tx = self.caller.tenant.read();
            if !tx.settings().await?.pii_policy.second_tier {
                return Ok(None);
            }
            let page = read_page(&tx, agent, window).await?;
            drop(tx);
            self.redact(page, Categories::ALL).await.map(Some)
        });
        if let Some(page) = with_analyzer.await? {
            return Ok(page);
        }
        let page = read_page(self.snapshot.tx(), agent, window).await?;
        self.redact(page, Categories::ALL.difference(SECOND_TIER))
            .await
    }

    async fn redact(
        &self,
        Page {
            items,
            has_next,
            has_previous,
        }: Page<Row>,
        wanted: Categories,
    ) -> Result<Page<Held>> {
        let (mut memories, mut texts) = (Vec::new(), Vec::new());
        for row in items {
            let mut memory = Stored::current(row)?.memory;
            self.snapshot.spend(memory.text.size())?;
            texts.push(std::mem::take(&mut memory.text));
            memories.push(memory);
        }
        let redacted = redact_each(&self.caller.services.analyzer, texts, wanted.into()).await?;
        let mut items = Vec::new();
        for (memory, Redacted { text, found, .. }) in memories.into_iter().zip(redacted) {
            let categories = found.union(memory.verdict.found);
            let shown = Policy::default().guard(Memory { text, ..memory });
            let memory =
                shown.ok_or_else(|| Error::internal("the guard stopped a redacted text"))?;
            items.push(Held { memory, categories });
        }
        Ok(Page {
            items,
            has_next,
            has_previous,
        })
    }
}

async fn read_page(tx: &Tx, agent: Option<Uuid>, window: &Window<Uuid>) -> Result<Page<Row>> {
    require_agent(tx, agent).await?;
    let held = tx.find(memory::Entity).filter(Expr::cust(HELD));
    let held = held.apply_if(agent, |held, id| {
        held.filter(memory::Column::AgentId.eq(id))
    });
    Ok(window.page(
        tx.continuing(Row::select(held))
            .own_window(Order::OLDEST_FIRST, window)
            .await?,
    ))
}
