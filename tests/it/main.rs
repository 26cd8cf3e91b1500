//! Drives the real router over real Postgres and Redis, with a database for each test.

mod agents;
mod audit;
mod commands;
mod conflicts;
mod doctor;
mod embedders;
mod erasure;
mod export;
mod feedback;
mod filters;
mod hot;
mod http;
mod hydration;
mod import;
mod isolation;
mod life_cycle;
mod protocol;
mod privacy;
mod playground;
mod remember;
mod schema;
mod search;
mod stats;
mod subscriptions;
mod support;
mod tls;
