//! One request: who is calling, what they may do, and the snapshot that they read from.
//!
//! A resolver holds a [`View`], which gives out [`Permit`]s and nothing else. Use cases are methods
//! on a permit, and only the module that declares one can see the [`Caller`] and the [`Snapshot`]
//! inside it.

mod dispatcher;
mod loader;
mod permit;
mod snapshot;
mod view;
mod visible;

use std::sync::Arc;

pub(crate) use self::{
    loader::LoaderKey,
    permit::{Declared, permits},
    visible::{current_org, require_agent, require_agents},
};
pub use self::{
    loader::SharedReads,
    permit::{Needs, Permit},
    snapshot::Snapshot,
    view::View,
};
use crate::llm::Llm;
use crate::{embed::Embedder, metrics::Metrics, pii::Analyzer, tenant::TenantCtx};

/// What use cases need beside the stores. None of it holds tenant data.
pub struct Services {
    pub embedder: Embedder,
    pub analyzer: Analyzer,
    /// Extracts facts, if the gateway has one.
    pub llm: Option<Llm>,
    pub metrics: Arc<Metrics>,
}

/// A tenant and the services at its disposal.
#[derive(Clone)]
pub struct Caller {
    pub tenant: TenantCtx,
    pub services: Arc<Services>,
}
