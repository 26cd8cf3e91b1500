//! A run of a working set's items, laid out to be scanned. They never change once it is packed.

use super::{
    item::{Item, Loaded},
    keys::Key,
    verdicts::{self, Verdicts},
};

/// The most items that a posting can tell apart.
pub(super) const MAX_ITEMS: usize = 2048;

/// That an item is filed under a key.
#[derive(Clone, Copy)]
pub(super) struct Posting {
    pub item: u16,
    pub frequency: u8,
}

pub(super) struct Block {
    pub items: Vec<Item>,
    pub vectors: Vec<i16>,
    /// For each item, how many vectors it and those before it have.
    pub vector_ends: Vec<u32>,
    /// The sum of each item's first vector.
    pub vector_sum: Vec<i32>,
    /// Each key once, and where its postings end.
    pub keys: Vec<Key>,
    posting_ends: Vec<u32>,
    postings: Vec<Posting>,
    pub total_length: u64,
    pub soonest_expiry: i64,
    pub stamp: i64,
    verdicts: Verdicts,
}

impl Block {
    pub fn pack(loaded: &[Loaded], dimension: usize) -> Self {
        let items = Vec::from_iter(loaded.iter().map(|one| one.item));
        let mut vectors = Vec::with_capacity(loaded.iter().map(|one| one.vectors.len()).sum());
        let (mut vector_ends, mut vector_sum) =
            (Vec::with_capacity(items.len()), vec![0; dimension]);
        let mut filed = Vec::with_capacity(loaded.iter().map(|one| one.keys.len()).sum());
        for (at, one) in loaded.iter().enumerate() {
            vectors.extend_from_slice(&one.vectors[..one.vectors.len() / dimension * dimension]);
            vector_ends.push((vectors.len() / dimension) as u32);
            vector_sum
                .iter_mut()
                .zip(&one.vectors)
                .for_each(|(sum, value)| *sum += i32::from(*value));
            // As one number each, because those sort fastest.
            filed.extend(one.keys.iter().map(|&(key, frequency)| {
                u64::from(key) << 32 | (at as u64) << 8 | u64::from(frequency)
            }));
        }
        filed.sort_unstable();
        let (mut keys, mut posting_ends, mut end) = (Vec::new(), Vec::new(), 0);
        for same in filed.chunk_by(|a, b| a >> 32 == b >> 32) {
            end += same.len() as u32;
            keys.push((same[0] >> 32) as Key);
            posting_ends.push(end);
        }
        keys.shrink_to_fit();
        posting_ends.shrink_to_fit();
        Self {
            postings: filed
                .iter()
                .map(|&one| Posting {
                    item: (one >> 8) as u16,
                    frequency: one as u8,
                })
                .collect(),
            verdicts: Verdicts::default(),
            total_length: items.iter().map(|item| u64::from(item.length)).sum(),
            soonest_expiry: items
                .iter()
                .map(|item| item.expires_at)
                .min()
                .unwrap_or(i64::MAX),
            stamp: items
                .iter()
                .fold(0, |stamp, item| stamp ^ item.token_hash()),
            items,
            vectors,
            vector_ends,
            vector_sum,
            keys,
            posting_ends,
        }
    }

    pub fn unpack(&self) -> Vec<Loaded> {
        let usual = 2 * self.postings.len() / self.items.len().max(1);
        let each = |(at, item): (usize, &Item)| Loaded {
            item: *item,
            keys: Vec::with_capacity(usual),
            vectors: self.vectors_of(at).to_vec(),
        };
        let mut loaded = Vec::from_iter(self.items.iter().enumerate().map(each));
        for (at, key) in self.keys.iter().enumerate() {
            for posting in self.postings(at) {
                loaded[usize::from(posting.item)]
                    .keys
                    .push((*key, posting.frequency));
            }
        }
        loaded
    }

    /// The postings of the key at this place in `keys`, in the order of their items.
    pub fn postings(&self, key: usize) -> &[Posting] {
        &self.postings[span(&self.posting_ends, key)]
    }

    /// An item's vectors, end to end.
    pub fn vectors_of(&self, item: usize) -> &[i16] {
        let (span, dimension) = (span(&self.vector_ends, item), self.vector_sum.len());
        &self.vectors[span.start * dimension..span.end * dimension]
    }

    /// Lends its items' verdicts under a filter.
    pub fn verdicts<T>(&self, filter: u64, visit: impl FnOnce(&mut [Option<bool>]) -> T) -> T {
        self.verdicts.under(filter, self.items.len(), visit)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.items)
            + size_of_val(&*self.vectors)
            + size_of_val(&*self.postings)
            + verdicts::FILTERS * self.items.len()
            + 4 * (self.vector_ends.len() + self.vector_sum.len() + 2 * self.keys.len())
    }
}

/// From the end before this one to this one.
pub(super) fn span(ends: &[u32], at: usize) -> std::ops::Range<usize> {
    at.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[at] as usize
}
