//! An org's own settings, as the hook returns them with every transaction.

use serde::{Deserialize, Serialize};

use super::{KeyHash, Rates, TenantCtx};
use crate::networks::Networks;
use crate::{
    error::{Code, Result},
    pii::Policy,
    text::Language,
};

/// Read afresh by each transaction, so a change holds at once on every replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrgSettings {
    #[serde(with = "language_name")]
    pub language: Language,
    pub pii_policy: Policy,
    #[serde(skip_serializing_if = "Networks::is_empty")]
    pub allowed_cidrs: Networks,
    /// Its home, fixed when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Rates::is_empty")]
    pub rates: Rates,
    /// An operator has shut its callers out. Its data stays.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memories: Option<u32>,
    /// The name that it was made with, once it has another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_name: Option<String>,
}

impl OrgSettings {
    /// Holds a caller to the org's allowlist, suspension and home region.
    pub(super) fn admit(&self, caller: &TenantCtx) -> Result<()> {
        self.allowed_cidrs.admit(caller.peer.ip, "org")?;
        // An operator must still be able to export or erase it.
        if self.suspended && caller.grant_id().is_none() {
            return Err(Code::OrgSuspended
                .error("this org is suspended; its data is kept, and its operator can resume it"));
        }
        match self.region.as_deref() {
            Some(home) if caller.gateway_region() != Some(home) => Err(Code::WrongRegion.error(
                format!("this org's home region is {home}; send the request to a gateway there"),
            )),
            _ => Ok(()),
        }
    }
}

/// A gateway's own part in access control.
#[derive(Clone, Default)]
pub struct AccessSettings {
    pub region: Option<String>,
    pub key_hash: KeyHash,
}

/// Checks a region's name. Names are compared exactly, so only one spelling is let in.
pub fn parse_region(name: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=63).contains(&name.len()) && name.bytes().all(is_plain) {
        Ok(name.into())
    } else {
        Err(Code::BadInput
            .error("region: use 1 to 63 lower-case letters, digits and hyphens, as in eu-west-1"))
    }
}

mod language_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::Language;

    pub fn serialize<S: Serializer>(language: &Language, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(language.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Language, D::Error> {
        Language::from_name(&String::deserialize(from)?)
            .ok_or_else(|| D::Error::custom("unknown language"))
    }
}
