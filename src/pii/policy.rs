//! What an org wants done with each category, and what that means for a write.

use super::{ExemptLists, Exemptions, Sought};
use crate::networks::Networks;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Categories, Category, FreeText, find};
use crate::error::{Code, Result};

/// The categories that only the analyzer finds.
pub const SECOND_TIER: Categories =
    Categories::from_bits(1 << Category::Person as u16 | 1 << Category::Location as u16);

/// The values that people look a memory up by.
const FINGERPRINTABLE: [Category; 4] = [
    Category::Email,
    Category::Phone,
    Category::IpAddress,
    Category::PrivateIp,
];

/// What happens to text in which a category is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Redact,
    /// As `Redact`, and a keyed fingerprint of the value is kept to find the memory by.
    Fingerprint,
    Quarantine,
    Reject,
    Allow,
    AllowPrivate,
}

/// An action for each category, by name. A sensitive category that is not listed is redacted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub actions: BTreeMap<String, Action>,
    /// Whether the analyzer looks for names and places.
    pub second_tier: bool,
    /// Counts the changes.
    pub edition: u32,
    /// The edition that last changed each category's action.
    pub changed_in: BTreeMap<String, u32>,
    pub never_redact: Exemptions,
}

/// A change to a policy. What it does not name stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Amendment {
    pub actions: Vec<(Category, Action)>,
    pub second_tier: Option<bool>,
    pub exempt_domains: Option<Vec<String>>,
    pub exempt_cidrs: Option<Networks>,
    pub exempt_values: Option<Vec<String>>,
}

/// Text that a policy has let in.
#[derive(Clone, Debug, Default)]
pub struct Admitted {
    pub text: FreeText,
    pub redactions: Categories,
    /// It must be held for review, and not indexed, cached or embedded.
    pub quarantined: bool,
    /// Of the values that were replaced under [`Action::Fingerprint`]. Whoever has the key adds them.
    pub prints: Vec<String>,
}

impl Policy {
    /// The action as the org set it.
    pub fn setting(&self, category: Category) -> Action {
        let usual = if Categories::SENSITIVE.contains(category) {
            Action::Redact
        } else {
            Action::Allow
        };
        self.actions.get(category.name()).copied().unwrap_or(usual)
    }

    fn in_force(&self, category: Category) -> Action {
        if SECOND_TIER.contains(category) && !self.second_tier {
            Action::Allow
        } else {
            self.setting(category)
        }
    }

    /// The action for a memory that is, or is not, private to an actor. To the text, `Fingerprint` is `Redact`.
    pub fn action(&self, category: Category, private: bool) -> Action {
        match self.in_force(category) {
            Action::AllowPrivate if private => Action::Allow,
            Action::AllowPrivate | Action::Fingerprint => Action::Redact,
            action => action,
        }
    }

    /// The policy after a change, and the categories that it now treats differently.
    pub fn amended(&self, amendment: &Amendment) -> Result<(Self, Categories)> {
        let (mut next, lists) = (self.clone(), self.never_redact.lists());
        next.never_redact = Exemptions::new(ExemptLists {
            domains: amendment.exempt_domains.clone().unwrap_or(lists.domains),
            cidrs: amendment.exempt_cidrs.clone().unwrap_or(lists.cidrs),
            values: amendment.exempt_values.clone().unwrap_or(lists.values),
        })?;
        next.second_tier = amendment.second_tier.unwrap_or(self.second_tier);
        for (category, action) in &amendment.actions {
            if *action == Action::Fingerprint && !FINGERPRINTABLE.contains(category) {
                return Err(Code::BadInput.error(format!("FINGERPRINT is for emails, phone numbers and IP addresses, and not for {category}")));
            }
            next.actions.insert(category.name().into(), *action);
        }
        let differs = |category: &Category| next.in_force(*category) != self.in_force(*category);
        let changed: Categories = Categories::ALL.iter().filter(differs).collect();
        next.edition += u32::from(!changed.is_empty());
        for category in changed.iter() {
            next.changed_in.insert(category.name().into(), next.edition);
        }
        Ok((next, changed))
    }

    /// These categories, less what the org has exempted.
    pub fn sought(&self, categories: Categories) -> Sought {
        Sought {
            categories,
            exemptions: self.never_redact.clone(),
        }
    }

    /// What gets this action in every memory, private or shared.
    pub fn set_to(&self, action: Action) -> Sought {
        self.sought(
            Categories::ALL
                .iter()
                .filter(|category| self.in_force(*category) == action)
                .collect(),
        )
    }

    pub(super) fn last_change(&self, category: Category) -> u32 {
        self.changed_in.get(category.name()).copied().unwrap_or(0)
    }

    /// The categories that a memory may not hold without a reviewer's approval.
    pub fn forbidden(&self, private: bool) -> Categories {
        self.categories(private, |action| action != Action::Allow)
    }

    /// Whether a write of this stored text would be quarantined now, as far as can be told without
    /// the analyzer.
    pub fn may_quarantine(&self, text: &FreeText, private: bool) -> bool {
        let held = self.categories(private, |action| action == Action::Quarantine);
        !held.intersection(SECOND_TIER).is_empty() || !text.categories(self.sought(held)).is_empty()
    }

    /// Applies the first tier to free text outside a memory, such as a key's name, that arrived in
    /// `field`. Nobody reviews such text, and it never needs personal data, so all else is redacted.
    pub fn admit_note(&self, field: &str, text: &str) -> Result<String> {
        let rejects = self.categories(false, |action| action == Action::Reject);
        refuse(
            field,
            find(text, "", self.sought(rejects))
                .iter()
                .map(|hit| hit.category)
                .collect(),
        )?;
        Ok(super::redact_pii(text).text)
    }

    pub(super) fn categories(&self, private: bool, with: impl Fn(Action) -> bool) -> Categories {
        Categories::ALL
            .iter()
            .filter(|category| with(self.action(*category, private)))
            .collect()
    }

    /// Applies the first tier to text on its way in.
    pub fn admit(&self, mut text: FreeText, private: bool) -> Result<Admitted> {
        let those_to = |wanted| {
            self.sought(
                self.categories(private, |action| action == wanted)
                    .difference(SECOND_TIER),
            )
        };
        let rejected = text.categories(those_to(Action::Reject));
        let redactions = text.redact(those_to(Action::Redact))?;
        // A placeholder can change how the text beside it reads, so the guard's view is taken too.
        let rejected = rejected.union(text.categories(those_to(Action::Reject)));
        refuse(MEMORY_FIELDS, rejected)?;
        let quarantined = !text.categories(those_to(Action::Quarantine)).is_empty();
        Ok(Admitted {
            text,
            redactions,
            quarantined,
            prints: Vec::new(),
        })
    }
}

pub(super) const MEMORY_FIELDS: &str = "content, tags or metadata";

pub(super) fn refuse(field: &str, rejected: Categories) -> Result<()> {
    if rejected.is_empty() {
        return Ok(());
    }
    let names = rejected.names().join(", ");
    Err(Code::PiiRejected.error(format!("{field}: this org's policy rejects {names}")))
}
