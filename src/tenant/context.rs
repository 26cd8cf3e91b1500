//! Who is asking, and the handles that follow from it.

use super::{OrgSettings, auth::credentials::ended};
use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{OPERATORS, OrgCache, Peer, Scopes, Stores, Tx, WriteTx, db::hook::Mode};
use crate::networks::Networks;
use crate::{
    check,
    error::{Code, Error, Result},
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
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Binding {
    pub agent: Option<Uuid>,
    pub actor: Option<ActorId>,
}

/// What never changes about a credential, beside its scopes and binding.
#[derive(Default)]
pub(super) struct Credential {
    pub networks: Networks,
    pub certificate: Option<Vec<u8>>,
    pub person: Option<String>,
    pub grant: Option<Uuid>,
    /// Set for a token. A key's own end is in its row.
    pub token_expiry: Option<DateTime<Utc>>,
    /// Set for a token that is bound to an actor: it lives only as long as this does.
    pub pseudonym: Option<Uuid>,
    /// The second at which this process last noted a use of it.
    pub noted_at: AtomicI64,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.token_expiry.is_some_and(|end| end <= Utc::now())
    }

    /// Holds the connection to the credential's own limits.
    pub fn admit(&self, peer: &Peer) -> Result<()> {
        let presented = peer.certificate.as_ref().map(<[u8; 32]>::as_slice);
        if self.certificate.is_some() && self.certificate.as_deref() != presented {
            return Err(Code::Unauthenticated.error(
                "this key is bound to a client certificate that the connection did not present",
            ));
        }
        self.networks.admit(peer.ip, "key")
    }
}

/// The rows that a credential lives as long as. It holds no secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CredentialId {
    pub(super) org: Uuid,
    pub(super) key: Option<Uuid>,
    pub(super) pseudonym: Option<Uuid>,
}

/// Equal for callers that Postgres and every check of this gateway would treat alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    gateway: usize,
    credential: CredentialId,
    scopes: Scopes,
    binding: Binding,
    is_narrowed: bool,
    token_expiry: Option<DateTime<Utc>>,
    ip: Option<IpAddr>,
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
    /// The actor is the request's choice, and not the credential's limit.
    pub(super) is_narrowed: bool,
    pub(super) stands_for_others: bool,
    pub(super) credential: Arc<Credential>,
    pub(super) peer: Peer,
    /// Whose share of the pool it waits for: its org's, once it is verified.
    pub(super) queue: Uuid,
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
            is_narrowed: false,
            stands_for_others: false,
            credential: Arc::default(),
            peer: Peer::default(),
            queue: org,
            confirmed: Arc::default(),
        }
    }

    pub fn org_id(&self) -> Uuid {
        self.org
    }

    pub fn key_id(&self) -> Option<Uuid> {
        self.key
    }

    /// The operator behind this credential.
    pub fn person(&self) -> Option<&str> {
        self.credential.person.as_deref()
    }

    /// The break-glass grant that this caller acts under.
    pub fn grant_id(&self) -> Option<Uuid> {
        self.credential.grant
    }

    /// The address that the request came from.
    pub fn ip(&self) -> Option<IpAddr> {
        self.peer.ip.map(|ip| ip.to_canonical())
    }

    /// The region of the gateway that is serving it.
    pub fn gateway_region(&self) -> Option<&str> {
        self.stores.access.region.as_deref()
    }

    /// The same caller for its next operation, which must pass the hook anew.
    pub fn again(&self) -> Self {
        Self {
            confirmed: Arc::default(),
            ..self.clone()
        }
    }

    /// Lets an operator's use case make an org, or keep a grant's records in one. What it does
    /// there is logged under the operator's name.
    pub(crate) fn visit(&self, org: Uuid, grant: Option<Uuid>) -> Result<Self> {
        if self.org != OPERATORS || (self.key.is_some() && !self.is_confirmed()) {
            return Err(Error::internal("only a confirmed operator may name an org"));
        }
        let credential = Credential {
            person: self.credential.person.clone(),
            grant,
            ..Credential::default()
        };
        Ok(Self {
            credential: Arc::new(credential),
            ..Self::system(self.stores.clone(), org, Binding::default())
        })
    }

    pub fn scopes(&self) -> Scopes {
        self.scopes
    }

    pub fn agent_id(&self) -> Option<Uuid> {
        self.binding.agent
    }

    pub fn actor(&self) -> Option<&ActorId> {
        self.binding.actor.as_ref()
    }

    pub fn actor_id(&self) -> Option<&str> {
        self.binding.actor.as_ref().map(ActorId::as_str)
    }

    pub fn binding(&self) -> &Binding {
        &self.binding
    }

    pub fn credential_id(&self) -> CredentialId {
        CredentialId {
            org: self.org,
            key: self.key,
            pseudonym: self.credential.pseudonym,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            gateway: Arc::as_ptr(&self.stores).addr(),
            credential: self.credential_id(),
            scopes: self.scopes,
            binding: self.binding.clone(),
            is_narrowed: self.is_narrowed,
            token_expiry: self.token_expiry(),
            ip: self.ip(),
        }
    }

    /// For when a caller of the same [`Identity`] has been through the hook since this one arrived.
    pub(crate) fn confirm_as_one_alike(&self) {
        self.confirmed.store(true, Ordering::Relaxed);
    }

    /// When a token ends by itself.
    pub fn token_expiry(&self) -> Option<DateTime<Utc>> {
        self.credential.token_expiry
    }

    /// Stands for every caller with the same [`CredentialId`] and binding. Each of them must [`Self::admit`] itself to what this reads.
    pub(crate) fn for_all_alike(&self) -> Self {
        Self {
            stands_for_others: true,
            ..self.again()
        }
    }

    /// Holds the caller to its own end, and to what the hook has just said of its org.
    pub(crate) fn admit(&self, settings: &OrgSettings) -> Result<()> {
        if self.stands_for_others {
            return Ok(());
        }
        if self.credential.has_expired() {
            return Err(ended());
        }
        if self.key.is_some() {
            settings.admit(self)?;
            self.stores.fairness.learn(self.org, &settings.rates);
            self.note_use();
        }
        self.confirmed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether any transaction has found the credential live since it was presented.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed.load(Ordering::Relaxed)
    }

    /// Binds this context to an actor. It can only narrow: a bound credential keeps its actor.
    pub fn acting_for(mut self, actor: ActorId) -> Result<Self> {
        self.is_narrowed |= self.binding.actor.is_none();
        if *self.binding.actor.get_or_insert_with(|| actor.clone()) == actor {
            Ok(self)
        } else {
            Err(Code::Forbidden.error("Memward-Actor: this credential is bound to another actor"))
        }
    }

    /// Whether the credential itself is held to an actor.
    pub fn is_bound_for_good(&self) -> bool {
        self.binding.actor.is_some() && !self.is_narrowed
    }

    /// The same credential with no actor, for making the agent that a write names. Whoever calls this has checked that it may.
    pub(crate) fn for_new_agent(&self) -> Self {
        let mut tenant = self.clone();
        tenant.binding.actor = None;
        tenant
    }

    /// Background work on one agent, for one end user if any, which Postgres then holds to those.
    pub(crate) fn held_to(&self, agent: Uuid, actor: Option<String>) -> Self {
        Self::system(
            self.stores.clone(),
            self.org,
            Binding {
                agent: Some(agent),
                actor: actor.map(ActorId::stored),
            },
        )
    }

    /// The whole org, with no credential, for carrying out an erasure that this caller has already
    /// recorded under its own policies. The erasure may delete the very key that asked for it.
    pub(crate) fn for_erasure(&self) -> Self {
        Self::system(self.stores.clone(), self.org, Binding::default())
    }

    /// The operators' org, for an erasure to delete what that has on record about this one.
    pub(crate) fn operators_for_erasure(&self) -> Self {
        Self::system(self.stores.clone(), super::OPERATORS, Binding::default())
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

    /// Encrypts something for a client to bring back. It opens only for this org and purpose.
    pub fn seal(&self, purpose: &str, plain: Vec<u8>) -> Result<Vec<u8>> {
        let sealed = self
            .stores
            .secret_keys
            .seal(&self.sealing_context(purpose), plain);
        sealed.ok_or_else(|| Error::internal("MEMWARD_SECRET_KEYS is not set"))
    }

    pub fn unseal(&self, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        self.stores
            .secret_keys
            .unseal(&self.sealing_context(purpose), sealed)
    }

    fn sealing_context(&self, purpose: &str) -> Vec<u8> {
        [purpose.as_bytes(), self.org.as_bytes()].concat()
    }

    /// The size of the vectors that this process embeds.
    pub fn dimension(&self) -> Result<usize> {
        let model = self.stores.model.get();
        model
            .map(|model| model.dimension)
            .ok_or_else(|| Error::internal("this process has no embedding model"))
    }

    /// This org's part of Redis.
    pub fn cache(&self) -> OrgCache<'_> {
        OrgCache::new(&self.stores.redis, &self.stores.secret_keys, self.org)
    }
}
