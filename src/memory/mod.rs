//! Everything that can be done with agents and their memories.

pub mod agents;
pub mod conflicts;
pub mod erase;
pub mod events;
mod feedback;
pub mod filter;
mod forget;
mod history;
mod hot;
mod hydrate;
mod inspect;
pub mod list;
mod loader;
mod model;
pub mod relationships;
pub mod reprocess;
pub mod review;
mod row;
pub mod search;
pub mod stats;
pub mod sweep;
pub mod transfer;
mod view;
pub mod write;

pub use self::{
    loader::Dispatcher,
    model::{Category, Label, Memory, Shown, Status},
    view::View,
};
use crate::access::{Permit, can};

/// May read memories, all from one snapshot.
pub type Reader = Permit<can::Read, View>;
/// May write memories.
pub type Writer = Permit<can::Write>;
