//! The check on every stored text on its way out, whoever wrote it.

use std::ops::Deref;

use super::{Categories, FreeText, Policy, SECOND_TIER, Verdict};

/// A stored row that holds free text.
pub trait Guarded {
    fn free_text(&self) -> &FreeText;
    /// Whether it is private to an actor.
    fn is_private(&self) -> bool;
    /// What reviewers and background checks have made of it.
    fn verdict(&self) -> Verdict {
        Verdict::default()
    }
}

/// A row that has passed the guard. Nothing else can make one, and the API serves nothing else.
#[derive(Debug)]
pub struct Screened<T>(T);

impl<T> Deref for Screened<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Policy {
    /// `None` if the row holds anything that this policy would not have let in as it is, unless a
    /// reviewer approved it. The guard never calls the analyzer: for the second tier it goes by the
    /// row's verdict.
    pub fn guard<T: Guarded>(&self, row: T) -> Option<Screened<T>> {
        self.passes(&row).then_some(Screened(row))
    }

    /// Whether [`Self::guard`] would let the row through.
    pub fn passes(&self, row: &impl Guarded) -> bool {
        let verdict = row.verdict();
        let forbidden = self.unapproved(row.is_private(), verdict);
        let unheard = forbidden.intersection(SECOND_TIER);
        (unheard.is_empty() || !verdict.unchecked)
            && unheard.intersection(verdict.found).is_empty()
            && row
                .free_text()
                .categories(self.sought(forbidden.difference(SECOND_TIER)))
                .is_empty()
    }

    /// What a row may not hold. An approval lapses once its category's action has changed.
    pub fn unapproved(&self, private: bool, verdict: Verdict) -> Categories {
        let standing = verdict.approved.iter();
        let standing = standing.filter(|category| self.last_change(*category) <= verdict.edition);
        self.forbidden(private).difference(standing.collect())
    }
}
