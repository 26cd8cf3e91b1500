//! Keeps one org's requests from crowding out another's: a share of each gateway, and any rate
//! that an operator has set.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use crate::{
    error::{Code, Result},
    tenant::TenantCtx,
};

/// The most requests of one org that a gateway reads, queues or runs at once.
const MAX_REQUESTS: usize = 256;
const WINDOW: Duration = Duration::from_secs(1);

/// Something for each org that is using it now.
pub(in crate::tenant) struct Shares<T>(Mutex<HashMap<Uuid, Weak<T>>>);

impl<T> Default for Shares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shares<T> {
    pub(in crate::tenant) fn of(&self, org: Uuid, new: impl FnOnce() -> T) -> Arc<T> {
        let mut orgs = self.0.lock();
        if let Some(share) = orgs.get(&org).and_then(Weak::upgrade) {
            return share;
        }
        if orgs.len() == orgs.capacity() {
            orgs.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(new());
        orgs.insert(org, Arc::downgrade(&share));
        share
    }
}

/// Requests a second, over all gateways together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rates {
    pub org: Option<u32>,
    pub keys: BTreeMap<Uuid, u32>,
}

impl Rates {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// An org, or one of its keys.
type Subject = (Uuid, Option<Uuid>);

pub(in crate::tenant) struct Fairness {
    requests: Shares<Semaphore>,
    /// As each org's last transaction here found them. A refused request costs Postgres nothing.
    rates: Cache<Uuid, Arc<Rates>>,
    /// This gateway's own counts, for while Redis is away.
    windows: Cache<Subject, Arc<Mutex<(Instant, u32)>>>,
}

impl Default for Fairness {
    fn default() -> Self {
        Self {
            requests: Shares::default(),
            rates: Cache::new(10_000),
            windows: Cache::new(10_000),
        }
    }
}

impl Fairness {
    pub(in crate::tenant) fn learn(&self, org: Uuid, rates: &Rates) {
        if self
            .rates
            .get(&org)
            .map_or(!rates.is_empty(), |known| *known != *rates)
        {
            self.rates.insert(org, Arc::new(rates.clone()));
        }
    }

    fn count_here(&self, subject: Subject) -> u32 {
        let fresh = || Ok::<_, std::convert::Infallible>(Arc::new(Mutex::new((Instant::now(), 0))));
        let Ok(window) = self.windows.get_or_insert_with(&subject, fresh);
        let (began, count) = &mut *window.lock();
        if began.elapsed() >= WINDOW {
            (*began, *count) = (Instant::now(), 0);
        }
        *count += 1;
        *count
    }
}

/// A request's place in its org's share. It is given back when dropped.
pub struct Turn {
    _place: OwnedSemaphorePermit,
}

impl TenantCtx {
    /// Lets one request in, or refuses it before it has cost anything.
    pub async fn take_turn(&self) -> Result<Turn> {
        let fairness = &self.stores.fairness;
        let share = (fairness.requests).of(self.org, || Semaphore::new(MAX_REQUESTS));
        let place = share.try_acquire_owned().map_err(|_| {
            Code::RateLimited.error(format!(
                "this org already has {MAX_REQUESTS} requests in progress; retry shortly"
            ))
        })?;
        if let Some(rates) = fairness.rates.get(&self.org) {
            // The key comes first, so that what it is refused does not use up its org's allowance.
            let of_key = self
                .key
                .and_then(|key| Some(("key", Some(key), *rates.keys.get(&key)?)));
            for (what, key, rate) in of_key
                .into_iter()
                .chain(rates.org.map(|rate| ("org", None, rate)))
            {
                let count = self.cache().count_request(key, WINDOW).await;
                if count.unwrap_or_else(|| fairness.count_here((self.org, key))) > rate {
                    return Err(Code::RateLimited.error(format!(
                        "this {what} is limited to {rate} requests a second"
                    )));
                }
            }
        }
        Ok(Turn { _place: place })
    }
}
