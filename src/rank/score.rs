//! From a memory's signals to its score, and what that is made of.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{
    item::Item,
    scan::{Scan, Shortlist},
    signals::{Fine, Part, Rough},
};

// Evidence that is set by rule, because the data for fitting has too little of it. A unit makes a
// memory e times as likely to be the answer.

/// For being picked out by a code or by keywords. Vectors know little of codes and rare names.
const EXACT: f32 = 24.0;
/// For lying within the period that the question names.
const IN_PERIOD: f32 = 3.0;
/// The most that votes can add or take away.
const VOTES: f32 = 2.0;
/// What is left of the relevance of a memory that lacks every identifier in the question: ticket 48235 is not 48238.
const WRONG_IDENTIFIER: f64 = 0.1;
/// What is left of the relevance of a text's second copy. Later ones have next to none.
const COPY: f64 = 0.02;

/// What `benches/fit` has fitted.
#[derive(Debug, Default, Deserialize)]
pub struct Weights {
    /// Chooses the shortlist.
    pub shortlisting: Rough,
    /// These two order it.
    pub rough: Rough,
    pub fine: Fine,
    /// Turns evidence into the log of the odds of being an answer: a factor for the evidence, and one
    /// for each of [`Scan::circumstances`].
    pub calibration: [f32; 7],
}

impl Weights {
    pub fn fitted() -> Arc<Self> {
        static FITTED: LazyLock<Arc<Weights>> = LazyLock::new(|| {
            serde_json::from_str(include_str!("weights.json")).expect("the weights are valid")
        });
        FITTED.clone()
    }
}

/// The parts of a score, which add up to it. The schema's `ScoreExplanation` describes each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Explanation {
    pub vector: f64,
    pub text: f64,
    pub exact: f64,
    pub context: f64,
    pub speaker: f64,
    pub date: f64,
    pub votes: f64,
    pub recency: f64,
}

/// A memory with its score.
pub struct Ranked {
    pub item: Item,
    /// From 0 to 1.
    pub score: f64,
    pub explanation: Explanation,
    /// The question that it answers, or else the answer to the one that it asks.
    pub partner: Option<Item>,
}

impl Scan {
    /// What bears on every score of this search alike, and so on no order.
    pub fn circumstances(&self) -> [f32; 6] {
        // The more memories there are, the better the best of those that only seem to answer.
        let few = self.evidence.among_few;
        let size = self.evidence.scope.size().clamp(20, 500) as f32;
        let (words, unread) = (&self.evidence.words, 1.0 - self.evidence.fluency);
        [
            1.0,
            unread,
            // In a small scope it says little that a word is in no memory, or in some.
            (1.0 - few) * words.unknown / words.whole.max(1.0),
            (1.0 - few) * words.whole,
            size.ln(),
            self.evidence
                .meaning
                .as_ref()
                .map_or(0.0, |meaning| meaning.belonging * self.evidence.fluency),
        ]
    }

    /// The evidence from an exact match, a period and votes.
    #[inline]
    pub(super) fn ruled(&self, place: usize, item: &Item) -> [f32; 3] {
        let (words, period) = (&self.evidence.words, &self.evidence.question.period);
        let mut exact = 0.0;
        if self.evidence.bm25[place][0] > 0.0 && !words.exact.is_empty() {
            exact = EXACT * words.exact.get(&(place as u32)).unwrap_or(&0.0);
        }
        [
            exact,
            if period.contains(item.observed_at) {
                IN_PERIOD
            } else {
                0.0
            },
            VOTES * item.votes,
        ]
    }

    #[inline]
    pub(super) fn rough_evidence(&self, place: usize, item: &Item) -> f32 {
        match &self.evidence.meaning {
            Some(meaning) if self.is_by_vector_alone() => meaning.distinct[place],
            _ => {
                self.evidence
                    .rough(place, item)
                    .weighed(&self.weights.shortlisting)
                    + self.ruled(place, item).iter().sum::<f32>()
            }
        }
    }

    fn is_by_vector_alone(&self) -> bool {
        self.evidence.question.terms.is_empty()
    }

    pub(super) fn relevance(&self, evidence: f32) -> f64 {
        if self.is_by_vector_alone() {
            return evidence.clamp(0.0, 1.0).into();
        }
        let [factor, rest @ ..] = self.weights.calibration;
        let odds = factor * evidence
            + rest
                .iter()
                .zip(self.circumstances())
                .map(|(weight, value)| weight * value)
                .sum::<f32>();
        1.0 / (1.0 + f64::from(-odds).exp())
    }

    /// A memory's evidence, and how much of what speaks for it is of each kind.
    fn weigh(&self, place: usize, item: &Item) -> (f32, Explanation) {
        let mut parts = Explanation::default();
        if self.is_by_vector_alone() {
            return (
                self.rough_evidence(place, item),
                Explanation {
                    vector: 1.0,
                    ..parts
                },
            );
        }
        let (rough, fine) = (self.evidence.rough(place, item), self.evidence.fine(place));
        let ruled @ [exact, date, votes] = self.ruled(place, item);
        (parts.exact, parts.date, parts.votes) = (exact.into(), date.into(), votes.into());
        let signals = rough.each().into_iter().chain(fine.each());
        for ((value, part), (weight, _)) in signals.zip(
            self.weights
                .rough
                .each()
                .into_iter()
                .chain(self.weights.fine.each()),
        ) {
            *match part {
                Part::Vector => &mut parts.vector,
                Part::Text => &mut parts.text,
                Part::Context => &mut parts.context,
                Part::Speaker => &mut parts.speaker,
                Part::Date => &mut parts.date,
                Part::Kind => continue,
            } += f64::from(value * weight);
        }

        let fitted = rough.weighed(&self.weights.rough) + fine.weighed(&self.weights.fine);
        (fitted + ruled.iter().sum::<f32>(), parts)
    }

    /// The shortlist, best first. Ties go to the one with more evidence, and then to the newer.
    pub fn rank(&self, shortlist: &Shortlist) -> Vec<Ranked> {
        let question = &self.evidence.question;
        let weighed = shortlist
            .candidates
            .iter()
            .map(|candidate| (candidate, self.weigh(candidate.place, &candidate.item)));
        let mut weighed = Vec::from_iter(weighed);
        weighed.sort_by(|(a, (a_evidence, _)), (b, (b_evidence, _))| {
            b_evidence
                .total_cmp(a_evidence)
                .then(b.item.id.cmp(&a.item.id))
        });
        let (credit, mut left) = (question.recency.credit(), FxHashMap::default());
        let mut ranked = Vec::with_capacity(weighed.len());
        for (candidate, (evidence, mut explanation)) in weighed {
            let left = left
                .entry(candidate.copy)
                .and_modify(|left: &mut f64| *left = COPY * left.powi(2))
                .or_insert(1.0);
            let kept = if self.evidence.words.lacks_identifiers(candidate.place) {
                WRONG_IDENTIFIER
            } else {
                1.0
            };
            let relevance =
                kept * self.relevance(evidence) * (1.0 - question.recency.weight) * *left;
            explanation.scale_to(relevance, question.vector.is_some());
            explanation.recency = credit(candidate.item.observed_at) * *left;
            ranked.push(Ranked {
                partner: self.evidence.partner(candidate.place),
                item: candidate.item,
                score: (relevance + explanation.recency).min(1.0),
                explanation,
            });
        }
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked
    }
}

impl Explanation {
    /// Shares the relevance out among the parts that speak for the memory.
    fn scale_to(&mut self, relevance: f64, has_vector: bool) {
        let mut parts = [
            &mut self.vector,
            &mut self.text,
            &mut self.exact,
            &mut self.context,
            &mut self.speaker,
            &mut self.date,
            &mut self.votes,
        ];
        parts.iter_mut().for_each(|part| **part = part.max(0.0));
        if parts.iter().all(|part| **part == 0.0) {
            *parts[usize::from(!has_vector)] = 1.0;
        }
        let total: f64 = parts.iter().map(|part| **part).sum();
        parts
            .into_iter()
            .for_each(|part| *part *= relevance / total);
    }
}
