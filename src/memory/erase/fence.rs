//! Keeps a write that was under way during an erasure from bringing the subject back.

use std::time::Instant;

use uuid::Uuid;

use super::Subject;
use crate::{
    error::{Code, Result},
    tenant::{Fingerprinter, WriteTx},
};

/// Made when a write begins, before anything slow, and checked in the transaction that stores it.
pub(in crate::memory) struct Fence {
    began: Instant,
    printer: Fingerprinter,
}

impl Fence {
    pub fn new(printer: &Fingerprinter) -> Self {
        Self {
            began: Instant::now(),
            printer: printer.clone(),
        }
    }

    /// Refuses the write if an erasure of one of these agents or actors has run since it began.
    /// `tx` holds the org's lock, so none can be sealed between this check and the commit.
    pub async fn check(&self, tx: &WriteTx, owners: Vec<(Uuid, Option<String>)>) -> Result<()> {
        let subjects = owners.into_iter().flat_map(|(agent, actor)| {
            std::iter::once(Subject::Agent(agent)).chain(actor.map(Subject::Actor))
        });
        let mut prints: Vec<Uuid> = subjects.map(|it| it.print(&self.printer)).collect();
        prints.sort_unstable();
        prints.dedup();
        // The wait for the lock must count as part of the write's age. An age, unlike a time,
        // means the same on the gateway's clock and on the database's.
        tx.settings().await?;
        let overlapping: Option<String> = tx
            .sql(
                "SELECT kind FROM erasures WHERE org_id = $1 AND subject = ANY($2)
                 AND (erased_at > statement_timestamp() - make_interval(secs => $3)) IS NOT FALSE LIMIT 1",
            )
            .bind(prints)
            .bind(self.began.elapsed().as_secs_f64())
            .value()
            .await?;
        match overlapping {
            Some(kind) => Err(Code::Conflict.error(format!(
                "{kind}Id: an erasure of this {kind} overlapped the write, so nothing was stored"
            ))),
            None => Ok(()),
        }
    }
}
