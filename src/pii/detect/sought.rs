//! What a search of a text is for: some categories, less the values that an org has exempted.

use std::{net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Categories, Category, fold, phone};
use crate::{
    check,
    error::{Code, Result},
    networks::Networks,
};

const MAX_ENTRIES: usize = 100;

/// A set of categories converts to one with no exemptions.
#[derive(Clone, Default)]
pub struct Sought {
    pub categories: Categories,
    pub exemptions: Exemptions,
}

impl From<Categories> for Sought {
    fn from(categories: Categories) -> Self {
        Self {
            categories,
            ..Self::default()
        }
    }
}

impl From<&Sought> for Sought {
    fn from(sought: &Sought) -> Self {
        sought.clone()
    }
}

impl Sought {
    /// The same exemptions, with other categories.
    pub fn with(&self, categories: Categories) -> Self {
        Self {
            categories,
            exemptions: self.exemptions.clone(),
        }
    }

    pub(in crate::pii) fn includes(&self, category: Category, value: &str) -> bool {
        self.categories.contains(category)
            && !self
                .exemptions
                .0
                .as_ref()
                .is_some_and(|lists| lists.cover(category, value))
    }
}

/// What an org never has redacted. It is cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exemptions(Option<Arc<ExemptLists>>);

/// The lists behind [`Exemptions`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExemptLists {
    /// Of email addresses, with their subdomains.
    pub domains: Vec<String>,
    /// Of IP addresses.
    pub cidrs: Networks,
    pub values: Vec<String>,
}

impl Exemptions {
    /// Checks the lists, and puts the domains in lower case.
    pub fn new(mut lists: ExemptLists) -> Result<Self> {
        for (field, list) in [
            ("neverRedact.domains", &mut lists.domains),
            ("neverRedact.values", &mut lists.values),
        ] {
            check::at_most(field, list.len(), MAX_ENTRIES)?;
            for entry in list {
                check::filled(field, entry, check::MAX_NAME_BYTES)?;
                *entry = entry.trim().to_owned();
            }
        }
        for (at, domain) in lists.domains.iter_mut().enumerate() {
            *domain = domain.trim_start_matches('@').to_lowercase();
            let is_label = |label: &str| {
                !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || c == '-')
            };
            if !domain.contains('.') || !domain.split('.').all(is_label) {
                return Err(Code::BadInput.error(format!(
                    "neverRedact.domains[{at}]: not a domain such as example.com"
                )));
            }
        }
        Ok(Self(
            (lists != ExemptLists::default()).then(|| lists.into()),
        ))
    }

    /// A copy of the lists.
    pub fn lists(&self) -> ExemptLists {
        self.0.as_deref().cloned().unwrap_or_default()
    }
}

impl ExemptLists {
    fn cover(&self, category: Category, value: &str) -> bool {
        let country =
            |number: &str| (category == Category::Phone).then(|| phone::split(number).0)?;
        let is_abroad = |listed: &str| {
            country(listed)
                .zip(country(value))
                .is_some_and(|(listed, found)| listed != found)
        };
        let value = canonical(category, value);
        let is_under = |domain: &String| {
            value
                .strip_suffix(domain.as_str())
                .is_some_and(|head| head.ends_with(['@', '.']))
        };
        let is_in_a_range = match category {
            Category::Email => self.domains.iter().any(is_under),
            Category::IpAddress | Category::PrivateIp => {
                !self.cidrs.is_empty() && self.cidrs.allows(value.parse().ok())
            }
            _ => false,
        };
        is_in_a_range
            || self
                .values
                .iter()
                .any(|listed| canonical(category, listed) == value && !is_abroad(listed))
    }
}

/// One spelling for all the ways to write a value. Fingerprints are made of it, so it must not change.
pub fn canonical(category: Category, value: &str) -> String {
    let value = fold::undisguised(value);
    match category {
        Category::Email => value
            .to_lowercase()
            .replace("%40", "@")
            .replace('’', "'")
            .replace('\\', ""),
        Category::Phone => phone::split(&value).1,
        Category::IpAddress | Category::PrivateIp => {
            value.parse::<IpAddr>().map_or(value, |ip| ip.to_string())
        }
        Category::CreditCard | Category::Ssn | Category::Iban => {
            value.to_uppercase().replace([' ', '-', '.'], "")
        }
        _ => value,
    }
}
