//! Moving memories out of an org and into another, as versioned records.

mod check;
pub mod export;
mod links;
mod plan;
pub mod record;
pub mod restore;
mod save;
