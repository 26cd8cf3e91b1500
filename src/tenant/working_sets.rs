//! The working sets that this gateway holds, within a budget of memory.
//!
//! Nothing here decides who sees what. A set is handed out only for a stamp that equals its own.

use std::{
    collections::{BinaryHeap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use uuid::Uuid;

use super::{Partition, Stamp, Tenancy, TenantCtx};
use crate::{metrics::Metrics, rank::WorkingSet};

/// The budget, unless a setting gives another.
pub const DEFAULT_SEARCH_MEMORY_MB: u32 = 1024;
/// How many versions of a set are kept, for searches whose snapshots are a moment older.
const VERSIONS: usize = 3;
/// What a set takes beside its blocks.
const OVERHEAD: usize = 1024;
/// How many large sets may be loading at once. Until they are held, the budget does not count them.
const LARGE_LOADS: usize = 2;

pub(super) struct WorkingSets {
    budget: usize,
    held: Mutex<Held>,
    large_loads: Semaphore,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Held {
    orgs: HashMap<Uuid, HashMap<Partition, Entry>>,
    bytes: usize,
}

struct Entry {
    slot: Arc<Slot>,
    bytes: usize,
    used: Instant,
}

/// One partition's place. Those who have it can use its sets even if the budget has no room for them.
#[derive(Default)]
pub struct Slot {
    /// Newest first.
    versions: Mutex<Vec<WorkingSet>>,
    /// Held by the one caller who loads, while the others wait for what it gets.
    pub loading: tokio::sync::Mutex<()>,
}

impl Slot {
    /// The set that has exactly the rows which this stamp is of.
    pub fn matching(&self, stamp: Stamp) -> Option<WorkingSet> {
        self.versions
            .lock()
            .iter()
            .find(|set| Stamp::of(set) == stamp)
            .cloned()
    }

    /// A set that may be stale, to be brought up to date.
    pub fn latest(&self) -> Option<WorkingSet> {
        self.versions.lock().first().cloned()
    }
}

impl WorkingSets {
    pub fn new(megabytes: u32, metrics: Arc<Metrics>) -> Self {
        Self {
            budget: (megabytes as usize) << 20,
            held: Mutex::default(),
            large_loads: Semaphore::new(LARGE_LOADS),
            metrics,
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Held) -> T) -> T {
        let mut held = self.held.lock();
        let outcome = change(&mut held);
        if held.bytes > self.budget {
            // Some way below the budget, so that this is seldom needed.
            held.shrink_to(self.budget - self.budget / 16);
        }
        self.metrics.working_set_bytes.set(held.bytes as i64);
        outcome
    }
}

impl Held {
    fn remove(&mut self, org: Uuid, partition: &Partition) {
        if let Some(entries) = self.orgs.get_mut(&org) {
            self.bytes -= entries.remove(partition).map_or(0, |entry| entry.bytes);
            if entries.is_empty() {
                self.orgs.remove(&org);
            }
        }
    }

    /// Whichever org holds the most gives up the set that it has used least lately. So an org may
    /// fill a budget that others leave free, and can never push out one that holds less.
    fn shrink_to(&mut self, bytes: usize) {
        let total = |entries: &HashMap<Partition, Entry>| {
            entries.values().map(|entry| entry.bytes).sum::<usize>()
        };
        let mut largest = BinaryHeap::from_iter(
            self.orgs
                .iter()
                .map(|(org, entries)| (total(entries), *org)),
        );
        let mut queues = HashMap::new();
        while self.bytes > bytes
            && let Some((total, org)) = largest.pop()
        {
            let queue = queues.entry(org).or_insert_with(|| {
                let mut queue = Vec::from_iter(
                    self.orgs[&org]
                        .iter()
                        .map(|(partition, entry)| (entry.used, entry.bytes, partition.clone())),
                );
                queue.sort_unstable_by_key(|(used, ..)| std::cmp::Reverse(*used));
                queue
            });
            if let Some((_, freed, partition)) = queue.pop() {
                self.remove(org, &partition);
                largest.push((total - freed, org));
            }
        }
    }
}

/// A handle that can name only its own org's sets.
pub struct OrgSets<'a> {
    sets: &'a WorkingSets,
    org: Uuid,
}

impl TenantCtx {
    /// This org's working sets.
    pub fn working_sets(&self) -> OrgSets<'_> {
        OrgSets {
            sets: &self.stores.working_sets,
            org: self.org,
        }
    }
}

impl Tenancy {
    /// The orgs that this gateway holds a set of.
    pub fn orgs_with_working_sets(&self) -> Vec<Uuid> {
        self.0
            .working_sets
            .held
            .lock()
            .orgs
            .keys()
            .copied()
            .collect()
    }
}

impl OrgSets<'_> {
    /// A partition's slot, for a search.
    pub fn slot(&self, partition: &Partition) -> Arc<Slot> {
        let mut held = self.sets.held.lock();
        let entry = held
            .orgs
            .entry(self.org)
            .or_default()
            .entry(partition.clone());
        let entry = entry.or_insert_with(|| Entry {
            slot: Arc::default(),
            bytes: 0,
            used: Instant::now(),
        });
        entry.used = Instant::now();
        entry.slot.clone()
    }

    /// Every slot, with how long ago a search last used it.
    pub fn all(&self) -> Vec<(Partition, Arc<Slot>, Duration)> {
        let held = self.sets.held.lock();
        let entries = held.orgs.get(&self.org).into_iter().flatten();
        entries
            .map(|(partition, entry)| (partition.clone(), entry.slot.clone(), entry.used.elapsed()))
            .collect()
    }

    /// Makes a set its slot's latest.
    pub fn keep(&self, partition: &Partition, slot: &Arc<Slot>, set: WorkingSet) {
        self.store(partition, slot, set, VERSIONS);
    }

    /// The same, and drops the earlier versions, which may have what has since been forgotten.
    pub fn keep_only(&self, partition: &Partition, slot: &Arc<Slot>, set: WorkingSet) {
        self.store(partition, slot, set, 1);
    }

    fn store(&self, partition: &Partition, slot: &Arc<Slot>, set: WorkingSet, most: usize) {
        let mut versions = slot.versions.lock();
        versions.insert(0, set);
        versions.truncate(most);
        let bytes = OVERHEAD + WorkingSet::bytes_of(&versions);
        self.sets.change(|held| {
            let entry = held
                .orgs
                .get_mut(&self.org)
                .and_then(|entries| entries.get_mut(partition));
            match entry.filter(|entry| Arc::ptr_eq(&entry.slot, slot)) {
                Some(entry) if bytes <= self.sets.budget => {
                    held.bytes = held.bytes + bytes - std::mem::replace(&mut entry.bytes, bytes)
                }
                Some(_) => held.remove(self.org, partition),
                None => {}
            }
        });
    }

    pub fn discard(&self, partition: &Partition) {
        self.sets.change(|held| held.remove(self.org, partition));
    }

    /// Waits for a turn to load a large set.
    pub async fn turn_to_load(&self) -> Option<SemaphorePermit<'_>> {
        self.sets.large_loads.acquire().await.ok()
    }
}
