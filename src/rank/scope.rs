//! The memories that one search ranks, numbered from 0 through all their working sets.

use std::sync::Arc;

use super::{block::Block, item::Item, set::WorkingSet};

/// One partition's memories, or those of a large one that could make the page.
pub struct Source {
    pub set: WorkingSet,
    /// Given if `set` is not all of the partition.
    pub census: Option<Census>,
}

/// What scores need to know of the memories that a [`Source`] leaves out.
pub struct Census {
    pub size: usize,
    /// For each of the question's terms, how many memories hold it.
    pub holders: Vec<usize>,
    /// Memories that stand for all the rest.
    pub sample: WorkingSet,
}

impl Source {
    /// How much a scan of it reads.
    pub fn bytes(&self) -> usize {
        self.set.blocks.iter().map(|block| block.bytes()).sum()
    }

    pub(super) fn size(&self) -> usize {
        self.census
            .as_ref()
            .map_or(self.set.size(), |census| census.size)
    }

    /// The blocks that statistics come from, and how many memories each of their items stands for.
    pub(super) fn background(&self) -> (&[Arc<Block>], f64) {
        let set = self
            .census
            .as_ref()
            .map_or(&self.set, |census| &census.sample);
        (&set.blocks, self.size() as f64 / set.size().max(1) as f64)
    }
}

pub(super) struct Scope {
    pub sources: Vec<Source>,
    /// Every source's blocks, each with the place of its first item.
    pub blocks: Vec<(usize, Arc<Block>)>,
    pub places: usize,
}

impl Scope {
    pub fn new(sources: Vec<Source>) -> Self {
        let (mut blocks, mut places) = (Vec::new(), 0);
        for block in sources.iter().flat_map(|source| &source.set.blocks) {
            blocks.push((places, block.clone()));
            places += block.items.len();
        }
        Self {
            sources,
            blocks,
            places,
        }
    }

    /// The block that has a place, and the item's number in it.
    pub fn find(&self, place: usize) -> (&Block, usize) {
        let (start, block) =
            &self.blocks[self.blocks.partition_point(|(start, _)| *start <= place) - 1];
        (block, place - start)
    }

    pub fn item(&self, place: usize) -> &Item {
        let (block, at) = self.find(place);
        &block.items[at]
    }

    /// How many memories the statistics are of.
    pub fn size(&self) -> usize {
        self.sources.iter().map(Source::size).sum()
    }

    /// Each source's [`Source::background`].
    pub fn background(&self) -> impl Iterator<Item = (&[Arc<Block>], f64)> {
        self.sources.iter().map(Source::background)
    }
}
