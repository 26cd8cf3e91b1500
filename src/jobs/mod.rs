//! Background work. Postgres says which orgs have some, and each is entered through the hook.

mod schedule;

use std::collections::HashSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::error::Result;
use crate::memory::write::reprocess;
use crate::memory::{search, sweep};
use crate::request::{Caller, Services};
use crate::tenant::{Tenancy, TenantCtx, WriteTx};
use crate::{audit, erasure};
use crate::{extraction, memory::retention};

/// A job that an org has something for.
type Work = (Uuid, Job);

/// The names are those that `due_work()` returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Job {
    AuditSeal,
    Outbox,
    Expiry,
    Erasure,
    Reprocess,
    VectorIndex,
    Retention,
    Extraction,
}

impl Job {
    /// Does one bounded batch, and says whether another should follow at once.
    async fn batch(self, caller: &Caller) -> Result<bool> {
        let Some(tx) = self.claim(&caller.tenant).await? else {
            return Ok(false);
        };
        let worked = match self {
            Self::AuditSeal => audit::seal(&tx).await?,
            Self::Outbox => sweep::outbox(&tx).await?,
            // Its steps have transactions of their own, and take turns by a lock on the erasure.
            Self::Erasure => {
                drop(tx);
                return erasure::resume(&caller.tenant).await;
            }
            Self::Retention => retention::apply_change(&tx).await?,
            Self::Extraction => return Box::pin(extraction::next(caller, tx)).await,
            Self::Expiry => sweep::expired(&tx).await?,
            // It waits for other services, so it trades the transaction for a lease.
            Self::Reprocess => return Box::pin(reprocess::batch(caller, tx)).await,
            Self::VectorIndex => search::maintain_index(&tx).await?,
        };
        tx.commit().await?;
        Ok(worked)
    }

    /// A transaction, unless another gateway is doing this job for this org.
    async fn claim(self, tenant: &TenantCtx) -> Result<Option<WriteTx>> {
        let tx = tenant.write();
        let claim = tx
            .sql("SELECT pg_try_advisory_xact_lock(2, hashtext($1::text || $2))")
            .bind(<&str>::from(self));
        Ok((claim.value().await? == Some(true)).then_some(tx))
    }
}

/// One gateway's share of the background work.
#[derive(Clone)]
pub struct Jobs {
    pub tenancy: Tenancy,
    pub services: Arc<Services>,
}

impl Jobs {
    /// Works until stopped.
    pub async fn run(self, stop: CancellationToken) {
        // While Postgres is away, the pool has already logged why.
        let due = || async { self.due().await.unwrap_or_default() };
        let batch = |(org, job): Work| {
            let caller = self.caller(org);
            async move { job.batch(&caller).await }
        };
        let metrics = &self.services.metrics;
        let both = futures::future::join(
            schedule::take_turns(due, batch, metrics),
            search::keep_checking(&self.tenancy, metrics),
        );
        stop.run_until_cancelled(both).await;
    }

    /// Does everything that is due now, and returns when none of it is left.
    pub async fn catch_up(&self) -> Result<()> {
        let mut seen = HashSet::new();
        loop {
            let mut worked = false;
            for (org, job) in self.due().await? {
                // A job's last batch may have made another job due.
                worked |= seen.insert((org, job));
                worked |= job.batch(&self.caller(org)).await?;
            }
            if !worked {
                return Ok(());
            }
        }
    }

    async fn due(&self) -> Result<Vec<Work>> {
        // A newer gateway's migration may name jobs that this one does not have.
        let due = self.tenancy.due_work().await?;
        Ok(due
            .into_iter()
            .filter_map(|(org, job)| Some((org, job.parse().ok()?)))
            .collect())
    }

    fn caller(&self, org: Uuid) -> Caller {
        Caller {
            tenant: self.tenancy.system(org),
            services: self.services.clone(),
        }
    }
}
