//! Works out each memory's signals for one question.

use super::{
    item::Item,
    keys::{self, Key},
    meaning::Meaning,
    question::Question,
    scope::Scope,
    signals::{Fine, Rough},
    words::{Words, within},
};

/// How many turns on each side lend a turn their words, and how many are its wider context.
const AROUND: usize = 2;
const WIDER: usize = 12;
/// BM25's `b`, twice: among short texts a longer one has more to say, and among long ones it has more chance matches.
const SHORT_B: f32 = 0.2;
const LONG_B: f32 = 0.9;
/// The length in terms from which a memory is long.
const LONG: f32 = 40.0;
/// The size up to which a scope is small.
const FEW: f32 = 60.0;
/// Vectors are at their best on short texts that stand alone, so a scope of those counts as this small at least.
const FACT: f32 = 0.5;
/// The rarity of about one rare word, and the share of a scope that is nearer than a memory which is far.
const STRONG: f32 = 5.0;
const FAR_SHARE: f32 = 0.04;

/// One question's evidence over one scope.
pub(super) struct Evidence {
    pub scope: Scope,
    pub question: Question,
    pub meaning: Option<Meaning>,
    pub words: Words,
    /// From 0 to 1: how far the question's vector can be trusted.
    pub fluency: f32,
    /// For each place, its BM25 for short and for long texts.
    pub bm25: Vec<[f32; 2]>,
    /// For each place and one past the last, whether it follows on from the place before in a conversation.
    follows: Vec<bool>,
    /// From 0 to 1: how much turns lend each other. Where they are long, each says enough by itself.
    lending: f32,
    /// From 0 to 1: how small the scope is, or how far it is made of facts.
    pub among_few: f32,
    lengths: Vec<f32>,
    names: Vec<Key>,
}

impl Evidence {
    pub fn new(scope: Scope, question: Question) -> Self {
        let meaning = question
            .vector
            .as_ref()
            .map(|vector| Meaning::new(&scope, vector, question.terms.is_empty()));
        let words = Words::new(&scope, &question);
        let (mut lengths, mut follows, mut previous) = (
            Vec::with_capacity(scope.places),
            Vec::with_capacity(scope.places + 1),
            0,
        );
        let mut facts = 0;
        for (_, block) in &scope.blocks {
            facts += block
                .items
                .iter()
                .filter(|item| !item.is_turn() && item.length as f32 <= LONG / 2.0)
                .count();
            lengths.extend(block.items.iter().map(|item| item.length as f32));
            follows.extend(block.items.iter().map(|item| {
                std::mem::replace(&mut previous, item.conversation) == item.conversation
                    && item.conversation != 0
            }));
        }
        follows.push(false);
        let mut bm25 = vec![[0.0; 2]; scope.places];
        for hold in words.holds.iter().flatten() {
            let place = hold.place as usize;
            for (sum, b) in bm25[place].iter_mut().zip([SHORT_B, LONG_B]) {
                *sum += hold.share * words.saturate(*hold, lengths[place], b);
            }
        }
        let fluency = meaning.as_ref().map_or(0.0, |meaning| {
            question
                .fluency
                .or(question.wants.is_english.then_some(1.0))
                .unwrap_or_else(|| guess_fluency(meaning, &words, &bm25))
        });
        let names = question.terms.iter().map(|term| keys::key(term)).collect();
        Self {
            among_few: (FEW / (FEW + scope.size() as f32))
                .max(FACT * facts as f32 / scope.places.max(1) as f32),
            lending: (LONG / words.average_length).min(1.0),
            scope,
            question,
            meaning,
            words,
            fluency,
            bm25,
            follows,
            lengths,
            names,
        }
    }

    /// The turn before this one if that asks, or else the one after if this one does.
    pub fn partner(&self, place: usize) -> Option<Item> {
        let before = self.follows[place]
            .then(|| self.scope.item(place - 1))
            .filter(|before| before.asks);
        let after = || {
            (self.follows[place + 1] && self.scope.item(place).asks)
                .then(|| self.scope.item(place + 1))
        };
        before.or_else(after).filter(|item| item.is_active).copied()
    }

    #[inline]
    fn distinct(&self, place: usize) -> f32 {
        self.meaning
            .as_ref()
            .map_or(0.0, |meaning| meaning.distinct[place] * self.fluency)
    }

    #[inline]
    pub fn rough(&self, place: usize, item: &Item) -> Rough {
        let (meaning, [words, dense_words]) = (self.distinct(place), self.bm25[place]);
        // A conversation lends a turn only what it lacks, so a lone fact is at no disadvantage.
        let lent = |other: usize| {
            [
                (self.distinct(other) - meaning.max(0.0)).max(0.0),
                (self.bm25[other][0] - words).max(0.0),
            ]
            .map(|lent| lent * self.lending)
        };
        let [meaning_before, words_before] = if self.follows[place] {
            lent(place - 1)
        } else {
            [0.0; 2]
        };
        let [meaning_after, words_after] = if self.follows[place + 1] {
            lent(place + 1)
        } else {
            [0.0; 2]
        };
        let (period, length) = (&self.question.period, item.length as f32);
        Rough {
            distinct_meaning: meaning,
            words,
            unread_words: dense_words * (1.0 - self.fluency),
            meaning_before,
            words_before,
            meaning_after,
            words_after,
            speaker: f32::from(
                item.speaker
                    .iter()
                    .flatten()
                    .any(|name| self.names.contains(name)),
            ),
            near_date: if period.stretches().is_empty() {
                0.0
            } else {
                period.closeness(item.observed_at)
            },
            excess_length: excess(length) * f32::from(item.is_turn()),
            by_assistant: f32::from(item.is_by_assistant && !self.question.wants.reply),
            first_person: f32::from(item.is_first_person && item.conversation != 0),
        }
    }

    pub fn fine(&self, place: usize) -> Fine {
        let (block, at) = self.scope.find(place);
        let (item, fluency) = (&block.items[at], self.fluency);
        let near = self
            .meaning
            .as_ref()
            .map_or([0.0; 3], |meaning| meaning.of(block, at));
        let [best, opening, centred_meaning] = near.map(|near| near * fluency);
        let meaning = if item.conversation == 0 {
            best
        } else {
            opening
        };
        let first = place
            - self.follows[..=place]
                .iter()
                .rev()
                .take(WIDER)
                .take_while(|follows| **follows)
                .count();
        let last = place
            + self.follows[place + 1..]
                .iter()
                .take(WIDER)
                .take_while(|follows| **follows)
                .count();
        let is_answer = first < place && self.scope.item(place - 1).asks;

        let mut fine = Fine {
            meaning,
            centred_meaning,
            ..Fine::default()
        };
        let mut held = 0.0;
        for holds in &self.words.holds {
            let [mut own, mut asked, mut before, mut after, mut wider] = [0.0f32; 5];
            for hold in within(holds, first..=last) {
                let other = hold.place as usize;
                let whose = match other {
                    _ if other == place => &mut own,
                    _ if other.abs_diff(place) > AROUND => &mut wider,
                    _ if other + 1 == place && is_answer => &mut asked,
                    _ if other < place => &mut before,
                    _ => &mut after,
                };
                // A long turn holds many words by chance.
                let lends = if other == place {
                    1.0
                } else {
                    LONG / self.lengths[other].max(LONG)
                };
                *whose = whose.max(hold.share * lends);
            }
            held += own;
            // Each lends only what those nearer have not.
            for (lent, share) in [
                (&mut fine.lent_by_question, asked),
                (&mut fine.lent_before, before),
                (&mut fine.lent_after, after),
                (&mut fine.lent_widely, wider),
            ] {
                *lent += (share - own).max(0.0) * self.lending;
                own = own.max(share);
            }
        }
        let own = self.distinct(place).max(0.0);
        let length = self.lengths[place];
        let among_few = self.among_few;
        let beyond = |other: usize| (self.distinct(other) - own).max(0.0) * self.lending;
        let (coverage, rare_words) = (
            held / self.words.whole.max(1.0),
            (held * self.words.norm / 10.0).ln_1p(),
        );
        Fine {
            meaning_among_few: best * among_few,
            rare_words_among_few: rare_words * fluency * among_few,
            coverage,

            unread_coverage: coverage * (1.0 - fluency),

            rare_words,
            unread_rare_words: rare_words * (1.0 - fluency),

            meaning_widely: (first..=last).map(beyond).fold(0.0, f32::max),
            words_earlier: (first..place)
                .map(|other| self.bm25[other][0] - self.bm25[place][0])
                .fold(0.0, f32::max)
                * self.lending,
            meaning_two_before: if first + 2 <= place {
                beyond(place - 2)
            } else {
                0.0
            },

            has_number: f32::from(self.question.wants.number && item.has_number),
            has_time: f32::from(self.question.wants.time && item.has_time),
            length_of_long_turn: (length / LONG).ln_1p() * f32::from(item.conversation != 0),
            length_of_turn: length.clamp(1.0, LONG).ln() * f32::from(item.conversation != 0),
            asks: f32::from(item.asks),
            opens_session: f32::from(first == place && last > place),
            ..fine
        }
    }
}

/// From 0, for a text that is not long, towards 1.
fn excess(length: f32) -> f32 {
    1.0 - LONG / length.max(LONG)
}

/// A model that reads the question finds a memory near which has several of its rare words. If it
/// does not, it is likely to be guessing.
fn guess_fluency(meaning: &Meaning, words: &Words, bm25: &[[f32; 2]]) -> f32 {
    let Some(best) = (0..bm25.len()).max_by(|a, b| bm25[*a][1].total_cmp(&bm25[*b][1])) else {
        return 1.0;
    };
    let held = words
        .holds
        .iter()
        .flat_map(|holds| within(holds, best..=best))
        .map(|hold| hold.share * words.norm);
    let is_strong = ((held.sum::<f32>() - STRONG) / STRONG).clamp(0.0, 1.0);
    let nearer = meaning
        .distinct
        .iter()
        .filter(|other| **other > meaning.distinct[best])
        .count();
    let is_far = (nearer as f32 / bm25.len() as f32 / FAR_SHARE).min(1.0);
    1.0 - 0.9 * is_strong * is_far
}
