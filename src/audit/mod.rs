//! The audit log: what was done and refused in an org, sealed so that tampering shows.

mod checkpoint;
mod entry;
mod log;
pub mod merkle;
mod refusals;
mod sealer;
mod tree;
mod verify;

pub use self::{
    checkpoint::Checkpoint,
    entry::{Entry, Logged},
    log::{Auditor, Leaf, Listed, LogFilter, MAX_LEAVES},
    refusals::Refusals,
    sealer::seal,
    verify::{Fault, Replay, Verdict},
};
