//! What a credential may do.

use strum::VariantArray;

use crate::error::{Code, Result};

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
}

impl Scope {
    /// The name used in the API and on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A set of scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scopes(u32);

impl Scopes {
    /// Every scope that an org's own key may hold.
    pub fn of_an_org() -> Self {
        Scope::VARIANTS.iter().copied().collect()
    }

    /// Reads names that a person gave, refusing any that is unknown.
    pub fn parse(names: &[String]) -> Result<Self> {
        let known = || Self::of_an_org().names().join(", ");
        if names.is_empty() {
            return Err(Code::BadInput.error(format!("scopes: give at least one of {}", known())));
        }
        names
            .iter()
            .enumerate()
            .map(|(at, name)| {
                name.parse::<Scope>().map_err(|_| {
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
