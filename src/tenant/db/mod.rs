//! Postgres: the pool, the hook, and the transactions that have been through it.

pub(super) mod columns;
pub(super) mod failure;
mod finders;
pub(super) mod hook;
pub(super) mod inspect;
pub(super) mod keyset;
pub(super) mod literal;
pub(super) mod nodes;
pub(super) mod pool;
pub mod protection;
pub(super) mod sql;
pub(super) mod to_the_end;
pub(super) mod tx;
