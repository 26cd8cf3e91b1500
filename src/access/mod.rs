//! Orgs, their keys, and the permits that stand between a caller and every use case.

pub mod keys;
pub mod orgs;
mod permit;
pub mod policy;

pub use self::permit::{Caller, Need, Permit, Services, can};
