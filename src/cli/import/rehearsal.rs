//! Finds the repeats that only a dry run cannot ask the gateway about: those of an earlier batch.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, Hash, RandomState},
    ops::Bound,
};

use serde_json::Value;

use super::input::Input;

const FIELDS: usize = 5;

/// Hashes of the memories that the dry run would have stored.
#[derive(Default)]
pub struct Rehearsal {
    hasher: RandomState,
    /// What a repeat must share, then each field that it must share only if it gives it.
    stored: BTreeSet<(u64, [u32; FIELDS])>,
}

impl Rehearsal {
    /// Whether this repeats an earlier line, by the gateway's rule. If not, it is now an earlier line.
    pub fn repeats(&mut self, input: &Input) -> bool {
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
        let is_repeat = self.has_match(core, &fields);
        if !is_repeat {
            self.stored.insert((core, fields.map(|(_, hash)| hash)));
        }
        is_repeat
    }

    /// Whether the field was given, and the hash of what would be stored.
    fn field<T: Hash>(&self, given: Option<T>, default: T) -> (bool, u32) {
        (
            given.is_some(),
            self.hasher.hash_one(given.unwrap_or(default)) as u32,
        )
    }

    /// Skips from one possible match to the next, so that many lines of one text stay cheap.
    fn has_match(&self, core: u64, fields: &[(bool, u32); FIELDS]) -> bool {
        let mut from = Bound::Included((core, [0; FIELDS]));
        while let Some(&(_, mut next)) = self
            .stored
            .range((from, Bound::Unbounded))
            .next()
            .filter(|found| found.0 == core)
        {
            let Some(at) = (0..FIELDS).find(|&at| fields[at].0 && fields[at].1 != next[at]) else {
                return true;
            };
            from = if next[at] < fields[at].1 {
                next[at..].fill(0);
                next[at] = fields[at].1;
                Bound::Included((core, next))
            } else {
                next[at..].fill(u32::MAX);
                Bound::Excluded((core, next))
            };
        }
        false
    }
}
