//! Moving memories out of an org and into another, as versioned records.

mod check;
pub mod export;
mod links;
mod plan;
pub mod record;
pub mod restore;

use crate::request::{Needs, permits};
use crate::tenant::Scope;

permits! {
    /// May export, each page from one snapshot.
    Exporter = Needs::any_of(&[Scope::MemoryExport]);
    /// May restore. Records keep their ids, which are unique across the org, so the outcome says
    /// whether an id is taken. That is safe to tell only a caller from whom nothing is hidden.
    Restorer = Needs::all_of(&[Scope::MemoryRead, Scope::MemoryWrite, Scope::MemoryReview]).unbound();
}
