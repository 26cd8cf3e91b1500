//! The audit log: what was done and refused in an org, sealed so that tampering shows.

mod checkpoint;
mod entry;
mod log;
pub mod merkle;
mod refusals;
mod sealer;
mod tree;
mod verify;

use crate::request::{Needs, permits};
use crate::tenant::Scope;

pub use self::{
    checkpoint::Checkpoint,
    entry::Entry,
    log::{Leaf, Listed, LogFilter, MAX_LEAVES},
    refusals::Refusals,
    sealer::seal,
    verify::{Fault, Replay, Verdict},
};

permits! {
    /// May read the log. It tells of the whole org, so the caller must see the whole org.
    Auditor = Needs::any_of(&[Scope::AuditRead]).unbound();
}
