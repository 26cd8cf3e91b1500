//! What a credential may do.

use strum::VariantArray;
use uuid::Uuid;

use crate::error::{Code, Result};

/// The reserved org that holds the operators' keys and requests, and no tenant's data.
pub const OPERATORS: Uuid = Uuid::max();

/// One permission. `docs/access.md` lists the fields that each opens.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString, strum::VariantArray,
)]
pub enum Scope {
    #[strum(serialize = "memory:read")]
    MemoryRead,
    #[strum(serialize = "memory:write")]
    MemoryWrite,
    #[strum(serialize = "memory:delete")]
    MemoryDelete,
    #[strum(serialize = "memory:subscribe")]
    MemorySubscribe,
    #[strum(serialize = "memory:export")]
    MemoryExport,
    #[strum(serialize = "memory:review")]
    MemoryReview,
    #[strum(serialize = "memory:erase")]
    MemoryErase,
    #[strum(serialize = "agent:manage")]
    AgentManage,
    #[strum(serialize = "key:read")]
    KeyRead,
    #[strum(serialize = "key:manage")]
    KeyManage,
    #[strum(serialize = "token:issue")]
    TokenIssue,
    #[strum(serialize = "org:manage")]
    OrgManage,
    #[strum(serialize = "audit:read")]
    AuditRead,
    #[strum(serialize = "memory:admin:cross_tenant")]
    CrossTenant,
    #[strum(serialize = "breakglass:approve")]
    BreakGlassApprove,
    #[strum(serialize = "org:provision")]
    OrgProvision,
}

impl Scope {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// Those that an org's own key may hold. The operators' come after them.
    pub const OF_AN_ORG: &[Self] = Self::ALL.split_at(Self::CrossTenant as usize).0;
    /// The name used in the API and on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A set of scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scopes(u32);

impl Scopes {
    /// Every scope that an org's own key may hold.
    pub fn of_an_org() -> Self {
        Scope::OF_AN_ORG.iter().copied().collect()
    }

    /// Those that only the command line grants, to a named person.
    pub fn of_operators() -> Self {
        Scope::ALL[Scope::OF_AN_ORG.len()..]
            .iter()
            .copied()
            .collect()
    }

    /// Every scope that a key of this org may hold.
    pub fn possible_in(org: Uuid) -> Self {
        if org == OPERATORS {
            Self::of_operators()
        } else {
            Self::of_an_org()
        }
    }

    /// Those that a token or a break-glass grant may hold: none that makes credentials.
    pub fn lendable() -> Self {
        Self(Self::of_an_org().0 & !Self::from_iter([Scope::KeyManage, Scope::TokenIssue]).0)
    }

    /// Those of these that `limit` has too.
    pub fn within(self, limit: Self) -> Self {
        Self(self.0 & limit.0)
    }

    /// Reads names that a person gave for an org's key.
    pub fn parse(names: &[String]) -> Result<Self> {
        Self::of_an_org().pick(names)
    }

    /// Reads names that a person gave, refusing any that is not among these.
    pub fn pick(self, names: &[String]) -> Result<Self> {
        let known = || self.names().join(", ");
        if names.is_empty() {
            return Err(Code::BadInput.error(format!("scopes: give at least one of {}", known())));
        }
        names
            .iter()
            .enumerate()
            .map(|(at, name)| {
                name.parse::<Scope>()
                    .ok()
                    .filter(|scope| self.contains(*scope))
                    .ok_or_else(|| {
                        Code::BadInput.error(format!("scopes[{at}]: not one of {}", known()))
                    })
            })
            .collect()
    }

    /// Reads stored names. One that this version does not know grants nothing.
    pub fn stored(names: &[String]) -> Self {
        names
            .iter()
            .filter_map(|name| name.parse::<Scope>().ok())
            .collect()
    }

    pub fn contains(self, scope: Scope) -> bool {
        self.0 & (1 << scope as u32) != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn names(self) -> Vec<String> {
        let held = Scope::VARIANTS
            .iter()
            .filter(|scope| self.contains(**scope));
        held.map(|scope| scope.name().to_owned()).collect()
    }
}

impl FromIterator<Scope> for Scopes {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> Self {
        Self(
            scopes
                .into_iter()
                .fold(0, |bits, scope| bits | (1 << scope as u32)),
        )
    }
}
