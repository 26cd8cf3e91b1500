//! Background work. Postgres says which orgs have some, and each is entered through the hook.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    access::{Caller, Services},
    error::{Code, Error, Result},
    memory::{erase, reprocess, search, sweep},
    tenant::{Tenancy, TenantCtx, WriteTx},
};

const TICK: Duration = Duration::from_millis(300);
/// The pause after a failure that time alone is unlikely to mend, so that it does not flood the log.
const REST: Duration = Duration::from_secs(30);
/// Batches of one job that may run at once. Each job has its own, so a slow one delays no other.
const AT_ONCE: usize = 2;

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
}

impl Job {
    /// Does one bounded batch, and says whether another should follow at once.
    async fn batch(self, caller: &Caller) -> Result<bool> {
        let Some(tx) = self.claim(&caller.tenant).await? else {
            return Ok(false);
        };
        let worked = match self {
            Self::AuditSeal => crate::audit::seal(&tx).await?,
            Self::Outbox => sweep::outbox(&tx).await?,
            // Its steps have transactions of their own, and take turns by a lock on the erasure.
            Self::Erasure => {
                drop(tx);
                return erase::resume(&caller.tenant).await;
            }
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
    /// Works until stopped. Orgs take turns, a batch at a time.
    pub async fn run(self, stop: CancellationToken) {
        let (mut waiting, mut running) = (Vec::<(Uuid, Job)>::new(), HashSet::new());
        let mut resting = HashMap::<(Uuid, Job), Instant>::new();
        let mut batches = FuturesUnordered::new();
        let mut looks = std::pin::pin!(futures::stream::repeat(()).then(|()| async {
            tokio::time::sleep(TICK).await;
            // While Postgres is away, the pool has already logged why.
            self.due().await.unwrap_or_default()
        }));
        loop {
            tokio::select! {
                () = stop.cancelled() => return,
                Some(due) = looks.next() => {
                    resting.retain(|_, since| since.elapsed() < REST);
                    let known: HashSet<_> = waiting.iter().chain(&running).chain(resting.keys()).copied().collect();
                    waiting.extend(due.into_iter().filter(|work| !known.contains(work)));
                }
                Some((work, outcome)) = batches.next() => {
                    running.remove(&work);
                    match outcome {
                        Ok(true) => waiting.push(work),
                        Err(Error { code: Code::Internal, .. }) => drop(resting.insert(work, Instant::now())),
                        _ => {}
                    }
                }
            }
            waiting.retain(|&work @ (_, job)| {
                let can_start = running.iter().filter(|(_, other)| *other == job).count() < AT_ONCE;
                if can_start {
                    running.insert(work);
                    batches.push(self.attempt(work));
                }
                !can_start
            });
        }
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

    async fn due(&self) -> Result<Vec<(Uuid, Job)>> {
        // A newer gateway's migration may name jobs that this one does not have.
        let due = self.tenancy.due_work().await?;
        Ok(due
            .into_iter()
            .filter_map(|(org, job)| Some((org, job.parse().ok()?)))
            .collect())
    }

    async fn attempt(&self, work @ (org, job): (Uuid, Job)) -> ((Uuid, Job), Result<bool>) {
        let outcome = job.batch(&self.caller(org)).await.inspect_err(|error| {
            self.services.metrics.job_failures.inc();
            tracing::warn!(%org, ?job, %error, "a background job failed and will be tried again");
        });
        (work, outcome)
    }

    fn caller(&self, org: Uuid) -> Caller {
        Caller {
            tenant: self.tenancy.system(org),
            services: self.services.clone(),
        }
    }
}
