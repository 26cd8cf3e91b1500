//! Answers that this gateway has given a moment ago. Whoever reads one must have Postgres vouch for it.

use std::hash::{BuildHasher, Hash, RandomState};
use std::{any::Any, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use uuid::Uuid;

use super::{Tenancy, TenantCtx};

const BUDGET_BYTES: u64 = 32 << 20;

type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct Bytes;

impl Weighter<(Uuid, u64), Entry> for Bytes {
    fn weight(&self, _: &(Uuid, u64), (_, bytes): &Entry) -> u64 {
        *bytes as u64
    }
}

pub(super) struct Held(Cache<(Uuid, u64), Entry, Bytes>, RandomState);

impl Default for Held {
    fn default() -> Self {
        Self(
            Cache::with_weighter(2000, BUDGET_BYTES, Bytes),
            RandomState::new(),
        )
    }
}

impl TenantCtx {
    /// The digest of a question that a caller with this binding asks.
    pub(crate) fn question(&self, asked: impl Hash) -> u64 {
        self.stores.held.1.hash_one((&self.binding, asked))
    }

    /// What was last held for this org under the digest of a question.
    pub(crate) fn held<T: Any + Send + Sync>(&self, question: u64) -> Option<Arc<T>> {
        self.stores
            .held
            .0
            .get(&(self.org, question))?
            .0
            .downcast()
            .ok()
    }

    pub(crate) fn hold(&self, question: u64, answer: impl Any + Send + Sync, bytes: usize) {
        self.stores
            .held
            .0
            .insert((self.org, question), (Arc::new(answer), bytes));
    }
}

impl Tenancy {
    /// Held answers have text in them, which may have been forgotten since.
    pub fn drop_held_answers(&self) {
        self.0.held.0.clear();
    }
}
