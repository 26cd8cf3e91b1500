//! Long-term memory for AI agents: many tenants on one Postgres, behind one GraphQL endpoint.
//!
//! `docs/architecture.md` says what each module is for, and which others it may use.

// Each object merged into a GraphQL root nests its resolver one level deeper.
#![recursion_limit = "256"]

pub mod access;
pub mod admin;
pub mod agents;
pub mod audit;
pub mod blocking;
pub mod calendar;
pub mod check;
pub mod cli;
pub mod client;
#[cfg(feature = "dev-stack")]
pub mod devstack;
pub mod embed;
pub mod entity;
pub mod erasure;
pub mod error;
pub mod extraction;
pub mod face;
pub mod gateway;
pub mod graphql;
pub mod http;
pub mod iso8601;
pub mod jobs;
pub mod llm;
pub mod mcp;
pub mod mem0;
pub mod memory;
pub mod metrics;
pub mod migrations;
pub mod networks;
pub mod org;
pub mod page;
pub mod pii;
pub mod rank;
pub mod request;
pub mod tenant;
pub mod text;
pub mod transfer;
