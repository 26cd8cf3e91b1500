//! A scope check returns the handle that can do the thing.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use crate::{
    embed::Embedder,
    error::{Code, Result},
    metrics::Metrics,
    pii::Analyzer,
    tenant::{Scope, TenantCtx},
};

/// What use cases need beside the stores. None of it holds tenant data.
pub struct Services {
    pub embedder: Embedder,
    pub analyzer: Analyzer,
    pub metrics: Arc<Metrics>,
}

/// A tenant and the services at its disposal.
#[derive(Clone)]
pub struct Caller {
    pub tenant: TenantCtx,
    pub services: Arc<Services>,
}

/// Something that a caller needs a scope for.
pub trait Need {
    const ANY_OF: &[Scope];
}

/// The needs that use cases ask for.
pub mod can {
    use super::{Need, Scope};

    macro_rules! needs {
        ($($need:ident = $($scope:ident)|+;)*) => {$(
            #[doc = concat!("Needs one of:", $(" `", stringify!($scope), "`"),+)]
            pub enum $need {}

            impl Need for $need {
                const ANY_OF: &[Scope] = &[$(Scope::$scope),+];
            }
        )*};
    }

    /// Needs any scope at all.
    pub enum Introduce {}

    impl Need for Introduce {
        const ANY_OF: &[Scope] = <Scope as strum::VariantArray>::VARIANTS;
    }

    needs! {
        Read = MemoryRead;
        Write = MemoryWrite;
        Delete = MemoryDelete;
        Review = MemoryReview;
        Export = MemoryExport;
        Erase = MemoryErase;
        Subscribe = MemorySubscribe;
        DetectPii = MemoryRead | MemoryWrite | MemoryDelete | MemorySubscribe | MemoryExport | MemoryReview
            | MemoryErase | AgentManage | KeyRead | KeyManage | TokenIssue | OrgManage | AuditRead;
        SeeAgents = MemoryRead | AgentManage;
        ManageAgents = AgentManage;
        ReadAudit = AuditRead;
        SeeKeys = KeyRead | KeyManage;
        ManageKeys = KeyManage;
        IssueTokens = TokenIssue;
        Provision = OrgProvision;
        BreakGlass = CrossTenant;
        ApproveBreakGlass = BreakGlassApprove;
        SeeBreakGlass = CrossTenant | BreakGlassApprove;
        ManageOrg = OrgManage;
    }
}

/// Proof that the caller behind `T` meets the need `N`. Use cases are methods on a permit.
pub struct Permit<N, T = Caller>(T, PhantomData<fn() -> N>);

impl<N: Need, T: AsRef<TenantCtx>> Permit<N, T> {
    /// The scope check.
    pub fn check(holder: T) -> Result<Self> {
        let held = holder.as_ref().scopes();
        if N::ANY_OF.iter().any(|scope| held.contains(*scope)) {
            return Ok(Self(holder, PhantomData));
        }
        let names: Vec<_> = N::ANY_OF.iter().map(|scope| scope.name()).collect();
        Err(Code::Forbidden.error(format!("this needs the scope {}", names.join(" or "))))
    }
}

impl<N, T> Deref for Permit<N, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl AsRef<TenantCtx> for Caller {
    fn as_ref(&self) -> &TenantCtx {
        &self.tenant
    }
}
