//! A working set: what ranking needs of some memories.

use rustc_hash::FxHashSet;
use std::sync::Arc;

use super::{
    block::{self, Block},
    item::{Item, Loaded},
};

/// It never changes. A changed copy shares the blocks that stay, so a search can go on with the old one.
#[derive(Clone)]
pub struct WorkingSet {
    /// In [`Item::order`], and none of them empty. No score depends on where one ends.
    pub(super) blocks: Vec<Arc<Block>>,
    pub(super) dimension: usize,
}

impl WorkingSet {
    /// An empty set, for vectors of this size.
    pub fn new(dimension: usize) -> Self {
        Self {
            blocks: Vec::new(),
            dimension,
        }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.blocks.iter().flat_map(|block| &block.items)
    }

    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.items.len()).sum()
    }

    /// The XOR of its items' token hashes.
    pub fn stamp(&self) -> i64 {
        self.blocks
            .iter()
            .fold(0, |stamp, block| stamp ^ block.stamp)
    }

    pub fn soonest_expiry(&self) -> i64 {
        self.blocks
            .iter()
            .map(|block| block.soonest_expiry)
            .min()
            .unwrap_or(i64::MAX)
    }

    /// The memory that several versions of a set take together.
    pub fn bytes_of(versions: &[Self]) -> usize {
        let mut seen = FxHashSet::default();
        let blocks = versions.iter().flat_map(|set| &set.blocks);
        blocks
            .filter(|block| seen.insert(Arc::as_ptr(block)))
            .map(|block| block.bytes())
            .sum()
    }

    /// A copy without the items that are `gone`, and with those `added`.
    pub fn changed(&self, gone: impl Fn(&Item) -> bool, mut added: Vec<Loaded>) -> Self {
        // A change repacks one block, and a scan looks at each block's keys. This keeps both cheap.
        let most = ((self.size() + added.len()) / 6).clamp(64, block::MAX_ITEMS);
        added.sort_unstable_by_key(|one| one.item.order());
        let mut added = added.into_iter().peekable();
        let mut changed = Self::new(self.dimension);
        let mut loose: Vec<Loaded> = Vec::new();
        for block in &self.blocks {
            let end = block.items.last().map(Item::order);
            let is_last = self
                .blocks
                .last()
                .is_some_and(|last| Arc::ptr_eq(last, block));
            loose.extend(std::iter::from_fn(|| {
                added.next_if(|one| is_last || Some(one.item.order()) <= end)
            }));
            if loose.is_empty() && !block.items.iter().any(&gone) {
                changed.blocks.push(block.clone());
                continue;
            }
            loose.extend(block.unpack().into_iter().filter(|one| !gone(&one.item)));
            // What is too little for a block of its own joins the next.
            if loose.len() >= most / 4 {
                changed.append(std::mem::take(&mut loose), most);
            }
        }
        loose.extend(added);
        changed.append(loose, most);
        changed
    }

    fn append(&mut self, mut loose: Vec<Loaded>, most: usize) {
        loose.sort_by_key(|one| one.item.order());
        let each = loose
            .len()
            .div_ceil(loose.len().div_ceil(most).max(1))
            .max(1);
        let blocks = loose
            .chunks(each)
            .map(|run| Arc::new(Block::pack(run, self.dimension)));
        self.blocks.extend(blocks);
    }
}
