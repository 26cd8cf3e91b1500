//! Which memories hold the question's terms, and what each is worth by BM25.

use rustc_hash::FxHashMap;

use super::{
    keys::{self, Key, Likeness},
    question::{Question, is_identifier},
    scope::Scope,
};

/// BM25's `k1`.
const SATURATION: f32 = 1.2;
/// A scope counts as this much larger, so that a word is not common just because the scope is tiny.
const ASSUMED_SIZE: f32 = 30.0;
/// A question counts as having this much more in it, in rare words, so that holding all of a
/// question of one word is not the certainty that holding all of a long one is.
const UNSAID: f32 = 1.5;
/// The bytes from which a term counts in full.
const SPECIFIC: f32 = 6.0;
/// What a term that is only like the question's is worth, if no memory has the term itself.
const ALIKE: f32 = 0.75;
/// The same if some memory has. It is then less likely to be misspelt, or cut short.
const PART_OF_KNOWN: f32 = 0.4;
const TYPO_OF_KNOWN: f32 = 0.25;
/// An identifier, or a list of keywords, picks memories out only if at most this many hold it.
const FEW: usize = 5;
/// The bits in the sieve that spares most keys a lookup.
const SIEVE: usize = 1 << 17;

/// That the memory at a place holds a term, or one like it.
#[derive(Clone, Copy)]
pub(super) struct Hold {
    pub place: u32,
    likeness: Likeness,
    frequency: u8,
    /// The term's share of the question's weight, as far as this memory has it.
    pub share: f32,
}

pub(super) struct Words {
    /// For each term, in the order of places.
    pub holds: Vec<Vec<Hold>>,
    /// The length of the vector of the terms' rarities. A share times this is a rarity.
    pub norm: f32,
    /// The sum of all the terms' shares.
    pub whole: f32,
    /// The part of that which no memory holds.
    pub unknown: f32,
    pub average_length: f32,
    /// The few memories that the question picks out, each with how surely, from 0 to 1.
    pub exact: FxHashMap<u32, f32>,
    /// The terms that are identifiers.
    identifiers: Vec<usize>,
}

impl Words {
    pub fn new(scope: &Scope, question: &Question) -> Self {
        let mut holds = find(scope, &question.terms);
        let size = scope.size() as f32 + ASSUMED_SIZE;
        let rarity = |holders: usize| {
            (1.0 + ((size - holders as f32).max(0.0) + 0.5) / (holders.max(1) as f32 + 0.5)).ln()
        };
        let holders = Vec::from_iter(
            holds
                .iter()
                .enumerate()
                .map(|(term, holds)| count(scope, term, holds)),
        );
        // Terms that nothing holds count here too, so matching a scrap of a question stays a weak match.
        // A short word is common in the language, and has many senses, however rare it is in the scope.
        let specific =
            |term: usize| ((question.terms[term].len() as f32 + 1.0) / (SPECIFIC + 1.0)).min(1.0);
        let of_term = |term: usize| {
            specific(term)
                * rarity(if holders[term] > 0 {
                    holders[term]
                } else {
                    holds[term].len()
                })
        };
        let rarities = Vec::from_iter((0..holds.len()).map(of_term));
        let unsaid = UNSAID * rarity(1);
        let norm = (rarities.iter().map(|rarity| rarity * rarity).sum::<f32>() + unsaid * unsaid)
            .sqrt()
            .max(f32::MIN_POSITIVE);
        for (term, holds) in holds.iter_mut().enumerate() {
            let alike = rarity(holds.len().max(holders[term])) * specific(term) / norm;
            for hold in holds {
                hold.share = match hold.likeness {
                    Likeness::Same => rarities[term] / norm,
                    _ if holders[term] == 0 => alike * ALIKE,
                    Likeness::Part => alike * PART_OF_KNOWN,
                    Likeness::Typo => alike * TYPO_OF_KNOWN,
                };
            }
        }
        let lengths = scope.background().map(|(blocks, weight)| {
            weight * blocks.iter().map(|block| block.total_length).sum::<u64>() as f64
        });
        let identifiers =
            Vec::from_iter((0..holds.len()).filter(|term| is_identifier(&question.terms[*term])));
        Self {
            norm,
            whole: (rarities.iter().sum::<f32>() + unsaid) / norm,
            unknown: rarities
                .iter()
                .zip(&holds)
                .filter(|(_, holds)| holds.is_empty())
                .map(|(rarity, _)| rarity / norm)
                .sum(),
            average_length: (lengths.sum::<f64>() as f32 / scope.size().max(1) as f32).max(1.0),
            exact: picked_out(&holds, &holders, &identifiers, question.is_keywords),
            identifiers,
            holds,
        }
    }

    /// Whether the question has identifiers, and the memory at this place none of them.
    pub fn lacks_identifiers(&self, place: usize) -> bool {
        let lacks = |term: &usize| within(&self.holds[*term], place..=place).next().is_none();
        !self.identifiers.is_empty() && self.identifiers.iter().all(lacks)
    }

    /// BM25's factor for how often a memory of this length holds a term. `b` is how much length counts.
    pub fn saturate(&self, hold: Hold, length: f32, b: f32) -> f32 {
        // Repeats must not lift a term that is only alike over the term itself.
        let frequency = if hold.likeness == Likeness::Same {
            f32::from(hold.frequency)
        } else {
            1.0
        };
        frequency * (SATURATION + 1.0)
            / (frequency + SATURATION * (1.0 - b + b * length / self.average_length))
    }
}

/// A term's holds at these places.
pub(super) fn within(
    holds: &[Hold],
    places: std::ops::RangeInclusive<usize>,
) -> impl Iterator<Item = Hold> {
    let first = holds.partition_point(|hold| (hold.place as usize) < *places.start());
    holds[first..]
        .iter()
        .copied()
        .take_while(move |hold| hold.place as usize <= *places.end())
}

/// For each term, the best way in which each memory holds it.
fn find(scope: &Scope, terms: &[String]) -> Vec<Vec<Hold>> {
    let (mut sieve, mut sought) = (
        vec![0u64; SIEVE / 64],
        Vec::<(Key, u8, Likeness)>::with_capacity(400 * terms.len()),
    );
    let bit = |key: Key| (key as usize % SIEVE / 64, 1 << (key % 64));
    for (at, term) in terms.iter().enumerate() {
        keys::each_sought(term, |key, likeness| {
            sieve[bit(key).0] |= bit(key).1;
            sought.push((key, at as u8, likeness));
        });
    }
    let (mut holds, mut seekers) = (
        vec![Vec::new(); terms.len()],
        FxHashMap::<Key, Vec<(u8, Likeness)>>::default(),
    );
    let mut passed = Vec::new();
    for (start, block) in scope.blocks.iter().filter(|_| !terms.is_empty()) {
        let through = block
            .keys
            .iter()
            .enumerate()
            .filter(|(_, key)| sieve[bit(**key).0] & bit(**key).1 != 0);
        passed.extend(through.map(|(at, key)| (*key, *start, block.postings(at))));
    }
    // Few of the thousands of misspellings are in the scope, so only those go into a table.
    seekers.extend(passed.iter().map(|(key, ..)| (*key, Vec::new())));
    for (key, term, likeness) in sought {
        if let Some(seekers) = seekers.get_mut(&key) {
            seekers.push((term, likeness));
        }
    }
    for (key, start, postings) in passed {
        for &(term, likeness) in &seekers[&key] {
            holds[usize::from(term)].extend(postings.iter().map(|posting| Hold {
                place: start as u32 + u32::from(posting.item),
                likeness,
                frequency: posting.frequency,
                share: 0.0,
            }));
        }
    }
    for holds in &mut holds {
        holds.sort_by_key(|hold: &Hold| {
            (hold.place, hold.likeness, std::cmp::Reverse(hold.frequency))
        });
        holds.dedup_by_key(|hold| hold.place);
    }
    holds
}

/// How many memories of the whole scope hold a term itself.
fn count(scope: &Scope, term: usize, holds: &[Hold]) -> usize {
    let (mut start, mut holders) = (0, 0);
    for source in &scope.sources {
        let end = start + source.set.size();
        let seen = holds
            .iter()
            .filter(|hold| {
                hold.likeness == Likeness::Same && (start..end).contains(&(hold.place as usize))
            })
            .count();
        holders += source
            .census
            .as_ref()
            .map_or(seen, |census| census.holders[term].max(seen));
        start = end;
    }
    holders
}

/// The memories that hold the question's rare identifiers, or are among the few with all its keywords.
fn picked_out(
    holds: &[Vec<Hold>],
    holders: &[usize],
    identifiers: &[usize],
    is_keywords: bool,
) -> FxHashMap<u32, f32> {
    let same = |term: usize| {
        holds[term]
            .iter()
            .filter(|hold| hold.likeness == Likeness::Same)
            .map(|hold| hold.place)
    };
    let mut exact = FxHashMap::default();
    let rare = Vec::from_iter(identifiers.iter().filter(|term| holders[**term] <= FEW));
    for place in rare.iter().flat_map(|term| same(**term)) {
        *exact.entry(place).or_default() += 1.0 / rare.len() as f32;
    }
    if let Some(rarest) = (0..holds.len())
        .min_by_key(|term| holders[*term])
        .filter(|_| is_keywords)
    {
        let has = |holds: &Vec<Hold>, place: usize| {
            within(holds, place..=place).any(|hold| hold.likeness == Likeness::Same)
        };
        let whole = Vec::from_iter(
            same(rarest)
                .filter(|place| holds.iter().all(|holds| has(holds, *place as usize)))
                .take(FEW + 1),
        );
        if whole.len() <= FEW {
            exact.extend(whole.into_iter().map(|place| (place, 1.0)));
        }
    }
    exact
}
