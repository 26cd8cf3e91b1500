//! What Postgres has said of a block's items under the filters that were used last.
//!
//! A filter tests only the row, and an item stands for one version of its row, so no verdict goes stale.

use parking_lot::Mutex;

/// How many filters a block has verdicts for. Each takes a byte an item.
pub(super) const FILTERS: usize = 16;

/// Each filter's digest, with whether each item passes, if that is known. The latest used is last.
#[derive(Default)]
pub(super) struct Verdicts(Mutex<Vec<(u64, Vec<Option<bool>>)>>);

impl Verdicts {
    /// Lends the verdicts on a block of `size` items.
    pub fn under<T>(
        &self,
        filter: u64,
        size: usize,
        visit: impl FnOnce(&mut [Option<bool>]) -> T,
    ) -> T {
        let mut all = self.0.lock();
        let mut verdicts = match all.iter().position(|(known, _)| *known == filter) {
            Some(at) => all.remove(at).1,
            None => vec![None; size],
        };
        let outcome = visit(&mut verdicts);
        if all.len() == FILTERS {
            all.remove(0);
        }
        all.push((filter, verdicts));
        outcome
    }
}
