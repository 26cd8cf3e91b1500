//! Wakes an org's subscribers when its outbox has grown.
//!
//! One task for each org that has subscribers looks a few times a second. `NOTIFY` would make all
//! writers queue for one lock at commit, and `LISTEN` does not work through a transaction pooler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{OutboxMark, unseen};
use crate::error::{Code, Result};
use crate::tenant::{Tenancy, TenantCtx};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// A quiet subscriber still moves its place on, so that it never counts as behind.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
const MAX_SUBSCRIPTIONS: usize = 1000;

/// One gateway's watchers.
#[derive(Clone)]
pub struct Watchers {
    tenancy: Tenancy,
    orgs: Arc<Mutex<HashMap<Uuid, watch::Sender<()>>>>,
}

/// Tells one subscription when to read. It says nothing of what there is.
#[derive(Clone)]
pub struct Wakeups {
    grown: watch::Receiver<()>,
    begun: CancellationToken,
}

impl Wakeups {
    pub(super) fn begun(&self) {
        self.begun.cancel();
    }

    pub(super) async fn next(&mut self) {
        // The watcher outlives every receiver, and a timeout is as good as a wake-up.
        let _ = timeout(LONGEST_SLEEP, self.grown.changed()).await;
    }
}

impl Watchers {
    pub fn new(tenancy: Tenancy) -> Self {
        Self {
            tenancy,
            orgs: Arc::default(),
        }
    }

    /// `begun` is cancelled once the subscription has its starting point.
    pub fn watch(&self, org: Uuid, begun: CancellationToken) -> Result<Wakeups> {
        let mut orgs = self.orgs.lock();
        let sender = orgs.entry(org).or_insert_with(|| {
            let sender = watch::Sender::new(());
            tokio::spawn(self.clone().run(org, sender.clone()));
            sender
        });
        // Each subscription holds two receivers: its request's and its feed's.
        if sender.receiver_count() >= 2 * MAX_SUBSCRIPTIONS {
            return Err(Code::RateLimited.error(format!(
                "this org already has {MAX_SUBSCRIPTIONS} subscriptions on this gateway"
            )));
        }
        Ok(Wakeups {
            grown: sender.subscribe(),
            begun,
        })
    }

    async fn run(self, org: Uuid, sender: watch::Sender<()>) {
        let (tenant, mut seen) = (self.tenancy.system(org), None);
        loop {
            sleep(POLL_EVERY).await;
            {
                let mut orgs = self.orgs.lock();
                if sender.is_closed() {
                    orgs.remove(&org);
                    return;
                }
            }
            if has_grown(&tenant, &mut seen).await == Ok(true) {
                sender.send_replace(());
            }
        }
    }
}

async fn has_grown(tenant: &TenantCtx, seen: &mut Option<String>) -> Result<bool> {
    let tx = tenant.read();
    let (now, has_grown) = match seen {
        Some(seen) => {
            let select = format!(
                "SELECT pg_current_snapshot()::text, EXISTS (SELECT FROM memory_events WHERE {})",
                unseen()
            );
            tx.sql(select)
                .bind(seen.as_str())
                .value::<(String, bool)>()
                .await?
                .unzip()
        }
        None => (Some(OutboxMark::take(&tx).await?.snapshot), Some(true)),
    };
    *seen = now;
    Ok(has_grown == Some(true))
}
