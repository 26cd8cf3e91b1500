//! Takes stored rows through the write path again: those that direct SQL wrote, and all of an org's
//! after its policy, its language or the detector has changed.
//!
//! A batch takes a lease, reads, gives its connection back while it checks and embeds, and then
//! saves its findings for the rows that are still as it read them.

mod due;
mod examine;
mod lease;

use std::collections::HashSet;
use std::sync::Arc;
use uuid::Uuid;

use serde_json::json;

use self::due::RescanPosition;
use self::examine::examine;
use self::lease::Lease;
use super::{Entry, pipeline};
use crate::audit;
use crate::error::{Code, Error, Result};
use crate::memory::row::{Row, Stored};
use crate::memory::write::Reindex;
use crate::memory::write::Write;
use crate::request::Caller;
use crate::tenant::{OrgSettings, Tx, WriteTx};

const PENDING_BATCH: usize = 32;
const RESCAN_BATCH: usize = 128;
const RESCAN_BYTES: usize = 128 << 10;

/// Does one batch for the caller's org, and says whether it got anywhere.
pub async fn batch(caller: &Caller, tx: WriteTx) -> Result<bool> {
    let Some(lease) = Lease::take(tx).await? else {
        return Ok(false);
    };
    let worked = tokio::time::timeout(
        Lease::USABLE,
        pipeline::run(
            caller,
            &Reprocess {
                caller,
                lease: &lease,
            },
        ),
    )
    .await;
    let worked = worked.unwrap_or_else(|_| Err(Code::Unavailable.error("a batch took too long")));
    let failure = match worked.flatten() {
        Ok(progress) => {
            lease
                .give_back(&caller.tenant, progress != Progress::Blocked)
                .await?;
            return Ok(progress == Progress::Made);
        }
        Err(failure) => failure,
    };
    caller.services.metrics.job_failures.inc();
    // Pauses grow to a minute, so a long outage is mentioned about once an hour.
    if lease.failures % 60 == 0 {
        let org = caller.tenant.org_id();
        tracing::warn!(%org, error = %failure, "reprocessing failed, and is retried with growing pauses");
    }
    lease.give_back(&caller.tenant, false).await?;
    Ok(false)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Made,
    NothingToDo,
    /// Every row that was next is locked, or has changed.
    Blocked,
}

struct Reprocess<'a> {
    caller: &'a Caller,
    lease: &'a Lease,
}

struct Plan {
    rows: Vec<Stored>,
    /// The memories among them that are to get a vector for each passage.
    unsplit: HashSet<Uuid>,
    /// The rescan's rows among them, in order.
    scanned: Vec<RescanPosition>,
    /// The rows that needed a change and could not get it.
    left: HashSet<RescanPosition>,
    /// No rows follow the rescan's.
    is_last: bool,
    has_changes: bool,
    has_lease: bool,
    /// The embedder's failure, if it failed.
    embedded: Result<()>,
}

impl Reprocess<'_> {
    /// Smaller batches after a failure get past a row, or a load, that a service cannot take.
    fn size(&self, full: usize) -> usize {
        (full >> self.lease.failures.min(5)).max(1)
    }
}

impl Write for Reprocess<'_> {
    type Plan = Plan;
    /// The inner error is of a batch that was committed all the same.
    type Output = Result<Progress>;

    const MAY_BE_REFUSED: bool = false;

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        let mut rows = match self.lease.after {
            Some(after) => due::following(tx, after, self.size(RESCAN_BATCH)).await?,
            None => Vec::new(),
        };
        // A long memory takes as long to embed as many short ones, and the batch must end within its lease.
        let mut bytes = 0;
        let is_cut = |row: &Stored| {
            bytes += row.memory.text.content.len();
            bytes > self.size(RESCAN_BYTES)
        };
        let last = rows
            .iter()
            .position(is_cut)
            .filter(|_| self.lease.rescan.reindex);
        let is_last = last.is_none() && rows.len() < self.size(RESCAN_BATCH);
        rows.truncate(last.map_or(usize::MAX, |last| last + 1));
        let scanned = rows.iter().map(Stored::key).collect();
        let unsplit = if self.lease.rescan.reindex {
            due::lacking_passages(tx, &rows).await?
        } else {
            HashSet::new()
        };
        rows.extend(due::pending(tx, self.size(PENDING_BATCH)).await?);
        Ok(Plan {
            rows,
            unsplit,
            scanned,
            left: HashSet::new(),
            is_last,
            has_changes: false,
            has_lease: false,
            embedded: Ok(()),
        })
    }

    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let rows = std::mem::take(&mut plan.rows);
        let mut entries = examine(self.caller, settings.clone(), self.lease.rescan, rows).await?;
        for entry in entries
            .iter_mut()
            .filter(|entry| !entry.is_past() && plan.unsplit.contains(&entry.memory.id))
        {
            entry.reindex = Reindex::All;
        }
        Ok(entries)
    }

    /// What was caught is quarantined even while the embedder is down.
    fn embedder_failed(&self, plan: &mut Plan, error: Error) -> Result<()> {
        plan.embedded = Err(error);
        Ok(())
    }

    async fn confirm(
        &self,
        plan: &mut Plan,
        tx: &WriteTx,
        entries: &mut Vec<Entry>,
    ) -> Result<bool> {
        plan.has_lease = self.lease.is_held(tx).await?;
        // Never waiting for a row rules out deadlock.
        let unchanged = pipeline::lock_unchanged(tx, entries, true).await?;
        entries.retain(|entry| {
            let key = entry.replaced().map(Stored::key).unwrap_or_default();
            let is_ready = plan.has_lease && !entry.lacks_vector() && unchanged.contains(&key);
            plan.left.extend((!is_ready).then_some(key));
            is_ready
        });
        plan.has_changes = !entries.is_empty();
        Ok(true)
    }

    /// Names the memories that have just gone into quarantine.
    fn audit(&self, _: &Plan, entries: &[Entry]) -> impl IntoIterator<Item = audit::Entry> + Send {
        let caught = entries
            .iter()
            .filter(|entry| !entry.is_findable())
            .filter_map(Entry::replaced);
        let ids = Vec::from_iter(
            caught
                .filter(|old| !old.is_past && !old.is_in_quarantine())
                .map(|old| old.memory.id),
        );
        let entry = audit::Entry::new("memory.quarantine").detail(json!({"count": ids.len()}));
        (!ids.is_empty()).then(|| entry.subjects(ids))
    }

    async fn finish(&self, plan: Plan, tx: &WriteTx, _: Vec<Row>) -> Result<Self::Output> {
        if !plan.has_lease {
            return Ok(Ok(Progress::Made));
        }
        let done = plan
            .scanned
            .iter()
            .take_while(|key| !plan.left.contains(key))
            .count();
        let is_finished = self.lease.after.is_some() && done == plan.scanned.len() && plan.is_last;
        if is_finished {
            lease::finish_rescan(tx).await?;
        } else if let Some(last) = plan.scanned[..done].last() {
            lease::advance(tx, *last).await?;
        }
        Ok(plan.embedded.map(|()| {
            if is_finished || done > 0 || plan.has_changes {
                Progress::Made
            } else if plan.left.is_empty() {
                Progress::NothingToDo
            } else {
                Progress::Blocked
            }
        }))
    }
}
