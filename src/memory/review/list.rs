//! The queue of quarantined memories, as a reviewer sees it: redacted.

use uuid::Uuid;

use super::{
    HELD,
    redact::{Redacted, redact_each},
};
use crate::{
    access::{Permit, can},
    error::{Error, Result},
    memory::{
        Memory, View, agents,
        reprocess::Stored,
        row::{COLUMNS, Row},
    },
    page::{Page, Window},
    pii::{Categories, Policy, SECOND_TIER, Screened},
};

/// A quarantined memory with every category redacted, whatever the org allows.
pub struct Held {
    pub memory: Screened<Memory>,
    /// What was redacted for the reviewer.
    pub categories: Categories,
}

impl Permit<can::Review, View> {
    /// One page of the queue, in the order of the ids, which is that of the writes.
    pub async fn quarantined(
        &self,
        agent: Option<Uuid>,
        window: &Window<Uuid>,
    ) -> Result<Page<Held>> {
        // Read aside, so that the analyzer is called with no connection held.
        let tx = self.tx().aside().await;
        if let Some(agent) = agent {
            agents::authorize(&tx, &[agent])
                .await
                .map_err(|error| Error {
                    item: None,
                    ..error
                })?;
        }
        let mut sql = tx.sql(format!(
            "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND {HELD}"
        ));
        for (condition, id) in [
            ("m.agent_id =", agent),
            ("m.id >", window.after),
            ("m.id <", window.before),
        ] {
            if let Some(id) = id {
                let id = sql.param(id);
                sql.push(&format!(" AND {condition} {id}"));
            }
        }
        let (direction, limit) = (
            if window.backwards { "DESC" } else { "ASC" },
            sql.param(window.limit() as i64),
        );
        sql.push(&format!(" ORDER BY m.id {direction} LIMIT {limit}"));
        let Page {
            items,
            has_next,
            has_previous,
        } = window.page(sql.all::<Row>().await?);
        let second_tier = tx.settings().await?.pii_policy.second_tier;
        drop(tx);

        let wanted = if second_tier {
            Categories::ALL
        } else {
            Categories::ALL.difference(SECOND_TIER)
        };
        let (mut memories, mut texts) = (Vec::new(), Vec::new());
        for row in items {
            let mut memory = Stored::current(row)?.memory;
            self.spend(memory.text.size())?;
            texts.push(std::mem::take(&mut memory.text));
            memories.push(memory);
        }
        let redacted = redact_each(&self.caller().services.analyzer, texts, wanted).await?;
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
