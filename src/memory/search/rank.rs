//! Scores candidates. Evidence is added up in units of cosine, and the sum is bent into 0 to 1.
//!
//! A conversation lends a turn only what the turn lacks, and always less than all of it. So a lone
//! fact is at no disadvantage, and no turn passes the one it borrows from by borrowing alone.

use std::collections::HashMap;

use uuid::Uuid;

use super::{
    Query,
    candidates::{AROUND, Candidate},
    words::Words,
};
use crate::{memory::read::hydrate::Allowed, text};

const WORDS: f64 = 0.4;
/// More than any difference in cosine: vectors know little of codes and rare names.
const EXACT: f64 = 1.5;
const SPEAKER: f64 = 0.25;
pub(super) const DATE: f64 = 0.5;

/// How much of what a turn lacks is lent by the turns around it, and by its whole session.
struct Lending {
    turns: f64,
    session: f64,
}

const LENT_WORDS: Lending = Lending {
    turns: 0.7,
    session: 0.18,
};
const LENT_MEANING: Lending = Lending {
    turns: 0.5,
    session: 0.3,
};

/// The parts of a score, which add up to it. The schema's `ScoreExplanation` describes each.
#[derive(Clone, Copy, Default)]
pub struct Explanation {
    pub vector: f64,
    pub text: f64,
    pub exact: f64,
    pub context: f64,
    pub speaker: f64,
    pub date: f64,
    pub recency: f64,
}

/// A candidate with its score.
pub(super) struct Ranked {
    pub allowed: Allowed,
    pub score: f64,
    pub explanation: Explanation,
}

/// What a memory has of the query, or is lent: its cosine, and then each term's weight.
type Evidence = Vec<f64>;

/// Each memory once, best first.
pub(super) fn rank(query: &Query<'_>, words: &Words, found: &[Candidate]) -> Vec<Ranked> {
    let mut memories = HashMap::<Uuid, (&Candidate, Evidence)>::new();
    for candidate in found {
        let evidence = || {
            [cosine(candidate).clamp(0.0, 1.0)]
                .into_iter()
                .chain(words.weights(candidate.id))
                .collect()
        };
        memories
            .entry(candidate.id)
            .or_insert_with(|| (candidate, evidence()));
    }
    let (from_turns, sessions) = (lent_by_turns(found, &memories), best_of_sessions(&memories));
    let mut is_named = HashMap::new();

    let mut ranked = Vec::new();
    for (id, (candidate, own)) in &memories {
        if query.vector.is_none() && own[1..].iter().all(|weight| *weight == 0.0) {
            continue;
        }
        let mut parts = Explanation {
            vector: own[0],
            ..Explanation::default()
        };
        let mut relevance = own[0];
        if !query.terms.is_empty() {
            let session = candidate
                .session_id
                .as_deref()
                .and_then(|session| sessions.get(session));
            let lent = |at: usize, rate: &Lending| {
                rate.turns * from_turns.get(id).map_or(0.0, |lent| lent[at])
                    + rate.session * session.map_or(0.0, |best| best[at] - own[at])
            };
            let (own_words, lent_words) = (
                own[1..].iter().sum::<f64>(),
                (1..own.len()).map(|at| lent(at, &LENT_WORDS)).sum::<f64>(),
            );
            let speaks = candidate
                .speaker
                .as_deref()
                .is_some_and(|name| *is_named.entry(name).or_insert_with(|| names(query, name)));
            parts.text = for_words(own_words);
            parts.exact = EXACT * words.exactness(*id);
            parts.context =
                lent(0, &LENT_MEANING) + (for_words(own_words + lent_words) - parts.text);
            parts.speaker = SPEAKER * f64::from(speaks);
            parts.date = DATE
                * query
                    .period
                    .map_or(0.0, |period| period.closeness(candidate.observed_at));
            relevance = 1.0
                - (-parts
                    .of_relevance()
                    .into_iter()
                    .map(|part| *part)
                    .sum::<f64>())
                .exp();
        }
        relevance *= 1.0 - query.recency.weight;
        parts.scale_to(relevance);
        parts.recency = query.recency.credit(candidate.observed_at);
        let score = (relevance + parts.recency).min(1.0);
        ranked.push((
            *candidate,
            Ranked {
                allowed: Allowed(*id, candidate.cache_token),
                score,
                explanation: parts,
            },
        ));
    }
    ranked.sort_unstable_by(|(a, a_ranked), (b, b_ranked)| {
        b_ranked
            .score
            .total_cmp(&a_ranked.score)
            .then(cosine(b).total_cmp(&cosine(a)))
            .then(b.id.cmp(&a.id))
    });
    ranked.into_iter().map(|(_, ranked)| ranked).collect()
}

impl Explanation {
    fn of_relevance(&mut self) -> [&mut f64; 6] {
        [
            &mut self.vector,
            &mut self.text,
            &mut self.exact,
            &mut self.context,
            &mut self.speaker,
            &mut self.date,
        ]
    }

    fn scale_to(&mut self, relevance: f64) {
        let total: f64 = self.of_relevance().into_iter().map(|part| *part).sum();
        for part in self.of_relevance().into_iter().filter(|_| total > 0.0) {
            *part *= relevance / total;
        }
    }
}

/// A memory without a vector comes after all that have one.
fn cosine(candidate: &Candidate) -> f64 {
    candidate.cosine.unwrap_or(f64::NEG_INFINITY)
}

/// A small share of the query is mostly chance, and must not outweigh a paraphrase.
fn for_words(share: f64) -> f64 {
    WORDS * share * share.min(1.0)
}

fn names(query: &Query<'_>, speaker: &str) -> bool {
    let name = text::terms(speaker, query.language);
    name.length <= 3
        && name
            .counts
            .iter()
            .any(|(term, _)| query.terms.contains(term))
}

/// For each memory in a run, the most that any turn around it has beyond what it has itself.
fn lent_by_turns(
    found: &[Candidate],
    memories: &HashMap<Uuid, (&Candidate, Evidence)>,
) -> HashMap<Uuid, Evidence> {
    let mut turns: Vec<&Candidate> = found.iter().collect();
    turns.sort_unstable_by_key(|turn| turn.run);
    let mut lent = HashMap::<Uuid, Evidence>::new();
    for run in turns.chunk_by(|a, b| a.run == b.run) {
        for (taker, giver) in run
            .iter()
            .flat_map(|taker| run.iter().map(move |giver| (taker, giver)))
        {
            // An answer seldom repeats the words of its question.
            let share = match taker.step - giver.step {
                steps if steps == 0 || steps.unsigned_abs() > AROUND as u64 => continue,
                1 if giver.asks => 1.0,
                1.. => 0.7,
                _ => 0.45,
            };
            let (own, other) = (&memories[&taker.id].1, &memories[&giver.id].1);
            let most = lent.entry(taker.id).or_insert_with(|| vec![0.0; own.len()]);
            for (most, (own, other)) in most.iter_mut().zip(own.iter().zip(other)) {
                *most = most.max(share * (other - own));
            }
        }
    }
    lent
}

fn best_of_sessions<'c>(
    memories: &HashMap<Uuid, (&'c Candidate, Evidence)>,
) -> HashMap<&'c str, Evidence> {
    let mut sessions = HashMap::<&str, Evidence>::new();
    for (candidate, own) in memories.values() {
        if let Some(session) = &candidate.session_id {
            let best = sessions.entry(session).or_insert_with(|| own.clone());
            best.iter_mut()
                .zip(own)
                .for_each(|(best, own)| *best = best.max(*own));
        }
    }
    sessions
}
