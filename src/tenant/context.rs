//! Who is asking, and the handles that follow from it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use uuid::Uuid;

use super::{OrgCache, Scopes, Stores, Tx, WriteTx, hook::Mode};
use crate::{
    check,
    error::{Code, Result},
};

/// An end user's id: opaque, matched exactly, and never logged, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ActorId(Arc<str>);

impl ActorId {
    const MAX_BYTES: usize = 512;

    /// Checks an id that arrived in `field`.
    pub fn parse(field: &str, id: &str) -> Result<Self> {
        check::filled(field, id, Self::MAX_BYTES).map(|()| Self(id.into()))
    }

    pub(super) fn stored(id: String) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What part of its org a caller is held to. The default is the whole org.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Binding {
    pub agent: Option<Uuid>,
    pub actor: Option<ActorId>,
}

/// A verified caller inside one org.
#[derive(Clone)]
pub struct TenantCtx {
    pub(super) stores: Arc<Stores>,
    pub(super) org: Uuid,
    /// The key whose liveness the hook confirms. Jobs and the command line have none.
    pub(super) key: Option<Uuid>,
    pub(super) scopes: Scopes,
    pub(super) binding: Binding,
    pub(super) confirmed: Arc<AtomicBool>,
}

impl TenantCtx {
    pub(super) fn system(stores: Arc<Stores>, org: Uuid, binding: Binding) -> Self {
        Self {
            stores,
            org,
            key: None,
            scopes: Scopes::of_an_org(),
            binding,
            confirmed: Arc::default(),
        }
    }

    pub fn org_id(&self) -> Uuid {
        self.org
    }

    pub fn key_id(&self) -> Option<Uuid> {
        self.key
    }

    pub fn scopes(&self) -> Scopes {
        self.scopes
    }

    pub fn agent_id(&self) -> Option<Uuid> {
        self.binding.agent
    }

    pub fn actor_id(&self) -> Option<&str> {
        self.binding.actor.as_ref().map(ActorId::as_str)
    }

    /// Whether the caller sees its whole org.
    pub fn is_unbound(&self) -> bool {
        self.binding == Binding::default()
    }

    /// Whether any transaction has found the credential live since it was presented.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed.load(Ordering::Relaxed)
    }

    /// Binds this context to an actor. It can only narrow: a bound credential keeps its actor.
    pub fn acting_for(mut self, actor: ActorId) -> Result<Self> {
        if *self.binding.actor.get_or_insert_with(|| actor.clone()) == actor {
            Ok(self)
        } else {
            Err(Code::Forbidden.error("Memward-Actor: this credential is bound to another actor"))
        }
    }

    /// The whole org, with no credential, for carrying out an erasure that this caller has already
    /// recorded under its own policies. The erasure may delete the very key that asked for it.
    pub(crate) fn for_erasure(&self) -> Self {
        Self::system(self.stores.clone(), self.org, Binding::default())
    }

    /// A read-only snapshot, which takes a connection at its first statement.
    pub fn read(&self) -> Tx {
        Tx::new(self.clone(), Mode::Read)
    }

    /// A transaction that writes. Nothing is kept unless it is committed.
    pub fn write(&self) -> WriteTx {
        WriteTx::new(self.clone(), Mode::Write)
    }

    /// As [`Self::write`], but it waits for the org's writes in flight and holds off new ones.
    pub fn write_alone(&self) -> WriteTx {
        WriteTx::new(self.clone(), Mode::WriteAlone)
    }

    /// This org's part of Redis.
    pub fn cache(&self) -> OrgCache<'_> {
        OrgCache::new(&self.stores.redis, self.org)
    }
}
