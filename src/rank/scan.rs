//! The pass over a whole scope, and the shortlist that comes of it.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    evidence::Evidence,
    item::Item,
    question::Question,
    scope::{Scope, Source},
    score::Weights,
    signals::{Fine, Rough},
};

/// A memory that could make the page.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub item: Item,
    /// Whether it passes the filter, if that is known.
    pub passes: Option<bool>,
    pub(super) place: usize,
    /// What it shares with those that say the same.
    pub(super) copy: (u64, Option<i64>),
}

/// One question's pass over one scope.
pub struct Scan {
    pub(super) evidence: Evidence,
    pub(super) weights: Arc<Weights>,
    /// Those not yet handed out: their rough evidence as a number that sorts, and their place.
    waiting: Vec<(i32, u32)>,
    /// For each place, its verdict under the filter. Empty if there is none.
    verdicts: Vec<Option<bool>>,
}

impl Scan {
    pub fn new(question: Question, sources: Vec<Source>, weights: Arc<Weights>) -> Self {
        let mut scan = Self {
            evidence: Evidence::new(Scope::new(sources), question),
            weights,
            waiting: Vec::new(),
            verdicts: Vec::new(),
        };
        let Evidence {
            scope,
            question,
            bm25,
            ..
        } = &scan.evidence;
        let (mut waiting, credit) = (Vec::with_capacity(scope.places), question.recency.credit());
        for (start, block) in &scope.blocks {
            for (place, item) in (*start..).zip(&block.items) {
                if question.vector.is_none() && bm25[place][0] == 0.0 {
                    continue;
                }
                let mut rough = scan.rough_evidence(place, item);
                if question.recency.weight > 0.0 {
                    rough = ((1.0 - question.recency.weight) * scan.relevance(rough)
                        + credit(item.observed_at)) as f32;
                }
                // As `f32::total_cmp` orders them.
                let bits = rough.to_bits().cast_signed();
                waiting.push((
                    bits ^ ((bits >> 31).cast_unsigned() >> 1).cast_signed(),
                    place as u32,
                ));
            }
        }
        scan.waiting = waiting;
        scan
    }

    /// How many have yet to be handed out.
    pub fn remaining(&self) -> usize {
        self.waiting.len()
    }

    /// Drops those that are known to fail the filter with this digest.
    pub fn drop_failing(&mut self, filter: u64) {
        let mut all = Vec::with_capacity(self.evidence.scope.places);
        for (_, block) in &self.evidence.scope.blocks {
            block.verdicts(filter, |verdicts| all.extend_from_slice(verdicts));
        }
        self.waiting
            .retain(|(_, place)| all[*place as usize] != Some(false));
        self.verdicts = all;
    }

    /// Notes the verdict on every memory of the scope, and drops those that fail.
    pub fn judge_all(&mut self, filter: u64, passes: impl Fn(&Item) -> bool) {
        for (start, block) in &self.evidence.scope.blocks {
            let own = &mut self.verdicts[*start..][..block.items.len()];
            own.iter_mut()
                .zip(&block.items)
                .for_each(|(verdict, item)| *verdict = Some(passes(item)));
            block.verdicts(filter, |verdicts| verdicts.copy_from_slice(own));
        }
        self.waiting
            .retain(|(_, place)| self.verdicts[*place as usize] == Some(true));
    }

    /// Notes one candidate's verdict for later searches.
    pub fn judge(&self, filter: u64, candidate: &mut Candidate, passes: bool) {
        let (block, at) = self.evidence.scope.find(candidate.place);
        candidate.passes = Some(passes);
        block.verdicts(filter, |verdicts| verdicts[at] = Some(passes));
    }

    /// The next best, best first.
    pub fn next(&mut self, count: usize) -> Vec<Candidate> {
        let rest = self.waiting.len().saturating_sub(count);
        if rest > 0 {
            self.waiting.select_nth_unstable(rest - 1);
        }
        let mut best = self.waiting.split_off(rest);
        best.sort_unstable_by_key(|key| Reverse(*key));
        let question = &self.evidence.question;
        let candidate = |(_, place): (i32, u32)| {
            let item = *self.evidence.scope.item(place as usize);
            // To a question about a time, the same words at another time are another event.
            let when = question
                .period
                .contains(item.observed_at)
                .then_some(item.observed_at);
            let copy = if question.terms.is_empty() {
                (place.into(), None)
            } else {
                (item.copy, when)
            };
            Candidate {
                item,
                passes: self.verdicts.get(place as usize).copied().flatten(),
                place: place as usize,
                copy,
            }
        };
        best.into_iter().map(candidate).collect()
    }

    /// What the weights are fitted to: a candidate's signals, and the evidence that has no weight to fit.
    pub fn signals(&self, candidate: &Candidate) -> (Rough, Fine, f32) {
        let Candidate { place, item, .. } = candidate;
        (
            self.evidence.rough(*place, item),
            self.evidence.fine(*place),
            self.ruled(*place, item).iter().sum(),
        )
    }
}

/// The best candidates that pass the filter. Copies of one text take up one of its places.
pub struct Shortlist {
    pub(super) candidates: Vec<Candidate>,
    copies: FxHashMap<(u64, Option<i64>), usize>,
    places: usize,
}

impl Shortlist {
    /// The fewest places. Pages up to this size are the beginnings of one order.
    const PLACES: usize = 48;

    pub fn places_for(page: usize) -> usize {
        page.max(Self::PLACES)
    }

    pub fn for_page_of(size: usize) -> Self {
        Self {
            candidates: Vec::new(),
            copies: FxHashMap::default(),
            places: Self::places_for(size),
        }
    }

    /// How many places are free.
    pub fn room(&self) -> usize {
        self.places - self.copies.len()
    }

    /// How many places are not.
    pub fn taken(&self) -> usize {
        self.copies.len()
    }

    /// Takes the next best, if there is room.
    pub fn offer(&mut self, candidate: Candidate) {
        if self.room() > 0 {
            let copies = self.copies.entry(candidate.copy).or_default();
            *copies += 1;
            self.candidates
                .extend((*copies <= self.places).then_some(candidate));
        }
    }
}
