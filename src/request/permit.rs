//! The check of what a caller may do, which returns the handle that can do it.

use super::Snapshot;
use crate::error::{Code, Result};
use crate::tenant::{Scope, Scopes, TenantCtx};

/// A handle whose methods are the use cases that one set of [`Needs`] opens.
///
/// ```
/// use memward::{error::Result, memory::{Reader, Writer}, request::View};
///
/// async fn resolver(view: &View) -> Result<()> {
///     view.permit::<Reader>()?.memory(Default::default()).await?;
///     view.permit::<Writer>()?.remember(Vec::new()).await?;
///     Ok(())
/// }
/// ```
///
/// A reader cannot write:
///
/// ```compile_fail,E0599
/// async fn resolver(reader: memward::memory::Reader) {
///     reader.remember(Vec::new()).await;
/// }
/// ```
///
/// A permit does not give up the tenant or the transaction behind it:
///
/// ```compile_fail,E0616
/// fn resolver(reader: memward::memory::Reader) {
///     reader.caller.tenant.write();
/// }
/// ```
///
/// ```compile_fail,E0616
/// fn resolver(reader: memward::memory::Reader) {
///     reader.snapshot.tx();
/// }
/// ```
///
/// Nor does a view:
///
/// ```compile_fail,E0616
/// fn resolver(view: memward::request::View) {
///     view.0.tx();
/// }
/// ```
///
/// ```compile_fail,E0599
/// fn resolver(view: memward::request::View) {
///     view.as_ref().write();
/// }
/// ```
///
/// And no permit can be made up, to be handed the snapshot with no check:
///
/// ```compile_fail,E0277
/// use memward::request::{Needs, Permit, Snapshot};
///
/// struct Anything(Snapshot);
///
/// impl Permit for Anything {
///     const NEEDS: Needs = Needs::all_of(&[]);
///
///     fn granted(snapshot: Snapshot) -> Self {
///         Self(snapshot)
///     }
/// }
/// ```
pub trait Permit: Declared {
    const NEEDS: Needs;

    /// Wraps the snapshot of a caller who meets the needs.
    fn granted(snapshot: Snapshot) -> Self;
}

/// What only [`permits`] implements.
pub trait Declared {}

/// Declares permits. Their fields are private to the module that does so.
macro_rules! permits {
    ($($(#[doc = $doc:literal])+ $name:ident = $needs:expr;)+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone)]
        #[allow(dead_code, reason = "some permits only read, and some only write")]
        pub struct $name {
            caller: std::sync::Arc<$crate::request::Caller>,
            snapshot: $crate::request::Snapshot,
        }

        impl $crate::request::Declared for $name {}

        impl $crate::request::Permit for $name {
            const NEEDS: $crate::request::Needs = $needs;

            fn granted(snapshot: $crate::request::Snapshot) -> Self {
                Self { caller: snapshot.caller().clone(), snapshot }
            }
        }
    )+};
}

pub(crate) use permits;

/// What a credential must be for a permit to be granted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Needs {
    pub scopes: &'static [Scope],
    /// Whether it takes every one of the scopes, instead of any.
    pub every_scope: bool,
    /// The caller must not be bound to an agent.
    pub every_agent: bool,
    /// The caller must not be bound to an actor.
    pub every_actor: bool,
    /// The credential must be a break-glass grant.
    pub grant: bool,
}

impl Needs {
    pub const fn any_of(scopes: &'static [Scope]) -> Self {
        Self {
            scopes,
            every_scope: false,
            every_agent: false,
            every_actor: false,
            grant: false,
        }
    }

    pub const fn all_of(scopes: &'static [Scope]) -> Self {
        Self {
            every_scope: true,
            ..Self::any_of(scopes)
        }
    }

    pub const fn across_agents(self) -> Self {
        Self {
            every_agent: true,
            ..self
        }
    }

    pub const fn across_actors(self) -> Self {
        Self {
            every_actor: true,
            ..self
        }
    }

    /// For what changes the whole org, or tells of it.
    pub const fn unbound(self) -> Self {
        self.across_agents().across_actors()
    }

    pub const fn under_grant(self) -> Self {
        Self {
            grant: true,
            ..self
        }
    }

    /// Whether these scopes are enough, bindings and grants aside.
    pub fn is_met_by(self, held: Scopes) -> bool {
        let is_held = |scope: &Scope| held.contains(*scope);
        if self.every_scope {
            self.scopes.iter().all(is_held)
        } else {
            self.scopes.iter().any(is_held)
        }
    }

    pub(crate) fn check(self, tenant: &TenantCtx) -> Result<()> {
        let is_too_narrow = (self.every_agent && tenant.agent_id().is_some())
            || (self.every_actor && tenant.actor_id().is_some());
        let lacks_grant = self.grant && tenant.grant_id().is_none();
        if is_too_narrow || lacks_grant || !self.is_met_by(tenant.scopes()) {
            return Err(Code::Forbidden.error(format!("this needs {}", self.describe(""))));
        }
        Ok(())
    }

    /// In words, with `quote` on each side of a scope's name.
    pub fn describe(self, quote: &str) -> String {
        let names = Vec::from_iter(
            self.scopes
                .iter()
                .map(|scope| format!("{quote}{}{quote}", scope.name())),
        );
        let scopes = match self.scopes {
            Scope::ALL => "any scope".into(),
            Scope::OF_AN_ORG => "any of an org's scopes".into(),
            _ if self.every_scope => format!("the scopes {}", names.join(" and ")),
            _ => format!("the scope {}", names.join(" or ")),
        };
        let grant = if self.grant {
            "a break-glass grant with "
        } else {
            ""
        };
        let binding = match (self.every_agent, self.every_actor) {
            (true, true) => "an agent or an actor",
            (true, false) => "an agent",
            (false, true) => "an actor",
            (false, false) => return format!("{grant}{scopes}"),
        };
        format!("{grant}{scopes}, and a caller that is not bound to {binding}")
    }
}
