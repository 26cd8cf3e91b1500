//! Fits the three groups of weights, and reports how they do on agents that they were not fitted to.

use std::sync::Arc;

use memward::rank::{Fine, Rough, Weights};
use serde_json::{Map, Value, json};

use crate::{
    data::{Set, mean, recall, separation},
    regression::{self, List},
    trials::{Kind, Trial, Vectors},
};

const FOLDS: usize = 3;
/// The memories of each trial that the weights are fitted on: the best by the first, rough fit.
const ROWS: usize = 100;

struct Fitter<'t> {
    trials: &'t [Trial<'t>],
    vectors: &'t Vectors,
    /// One for each trial that has an answer and words to find it by.
    lists: Vec<(&'t Trial<'t>, List)>,
}

/// The weights that all the trials give, as `weights.json` has them.
pub fn run(sets: &[Set], trials: &[Trial<'_>], vectors: &Vectors) -> Value {
    let mut fitter = Fitter {
        trials,
        vectors,
        lists: Vec::new(),
    };
    fitter.gather(&Arc::default(), usize::MAX);
    let first = regression::fit(
        &Vec::from_iter(fitter.lists.iter().step_by(3).map(|(_, list)| list)),
        Rough::NAMES.len(),
    );
    let first = Weights {
        shortlisting: serde_json::from_value(named(Rough::NAMES, &first)).unwrap_or_default(),
        ..Weights::default()
    };
    fitter.gather(&Arc::new(first), ROWS);

    let by_fold = Vec::from_iter(
        (0..FOLDS).map(|fold| parsed(&fitter.fit(|trial| trial.agent % FOLDS != fold))),
    );
    println!("With each agent held out:");
    fitter.report(sets, |trial| by_fold[trial.agent % FOLDS].clone());
    let by_set = Vec::from_iter(
        (0..sets.len()).map(|set| parsed(&fitter.fit(|trial| sets.len() == 1 || trial.set != set))),
    );
    println!("With each whole set held out:");
    fitter.report(sets, |trial| by_set[trial.set].clone());
    let weights = fitter.fit(|_| true);
    println!("With nothing held out:");
    let all = parsed(&weights);
    fitter.report(sets, |_| all.clone());
    weights
}

fn named(names: &[&str], weights: &[f32]) -> Value {
    Map::from_iter(
        names
            .iter()
            .zip(weights)
            .map(|(name, weight)| ((*name).into(), rounded(*weight).into())),
    )
    .into()
}

fn rounded(weight: f32) -> f64 {
    (f64::from(weight) * 1000.0).round() / 1000.0
}

fn parsed(weights: &Value) -> Arc<Weights> {
    serde_json::from_value(weights.clone()).expect("the fit names every weight")
}

impl Fitter<'_> {
    /// Each set counts the same, however many questions it has. Small scopes are there for
    /// their scores: the order within them is too easy to learn from.
    fn share(&self, trial: &Trial<'_>, is_for_order: bool) -> f64 {
        let of_set = self
            .trials
            .iter()
            .filter(|other| other.set == trial.set)
            .count();
        let share = match trial.kind {
            Kind::Hybrid => 1.0,

            Kind::Small if is_for_order => 0.05,
            _ => 0.2,
        };
        share / of_set as f64
    }

    fn gather(&mut self, weights: &Arc<Weights>, most: usize) {
        self.lists.clear();
        for trial in self
            .trials
            .iter()
            .filter(|trial| trial.kind != Kind::Vector && !trial.evidence.is_empty())
        {
            let mut scan = trial.scan(self.vectors, weights);
            let rows = scan.next(most).into_iter().map(|candidate| {
                let (rough, fine, ruled) = scan.signals(&candidate);
                let signals = rough
                    .each()
                    .into_iter()
                    .chain(fine.each())
                    .map(|(value, _)| value);
                (
                    signals.collect(),
                    ruled,
                    trial
                        .evidence
                        .contains(&(candidate.item.id.as_u128() as usize)),
                )
            });
            self.lists.push((
                trial,
                List {
                    rows: rows.collect(),
                    weight: self.share(trial, true),
                },
            ));
        }
    }

    fn fit(&self, is_seen: impl Fn(&Trial<'_>) -> bool) -> Value {
        let lists = Vec::from_iter(
            self.lists
                .iter()
                .filter(|(trial, _)| is_seen(trial))
                .map(|(_, list)| list),
        );
        let (shortlisting, both) = (
            regression::fit(&lists, Rough::NAMES.len()),
            regression::fit(&lists, Rough::NAMES.len() + Fine::NAMES.len()),
        );
        let (rough, fine) = both.split_at(Rough::NAMES.len());
        let mut weights = json!({
            "shortlisting": named(Rough::NAMES, &shortlisting), "rough": named(Rough::NAMES, rough), "fine": named(Fine::NAMES, fine),
            "calibration": [1, 0, 0, 0, 0, 0, 0],
        });
        weights["calibration"] = self
            .calibrate(&parsed(&weights), is_seen)
            .into_iter()
            .map(rounded)
            .collect();
        weights
    }

    /// Fits the odds that a hit is an answer, from the best answer on a page and the best hit where there is none.
    fn calibrate(&self, weights: &Arc<Weights>, is_seen: impl Fn(&Trial<'_>) -> bool) -> Vec<f32> {
        let mut lists = Vec::new();
        for trial in self
            .trials
            .iter()
            .filter(|trial| trial.kind != Kind::Vector && is_seen(trial))
        {
            let Some(score) = self
                .telling_score(trial, weights)
                .filter(|score| *score < 1.0 - 1e-9)
            else {
                continue;
            };
            let evidence = (score / (1.0 - score)).ln() as f32;
            let signals = Vec::from_iter(
                [evidence]
                    .into_iter()
                    .chain(trial.scan(self.vectors, weights).circumstances()),
            );
            let is_answer = !trial.evidence.is_empty();
            lists.push(List {
                rows: vec![
                    (vec![0.0; signals.len()], 0.0, !is_answer),
                    (signals, 0.0, is_answer),
                ],
                weight: self.share(trial, false),
            });
        }
        regression::fit(&Vec::from_iter(&lists), weights.calibration.len())
    }

    fn telling_score(&self, trial: &Trial<'_>, weights: &Arc<Weights>) -> Option<f64> {
        let is_telling = |row: usize| trial.evidence.is_empty() || trial.evidence.contains(&row);
        trial
            .page(self.vectors, weights)
            .iter()
            .find(|hit| is_telling(hit.item.id.as_u128() as usize))
            .map(|hit| hit.score)
    }

    fn report(&self, sets: &[Set], weights: impl Fn(&Trial<'_>) -> Arc<Weights>) {
        println!(
            "\n| data | HYBRID | TEXT | VECTOR | HYBRID with no sessions | answer over non-answer |\n|{}",
            " --- |".repeat(6)
        );
        for (at, set) in sets.iter().enumerate() {
            let of_kind = |kind, has_answer: bool| {
                self.trials.iter().filter(move |trial| {
                    (trial.set, trial.kind) == (at, kind) && trial.evidence.is_empty() != has_answer
                })
            };
            print!("| {} |", set.name);
            for kind in [Kind::Hybrid, Kind::Text, Kind::Vector, Kind::Loose] {
                let found = |trial: &Trial<'_>| {
                    Vec::from_iter(
                        trial
                            .page(self.vectors, &weights(trial))
                            .iter()
                            .map(|hit| hit.item.id.as_u128() as usize),
                    )
                };
                let recall =
                    mean(of_kind(kind, true).map(|trial| recall(trial.evidence, &found(trial))));
                print!(
                    " {} |",
                    if recall.is_nan() {
                        "-".into()
                    } else {
                        format!("{recall:.3}")
                    }
                );
            }
            let [answers, others] = [true, false].map(|has_answer| {
                Vec::from_iter(
                    of_kind(Kind::Hybrid, has_answer)
                        .filter_map(|trial| self.telling_score(trial, &weights(trial))),
                )
            });
            println!(" {:.3} |", separation(&answers, &others));
        }
        println!();
    }
}
