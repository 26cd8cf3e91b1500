//! The real binary under faults, while several orgs write and note what was acknowledged.
//!
//! No test here measures time. Where a fault must strike in the middle of a transaction, a lock
//! holds the writers there first.

mod checks;
mod clients;
mod cluster;
mod gateway;
mod load;
mod nodes;
mod postgres;
mod redis;
mod replicas;
mod site;
mod tenant;
