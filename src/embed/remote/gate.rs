//! Bounds one lane's requests in flight, in all and for each tenant.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use uuid::Uuid;

use crate::embed::{EmbedError, Lane};

/// How many tenants can use all their slots at once.
const FULL_SHARES: usize = 4;

pub(super) struct Gate {
    lane: Lane,
    slots_a_tenant: usize,
    slots: Semaphore,
    /// Only tenants with work in hand.
    tenants: Mutex<HashMap<Uuid, Share>>,
}

struct Share {
    texts: usize,
    slots: Arc<Semaphore>,
}

/// One call's place in its tenant's share, given back on drop.
pub(super) struct Ticket<'a> {
    gate: &'a Gate,
    tenant: Uuid,
    texts: usize,
    slots: Arc<Semaphore>,
}

impl Gate {
    pub(super) fn new(lane: Lane, slots_a_tenant: usize) -> Self {
        Self {
            lane,
            slots_a_tenant,
            slots: Semaphore::new(slots_a_tenant * FULL_SHARES),
            tenants: Mutex::default(),
        }
    }

    /// Admits a call of one or more texts, unless the tenant is past its share.
    pub(super) fn admit(&self, tenant: Uuid, texts: usize) -> Result<Ticket<'_>, EmbedError> {
        let mut tenants = self.tenants.lock();
        let share = tenants.entry(tenant).or_insert_with(|| Share {
            texts: 0,
            slots: Arc::new(Semaphore::new(self.slots_a_tenant)),
        });
        self.lane.admit(share.texts, texts)?;
        share.texts += texts;
        Ok(Ticket {
            gate: self,
            tenant,
            texts,
            slots: share.slots.clone(),
        })
    }
}

impl Ticket<'_> {
    /// Waits for leave to send one request. The tenant's own slot comes first, so that its
    /// backlog never stands in the common line.
    pub(super) async fn slot(&self) -> [SemaphorePermit<'_>; 2] {
        [self.slots.acquire().await, self.gate.slots.acquire().await]
            .map(|permit| permit.expect("the semaphores are never closed"))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut tenants = self.gate.tenants.lock();
        if let Some(share) = tenants.get_mut(&self.tenant) {
            share.texts -= self.texts;
            if share.texts == 0 {
                tenants.remove(&self.tenant);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn slots_are_bounded_for_each_tenant_and_in_all() {
        let gate = Gate::new(Lane::Query, 1);
        let tickets = [0, 1, 2, 3, 4].map(|n| gate.admit(Uuid::from_u128(n), 1).unwrap());
        let slot = |tenant: usize| tickets[tenant].slot().now_or_never();

        let first = slot(0).unwrap();
        assert!(slot(0).is_none());
        let _others = [1, 2, 3].map(|tenant| slot(tenant).unwrap());
        assert!(slot(4).is_none());
        drop(first);
        assert!(slot(4).is_some());
    }

    #[test]
    fn a_tenant_past_its_share_is_busy_until_a_call_ends() {
        let gate = Gate::new(Lane::Bulk, 1);
        let full = gate.admit(Uuid::nil(), Lane::Bulk.share()).unwrap();
        assert_eq!(gate.admit(Uuid::nil(), 2).err(), Some(EmbedError::Busy));
        assert!(gate.admit(Uuid::max(), 2).is_ok());
        drop(full);
        assert!(gate.tenants.lock().is_empty());
    }
}
