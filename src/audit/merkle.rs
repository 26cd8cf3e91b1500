//! Merkle trees as RFC 6962 defines them, over SHA-256.

use std::ops::Range;

use aws_lc_rs::digest::{Context, SHA256};

pub type Hash = [u8; 32];

pub(super) fn sha256(parts: &[&[u8]]) -> Hash {
    let mut digest = Context::new(&SHA256);
    parts.iter().for_each(|part| digest.update(part));
    digest
        .finish()
        .as_ref()
        .try_into()
        .expect("a SHA-256 digest has 32 bytes")
}

/// The hash of a leaf's data.
pub fn leaf_hash(data: &[u8]) -> Hash {
    sha256(&[&[0], data])
}

fn node_hash(left: &[u8], right: &[u8]) -> Hash {
    sha256(&[&[1], left, right])
}

/// Where the tree over these leaves, two or more, divides.
fn middle(leaves: &Range<u64>) -> u64 {
    leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2())
}

/// The whole subtrees, largest first, that make up the node over these leaves.
pub(super) fn whole_subtrees(mut leaves: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = leaves.start;
        leaves.start += 1 << (leaves.end - start).checked_ilog2()?;
        Some(start..leaves.start)
    })
}

/// The hash of a node, from those of its whole subtrees.
pub(super) fn join(subtrees: &[Hash]) -> Hash {
    subtrees
        .iter()
        .copied()
        .rev()
        .reduce(|right, left| node_hash(&left, &right))
        .unwrap_or_else(|| sha256(&[]))
}

/// All that is needed to extend a tree: the hashes of its whole subtrees, largest first.
#[derive(Default)]
pub(super) struct Frontier {
    pub size: u64,
    pub subtrees: Vec<Hash>,
}

impl Frontier {
    /// Adds a leaf, and returns the hash of each whole subtree that ends with it, smallest first.
    pub fn push(&mut self, leaf: Hash) -> Vec<Hash> {
        let (mut completed, mut top) = (vec![leaf], leaf);
        let merged = self.subtrees.len() - self.size.trailing_ones() as usize;
        for left in self.subtrees.drain(merged..).rev() {
            top = node_hash(&left, &top);
            completed.push(top);
        }
        self.subtrees.push(top);
        self.size += 1;
        completed
    }

    pub fn root(&self) -> Hash {
        join(&self.subtrees)
    }
}

/// Walks down from the root towards `leaf` until `stop` holds. Returns the node it stopped at, and
/// the siblings that it passed, lowest first.
fn descend(
    size: u64,
    leaf: u64,
    stop: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut node, mut siblings) = (0..size, Vec::new());
    while !stop(&node) {
        let (left, right) = (node.start..middle(&node), middle(&node)..node.end);
        let (next, sibling) = if left.contains(&leaf) {
            (left, right)
        } else {
            (right, left)
        };
        siblings.insert(0, sibling);
        node = next;
    }
    (node, siblings)
}

/// The nodes, as ranges of leaves, whose hashes prove that a leaf is in the tree of `size` leaves.
pub(super) fn inclusion_path(index: u64, size: u64) -> Option<Vec<Range<u64>>> {
    (index < size).then(|| descend(size, index, |node| node.end - node.start == 1).1)
}

/// The nodes whose hashes prove that the tree of `new` leaves extends that of `old`. The first is
/// the largest that ends where the old tree did, unless that is the old tree itself.
pub(super) fn consistency_path(old: u64, new: u64) -> Option<Vec<Range<u64>>> {
    (0 < old && old <= new).then(|| {
        let (last_shared, siblings) = descend(new, old - 1, |node| node.end == old);
        (last_shared.start > 0)
            .then_some(last_shared)
            .into_iter()
            .chain(siblings)
            .collect()
    })
}

/// Whether `proof` shows that the leaf with this hash is at `index` in the tree with this root.
pub fn verify_inclusion(
    index: u64,
    size: u64,
    leaf_hash: &[u8],
    proof: &[Vec<u8>],
    root: &[u8],
) -> bool {
    let (Some(path), Ok(leaf)) = (inclusion_path(index, size), Hash::try_from(leaf_hash)) else {
        return false;
    };
    let climb = |below: Hash, (node, hash): (&Range<u64>, &Vec<u8>)| {
        if node.start < index {
            node_hash(hash, &below)
        } else {
            node_hash(&below, hash)
        }
    };
    is_well_formed(proof, &path) && path.iter().zip(proof).fold(leaf, climb) == root
}

/// Whether `proof` shows that the new tree is the old one with leaves added. Every tree extends the
/// empty one, so there is nothing to prove of it, and such a proof is refused.
pub fn verify_consistency(
    old: u64,
    new: u64,
    old_root: &[u8],
    new_root: &[u8],
    proof: &[Vec<u8>],
) -> bool {
    let Some(path) = consistency_path(old, new).filter(|path| is_well_formed(proof, path)) else {
        return false;
    };
    let mut steps = path.iter().zip(proof).peekable();
    let starts_with_shared = old != new && !old.is_power_of_two();
    let shared = steps
        .next_if(|_| starts_with_shared)
        .map_or(old_root, |(_, hash)| hash);
    let (mut then, mut now) = (shared.to_vec(), shared.to_vec());
    for (node, hash) in steps {
        if node.end < old {
            (then, now) = (node_hash(hash, &then).into(), node_hash(hash, &now).into());
        } else {
            now = node_hash(&now, hash).into();
        }
    }
    then == old_root && now == new_root
}

fn is_well_formed(proof: &[Vec<u8>], path: &[Range<u64>]) -> bool {
    proof.len() == path.len() && proof.iter().all(|hash| hash.len() == size_of::<Hash>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition, with no shortcuts.
    fn root(leaves: Range<u64>) -> Hash {
        match leaves.end - leaves.start {
            1 => leaf_hash(&leaves.start.to_be_bytes()),
            _ => node_hash(
                &root(leaves.start..middle(&leaves)),
                &root(middle(&leaves)..leaves.end),
            ),
        }
    }

    fn prove(path: Option<Vec<Range<u64>>>) -> Vec<Vec<u8>> {
        path.unwrap()
            .into_iter()
            .map(|node| join(&whole_subtrees(node).map(root).collect::<Vec<_>>()).to_vec())
            .collect()
    }

    fn spoiled(proof: &[Vec<u8>]) -> Vec<Vec<Vec<u8>>> {
        let mut all = vec![[proof, &[vec![0; 32]]].concat()];
        for at in 0..proof.len() {
            let mut changed = proof.to_vec();
            changed[at][0] ^= 1;
            all.extend([changed, [&proof[..at], &proof[at + 1..]].concat()]);
        }
        all
    }

    #[test]
    fn the_empty_leaf_has_its_well_known_hash() {
        assert_eq!(
            hex::encode(leaf_hash(b"")),
            "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"
        );
    }

    #[test]
    fn every_proof_in_small_trees_verifies_and_no_spoiled_one_does() {
        let mut frontier = Frontier::default();
        for size in 1..=20 {
            frontier.push(root(size - 1..size));
            let top = root(0..size);
            assert_eq!(frontier.root(), top);
            for index in 0..size {
                let (leaf, proof) = (root(index..index + 1), prove(inclusion_path(index, size)));
                assert!(verify_inclusion(index, size, &leaf, &proof, &top));
                assert!(!verify_inclusion(index + 1, size, &leaf, &proof, &top));
                assert!(
                    spoiled(&proof)
                        .iter()
                        .all(|bad| !verify_inclusion(index, size, &leaf, bad, &top))
                );

                let (old, old_root, proof) = (
                    index + 1,
                    root(0..index + 1),
                    prove(consistency_path(index + 1, size)),
                );
                assert!(verify_consistency(old, size, &old_root, &top, &proof));
                assert!(!verify_consistency(old, size, &[0; 32], &top, &proof));
                assert!(
                    spoiled(&proof)
                        .iter()
                        .all(|bad| !verify_consistency(old, size, &old_root, &top, bad))
                );
            }
        }
    }
}
