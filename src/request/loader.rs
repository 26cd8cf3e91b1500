//! A snapshot's DataLoaders. A use case says how to fetch a kind of key, and asks for keys.

use super::Caller;
use crate::tenant::{OrgSettings, TenantCtx};
use futures::future::BoxFuture;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

use async_graphql::dataloader::{DataLoader, HashMapCache, Loader};

use super::dispatcher::Dispatcher;
use super::snapshot::WeakSnapshot;
use crate::error::{Error, Result};
use crate::request::Snapshot;

/// Something that is read in batches, and once for each snapshot.
pub trait LoaderKey: Clone + Eq + Hash + Send + Sync + 'static {
    /// A key that [`Self::fetch`] leaves out gets the default.
    type Value: Clone + Default + Send + Sync + 'static;

    /// Reads a batch. It may use [`Snapshot::load_all`], but not [`Snapshot::load`], which would
    /// wait for this very batch to end.
    fn fetch(
        snapshot: &Snapshot,
        keys: &[Self],
    ) -> impl Future<Output = Result<HashMap<Self, Self::Value>>> + Send;
}

/// Weak, because a batch that nobody waits for any more must not keep the transaction open.
impl<K: LoaderKey> Loader<K> for WeakSnapshot {
    type Value = K::Value;
    type Error = Error;

    async fn load(&self, keys: &[K]) -> Result<HashMap<K, K::Value>> {
        let Some(snapshot) = self.upgrade() else {
            return Ok(HashMap::new());
        };
        let mut found = K::fetch(&snapshot, keys).await?;
        // DataLoader caches only what it is given, and would ask for the rest again.
        for key in keys {
            found.entry(key.clone()).or_default();
        }
        Ok(found)
    }
}

pub(super) struct Loaders {
    /// Gathers the keys that separate fields ask for, until the request is idle.
    gathering: DataLoader<WeakSnapshot, HashMapCache>,
    /// For a caller who has its whole batch. A full batch skips DataLoader's timer thread.
    immediate: DataLoader<WeakSnapshot, HashMapCache>,
}

impl Loaders {
    pub(super) fn new(snapshot: WeakSnapshot, dispatcher: &Arc<Dispatcher>) -> Self {
        let (patient, prompt) = (dispatcher.clone(), dispatcher.clone());
        let gathering = DataLoader::with_cache(
            snapshot.clone(),
            move |batch| patient.run_when_idle(batch),
            HashMapCache::new(),
        );
        let immediate = DataLoader::with_cache(
            snapshot,
            move |batch| prompt.run_now(batch),
            HashMapCache::new(),
        );
        Self {
            gathering: gathering.delay(Duration::ZERO),
            immediate: immediate.max_batch_size(1),
        }
    }
}

impl Snapshot {
    /// One key's value, fetched together with those that the request's other fields ask for.
    pub(crate) async fn load<K: LoaderKey>(&self, key: K) -> Result<K::Value> {
        Ok(self
            .loaders()
            .gathering
            .load_one(key)
            .await?
            .unwrap_or_default())
    }

    /// Tells [`Self::load`] of a value that is already at hand.
    pub(crate) async fn feed<K: LoaderKey>(&self, key: K, value: K::Value) {
        self.loaders().gathering.feed_one(key, value).await;
    }

    /// These keys' values in the order given. Those not yet known are fetched at once, as one batch.
    pub(crate) async fn load_all<K: LoaderKey>(&self, keys: &[K]) -> Result<Vec<K::Value>> {
        let found = self
            .loaders()
            .immediate
            .load_many(keys.iter().cloned())
            .await?;
        Ok(keys
            .iter()
            .map(|key| found.get(key).cloned().unwrap_or_default())
            .collect())
    }
}

/// Reads for callers who have the same credential and binding, so that Postgres would tell each the same.
///
/// A batch has a snapshot of its own, which begins after all its keys were asked for. So sharing
/// it shows nobody anything older than a read of their own would.
pub struct SharedReads(DataLoader<Afresh>);

struct Afresh(Caller);

impl<K: LoaderKey> Loader<K> for Afresh {
    type Value = (K::Value, Arc<OrgSettings>);
    type Error = Error;

    async fn load(&self, keys: &[K]) -> Result<HashMap<K, Self::Value>> {
        let snapshot = Snapshot::new(self.0.clone());
        let read = async {
            Ok::<_, Error>((
                K::fetch(&snapshot, keys).await?,
                snapshot.tx().settings().await?,
            ))
        };
        let (mut found, settings) = snapshot.dispatcher().drive(read).await?;
        Ok(keys
            .iter()
            .map(|key| {
                (
                    key.clone(),
                    (found.remove(key).unwrap_or_default(), settings.clone()),
                )
            })
            .collect())
    }
}

impl SharedReads {
    /// A batch goes on gathering keys until it has one of the `turns`.
    pub fn new(Caller { tenant, services }: &Caller, turns: Arc<Semaphore>) -> Self {
        let in_turn = move |batch: BoxFuture<'static, ()>| {
            let turns = turns.clone();
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                batch.await
            })
        };
        let caller = Caller {
            tenant: tenant.for_all_alike(),
            services: services.clone(),
        };
        Self(DataLoader::new(Afresh(caller), in_turn).delay(Duration::ZERO))
    }

    /// `tenant` is the caller who asks, who is still held to its own end and address.
    pub(crate) async fn load<K: LoaderKey>(&self, tenant: &TenantCtx, key: K) -> Result<K::Value> {
        let (value, settings) = self
            .0
            .load_one(key)
            .await?
            .ok_or_else(|| Error::internal("a shared read gave no answer"))?;
        tenant.admit(&settings).map(|()| value)
    }
}
