//! Orgs, their keys, and the permits that stand between a caller and every use case.

pub mod allowlist;
pub mod break_glass;
pub mod keys;
pub mod operators;
pub mod orgs;
mod permit;
pub mod policy;
pub mod rates;
pub mod sign_up;
pub mod tokens;

pub use self::permit::{Caller, Need, Permit, Services, can};
