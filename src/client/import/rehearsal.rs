//! Finds the repeats that a dry run cannot ask the gateway about: those of an earlier batch.
//!
//! Hashes of the earlier lines go into a chained hash table in a temporary file, so that memory
//! stays flat. A line repeats another if they agree on the fields that the later one gives, so
//! each line is filed once for every combination of fields that the input uses.

use std::{
    collections::BTreeSet,
    fs::File,
    hash::{BuildHasher, Hash, RandomState},
    io,
    os::unix::fs::FileExt,
};

use serde_json::Value;

use super::input::Input;

const FIELDS: usize = 5;
const BUCKETS: usize = 1 << 20;
/// The previous slot in the chain, whether this is the line's first slot, then its [`Hashes`].
const SLOT_BYTES: usize = 8 * (3 + FIELDS);

/// What a repeat must always share, then each field that it must share only if it gives it.
type Hashes = [u64; 1 + FIELDS];
/// Which of the fields a line gives.
type Given = [bool; FIELDS];

/// The memories that the dry run would have stored.
pub struct Rehearsal {
    hasher: RandomState,
    file: File,
    /// The newest slot of each chain. Slots are numbered from 1.
    heads: Vec<u64>,
    slots: u64,
    combinations: Vec<Given>,
}

impl Rehearsal {
    /// A rehearsal of nothing yet.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            hasher: RandomState::new(),
            file: tempfile::tempfile()?,
            heads: vec![0; BUCKETS],
            slots: 0,
            combinations: Vec::new(),
        })
    }

    /// Whether this repeats an earlier line, by the gateway's rule.
    pub fn repeats(&mut self, input: &Input) -> io::Result<bool> {
        let (given, hashes) = self.hash(input);
        if !self.combinations.contains(&given) {
            for slot in 1..=self.slots {
                if let (_, true, earlier) = self.read(slot)? {
                    self.append(given, false, earlier)?;
                }
            }
            self.combinations.push(given);
        }
        let wanted = key(given, hashes);
        let mut slot = self.heads[self.bucket(wanted)];
        while slot != 0 {
            let (previous, _, earlier) = self.read(slot)?;
            if key(given, earlier) == wanted {
                return Ok(true);
            }
            slot = previous;
        }
        Ok(false)
    }

    /// Notes a line that would be stored. [`Self::repeats`] must have been asked about it.
    pub fn store(&mut self, input: &Input) -> io::Result<()> {
        let (_, hashes) = self.hash(input);
        (0..self.combinations.len())
            .try_for_each(|at| self.append(self.combinations[at], at == 0, hashes))
    }

    fn hash(&self, input: &Input) -> (Given, Hashes) {
        let core = self.hasher.hash_one((
            input.agent_id,
            &input.actor_id,
            &input.session_id,
            &input.content,
            input.expires_at,
        ));
        let metadata = input.metadata.as_ref().map(|raw| {
            let mut value: Value = serde_json::from_str(raw.get()).unwrap_or_default();
            value.sort_all_objects();
            value.to_string()
        });
        let labels = match (&input.labels, &input.category) {
            (Some(labels), _) => Some(
                labels
                    .iter()
                    .map(|label| (label.category.as_str(), label.confidence.to_bits()))
                    .collect(),
            ),
            (None, category) => category
                .as_deref()
                .map(|category| BTreeSet::from([(category, 1_f64.to_bits())])),
        };
        let vector = input.embedding.as_ref().map(|vector| {
            vector
                .iter()
                .map(|&x| (x as f32).to_bits())
                .collect::<Vec<_>>()
        });
        let fields = [
            self.field(labels, BTreeSet::from([("FACTUAL", 1_f64.to_bits())])),
            self.field(input.tags.as_deref(), &[][..]),
            self.field(metadata.as_deref(), "{}"),
            self.field(input.observed_at.map(|at| at.timestamp_micros()), i64::MIN),
            self.field(vector, Vec::new()),
        ];
        (
            fields.map(|(is_given, _)| is_given),
            std::array::from_fn(|at| if at == 0 { core } else { fields[at - 1].1 }),
        )
    }

    /// Whether the field was given, and the hash of what would be stored.
    fn field<T: Hash>(&self, given: Option<T>, default: T) -> (bool, u64) {
        (
            given.is_some(),
            self.hasher.hash_one(given.unwrap_or(default)),
        )
    }

    fn bucket(&self, key: Hashes) -> usize {
        self.hasher.hash_one(key) as usize % BUCKETS
    }

    fn append(&mut self, given: Given, is_first: bool, hashes: Hashes) -> io::Result<()> {
        let bucket = self.bucket(key(given, hashes));
        let words = [self.heads[bucket], u64::from(is_first)]
            .into_iter()
            .chain(hashes);
        let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
        self.file
            .write_all_at(&bytes, self.slots * SLOT_BYTES as u64)?;
        self.slots += 1;
        self.heads[bucket] = self.slots;
        Ok(())
    }

    fn read(&self, slot: u64) -> io::Result<(u64, bool, Hashes)> {
        let mut bytes = [0; SLOT_BYTES];
        self.file
            .read_exact_at(&mut bytes, (slot - 1) * SLOT_BYTES as u64)?;
        let word = |at: usize| u64::from_ne_bytes(bytes.as_chunks().0[at]);
        Ok((
            word(0),
            word(1) == 1,
            std::array::from_fn(|at| word(2 + at)),
        ))
    }
}

/// The hashes, with those of the fields that are not given left blank.
fn key(given: Given, hashes: Hashes) -> Hashes {
    std::array::from_fn(|at| {
        if at == 0 || given[at - 1] {
            hashes[at]
        } else {
            0
        }
    })
}
