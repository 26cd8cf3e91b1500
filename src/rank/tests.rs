use chrono::{DateTime, TimeDelta};
use fastrand::Rng;
use uuid::Uuid;

use super::*;
use crate::text::Language;

const DIMENSION: usize = 32;
const WORDS: [&str; 12] = [
    "Ana:",
    "tea",
    "walnut",
    "walnuts?",
    "cedar",
    "cedarwood",
    "harbour",
    "harbor",
    "QX-4417",
    "I",
    "yesterday",
    "12",
];

fn unit(values: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let values = Vec::from_iter(values);
    let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
    values.iter().map(|value| value / length).collect()
}

/// A random direction, moved by `band` towards one that all share, as some models do.
fn direction(random: &mut Rng, band: f32) -> Vec<f32> {
    let own = unit((1..DIMENSION).map(|_| random.f32() - 0.5));
    unit(own.into_iter().chain([band]))
}

fn sentence(random: &mut Rng) -> String {
    Vec::from_iter((0..random.usize(1..8)).map(|_| WORDS[random.usize(..WORDS.len())])).join(" ")
}

/// The same seed gives the same memory.
fn memory(seed: u64, band: f32) -> Loaded {
    let random = &mut Rng::with_seed(seed);
    let time = DateTime::UNIX_EPOCH + TimeDelta::days(random.i64(0..30));
    let facts = Facts {
        id: Uuid::from_u64_pair(0, seed),
        token: Uuid::from_u128(random.u128(..)),
        session: [None, Some("a"), Some("b")][random.usize(..3)],
        observed_at: time,
        created_at: time,
        is_active: true,
        ..Facts::default()
    };
    let outline = Outline::of(&sentence(random), Language::default(), []);
    let vectors = Vec::from_iter((0..random.usize(1..3)).flat_map(|_| direction(random, band)));
    Loaded::new(&facts, &outline, &vectors)
}

fn set_of(seeds: impl IntoIterator<Item = u64>, band: f32) -> WorkingSet {
    WorkingSet::new(DIMENSION).changed(
        |_| false,
        seeds.into_iter().map(|seed| memory(seed, band)).collect(),
    )
}

fn ranking(set: &WorkingSet, seed: u64, band: f32) -> Vec<(Uuid, f64, Explanation)> {
    let (random, now) = (
        &mut Rng::with_seed(seed),
        DateTime::UNIX_EPOCH.with_timezone(&chrono_tz::UTC),
    );
    let question = Question {
        vector: Some(direction(random, band)),
        fluency: Some(1.0),
        ..Question::read(
            &format!("the tea {}", sentence(random)),
            Language::default(),
            now,
        )
    };
    let mut scan = Scan::new(
        question,
        vec![Source {
            set: set.clone(),
            census: None,
        }],
        Weights::fitted(),
    );
    let mut shortlist = Shortlist::for_page_of(10);
    scan.next(usize::MAX)
        .into_iter()
        .for_each(|candidate| shortlist.offer(candidate));
    scan.rank(&shortlist)
        .into_iter()
        .map(|one| (one.item.id, one.score, one.explanation))
        .collect()
}

#[test]
fn a_set_that_was_changed_bit_by_bit_ranks_exactly_as_a_fresh_one() {
    let (mut random, mut set, mut seeds, mut next) =
        (Rng::with_seed(1), WorkingSet::new(DIMENSION), Vec::new(), 0);
    let mut most_blocks = 0;
    for round in 0..60 {
        let share = [0.0, 0.01, 0.01, 0.5][random.usize(..4)];
        let gone = Vec::from_iter(seeds.extract_if(.., |_| random.f32() < share));
        let added = next..next + [0, 1, 3, 150][random.usize(..4)];
        next = added.end;
        seeds.extend(added.clone());
        set = set.changed(
            |item| gone.contains(&item.id.as_u64_pair().1),
            added.map(|seed| memory(seed, 0.0)).collect(),
        );
        most_blocks = most_blocks.max(set.blocks.len());
        let fresh = set_of(seeds.clone(), 0.0);
        assert_eq!(
            (set.size(), set.stamp()),
            (seeds.len(), fresh.stamp()),
            "round {round}"
        );
        assert_eq!(
            ranking(&set, round, 0.0),
            ranking(&fresh, round, 0.0),
            "round {round}"
        );
    }
    assert!(most_blocks > 4);
}

#[test]
fn scores_fall_from_one_to_zero_and_their_parts_add_up() {
    for seed in 0..40 {
        let ranked = ranking(&set_of(0..=seed * 5, 0.0), 1000 + seed, 0.0);
        assert!(!ranked.is_empty() && ranked.is_sorted_by(|a, b| a.1 >= b.1));
        for (_, score, parts) in ranked {
            let sum = parts.vector
                + parts.text
                + parts.exact
                + parts.context
                + parts.speaker
                + parts.date
                + parts.votes
                + parts.recency;
            assert!(
                (0.0..=1.0).contains(&score) && (sum - score).abs() < 1e-9,
                "{score} {parts:?}"
            );
        }
    }
}

#[test]
fn scores_mean_the_same_when_all_cosines_lie_in_a_narrow_band() {
    // Unrelated texts have a cosine of 0.8.
    const BAND: f32 = 2.0;
    let (wide, narrow) = (set_of(0..300, 0.0), set_of(0..300, BAND));
    for seed in 1000..1030 {
        let (wide, narrow) = (ranking(&wide, seed, 0.0), ranking(&narrow, seed, BAND));
        for (id, score, _) in &wide[..5] {
            let other = narrow.iter().find(|other| other.0 == *id).unwrap().1;
            assert!(
                (score - other).abs() < 0.1,
                "seed {seed}: {score} and {other}"
            );
        }
    }
}
