//! The ranker, and the working sets that it ranks. It touches no database, and holds no text.
//!
//! A [`Scan`] gives every memory of a scope rough evidence, and hands them out best first. Its
//! caller keeps those that pass the filter, and has that shortlist scored.

mod block;
mod evidence;
mod item;
mod keys;
mod meaning;
mod outline;
mod question;
mod scan;
mod scope;
mod score;
mod set;
mod signals;
#[cfg(test)]
mod tests;
mod time;
mod vectors;
mod verdicts;
mod words;

pub use self::{
    item::{Facts, Item, Loaded},
    outline::Outline,
    question::{Question, Recency},
    scan::{Candidate, Scan, Shortlist},
    scope::{Census, Source},
    score::{Explanation, Ranked, Weights},
    set::WorkingSet,
    signals::{Fine, Rough},
};
