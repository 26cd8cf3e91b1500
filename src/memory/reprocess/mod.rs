//! Takes stored rows through the write path again: those that direct SQL wrote, and all of an org's
//! after its policy, its language or the detector has changed.
//!
//! A batch takes a lease, reads, gives its connection back while it checks and embeds, and then
//! saves its findings for the rows that are still as it read them.

mod examine;
mod lease;
mod save;
mod stored;

use serde_json::json;

pub use self::lease::{Rescan, is_under_way, start_rescan};
use self::{examine::examine, lease::Lease};
pub(super) use self::{
    examine::{Finding, embed},
    save::save,
    stored::Stored,
};
use crate::{
    access::Caller,
    audit,
    error::{Code, Error, Result},
    memory::Status,
    tenant::WriteTx,
};

const PENDING_BATCH: usize = 32;
const RESCAN_BATCH: usize = 128;

/// Does one batch for the caller's org, and says whether it got anywhere.
pub async fn batch(caller: &Caller, tx: WriteTx) -> Result<bool> {
    let Some(lease) = Lease::take(tx).await? else {
        return Ok(false);
    };
    let worked = tokio::time::timeout(Lease::USABLE, work(caller, &lease)).await;
    let failure =
        match worked.unwrap_or_else(|_| Err(Code::Unavailable.error("a batch took too long"))) {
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

async fn work(caller: &Caller, lease: &Lease) -> Result<Progress> {
    let printer = caller.tenant.fingerprinter().await?;
    let look = caller.tenant.read();
    let settings = look.settings().await?;
    // Smaller batches after a failure get past a row, or a load, that a service cannot take.
    let size = |full: usize| (full >> lease.failures.min(5)).max(1);
    let mut rows = stored::pending(&look, size(PENDING_BATCH)).await?;
    let scanned = match lease.after {
        Some(after) => stored::following(&look, after, size(RESCAN_BATCH)).await?,
        None => Vec::new(),
    };
    drop(look);
    if rows.is_empty() && lease.after.is_none() {
        return Ok(Progress::NothingToDo);
    }
    let places: Vec<_> = scanned.iter().map(Stored::place).collect();
    rows.extend(scanned);

    let mut findings = examine(caller, settings.clone(), lease.rescan, rows).await?;
    // What was caught is quarantined even while the embedder is down.
    let embedded: Result<(), Error> = embed(caller, &mut findings).await;

    let tx = caller.tenant.write();
    if !lease.is_held(&tx).await? || tx.settings().await? != settings {
        return Ok(Progress::Made);
    }
    let ids = findings
        .iter()
        .map(|finding| finding.stored.memory.id)
        .collect();
    let now = stored::lock(&tx, ids).await?;
    let (ready, left): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| {
        let current = now.get(&finding.stored.memory.id);
        !finding.lacks_vector() && current.is_some_and(|current| finding.stored.is_still(current))
    });
    save(&tx, &printer, &ready).await?;

    let is_left = |place: stored::Place| left.iter().any(|finding| finding.stored.place() == place);
    let done = places.iter().take_while(|place| !is_left(**place)).count();
    let is_finished = lease.after.is_some() && done == places.len() && done < size(RESCAN_BATCH);
    if is_finished {
        lease::finish_rescan(&tx).await?;
    } else if let Some(place) = places[..done].last() {
        lease::advance(&tx, *place).await?;
    }
    record(&tx, &ready).await?;
    tx.commit().await?;
    embedded?;
    Ok(if is_finished || done > 0 || !ready.is_empty() {
        Progress::Made
    } else {
        Progress::Blocked
    })
}

/// An audit entry for the memories that have just gone into quarantine.
async fn record(tx: &WriteTx, saved: &[Finding]) -> Result<()> {
    let caught = saved
        .iter()
        .filter(|finding| finding.is_caught() && !finding.stored.is_past);
    let memories = caught.map(|finding| &finding.stored.memory);
    let ids: Vec<_> = memories
        .filter(|memory| memory.status != Status::Quarantined)
        .map(|memory| memory.id)
        .collect();
    if !ids.is_empty() {
        let detail = json!({"count": ids.len()});
        audit::Entry::new("memory.quarantine")
            .subjects(ids)
            .detail(detail)
            .record(tx)
            .await?;
    }
    Ok(())
}
