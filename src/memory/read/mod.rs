//! Reading memories. Postgres says which a caller may see, and each passes the guard on its way out.

mod actors;
pub mod events;
pub mod filter;
pub(crate) mod history;
pub(super) mod hot;
pub(crate) mod hydrate;
pub mod list;
pub mod order;
pub mod relationships;
pub mod stats;
mod turns;
