//! What an org wants done with each category, and what that means for a write.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Categories, Category, FreeText};
use crate::error::{Code, Result};

/// What happens to text in which a category is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Redact,
    Quarantine,
    Reject,
    Allow,
    /// Kept in memories private to an actor, and redacted in shared ones.
    AllowPrivate,
}

/// An action for each category, by name. A category that is not listed is redacted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub actions: BTreeMap<String, Action>,
}

/// Text that a policy has let in.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub text: FreeText,
    pub redactions: Categories,
    /// It must be held for review, and not indexed, cached or embedded.
    pub quarantined: bool,
}

impl Policy {
    /// The action for a memory that is, or is not, private to an actor.
    pub fn action(&self, category: Category, private: bool) -> Action {
        match self
            .actions
            .get(category.name())
            .copied()
            .unwrap_or_default()
        {
            Action::AllowPrivate if private => Action::Allow,
            Action::AllowPrivate => Action::Redact,
            action => action,
        }
    }

    pub(super) fn categories(&self, private: bool, with: impl Fn(Action) -> bool) -> Categories {
        Categories::ALL
            .iter()
            .filter(|category| with(self.action(*category, private)))
            .collect()
    }

    /// Applies the policy to text on its way in.
    pub fn admit(&self, mut text: FreeText, private: bool) -> Result<Admitted> {
        let those_to = |wanted| self.categories(private, |action| action == wanted);
        let rejected = text.categories(those_to(Action::Reject));
        let redactions = text.redact(those_to(Action::Redact))?;
        // A placeholder can change how the text beside it reads, so the guard's view is taken too.
        let rejected = rejected.union(text.categories(those_to(Action::Reject)));
        if !rejected.is_empty() {
            let names: Vec<_> = rejected.iter().map(Category::name).collect();
            return Err(Code::PiiRejected.error(format!(
                "content, tags or metadata: this org's policy rejects {}",
                names.join(", ")
            )));
        }
        let quarantined = !text.categories(those_to(Action::Quarantine)).is_empty();
        Ok(Admitted {
            text,
            redactions,
            quarantined,
        })
    }
}
