//! Long-term memory for AI agents: many tenants on one Postgres, behind one GraphQL endpoint.
//!
//! Modules depend only on those after them in this list: [`cli`], [`gateway`], [`http`],
//! [`graphql`], [`jobs`], then the use cases in [`memory`], [`access`] and [`audit`], then [`tenant`], which
//! alone can reach Postgres and Redis. [`pii`], [`embed`] and [`text`] touch no database, and can
//! be used on their own.

// Each object merged into a GraphQL root nests its resolver one level deeper.
#![recursion_limit = "256"]

pub mod access;
pub mod audit;
pub mod check;
pub mod cli;
#[cfg(feature = "dev-stack")]
pub mod devstack;
pub mod embed;
pub mod error;
pub mod gateway;
pub mod graphql;
pub mod http;
pub mod jobs;
pub mod memory;
pub mod metrics;
pub mod migrations;
pub mod page;
pub mod pii;
pub mod tenant;
pub mod text;
