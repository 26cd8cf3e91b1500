//! An org's own settings, as the hook returns them with every transaction.

use serde::{Deserialize, Serialize};

use crate::{pii::Policy, text::Language};

/// Read afresh by each transaction, so a change holds at once on every replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrgSettings {
    #[serde(with = "language_name")]
    pub language: Language,
    pub pii_policy: Policy,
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
