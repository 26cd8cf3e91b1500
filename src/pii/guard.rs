//! The check on every stored text on its way out, whoever wrote it.

use std::ops::Deref;

use super::{Action, FreeText, Policy};

/// A stored row that holds free text.
pub trait Guarded {
    fn free_text(&self) -> &FreeText;
    /// Whether it is private to an actor.
    fn is_private(&self) -> bool;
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
    /// `None` if the row holds anything that this policy would not have let in as it is.
    pub fn guard<T: Guarded>(&self, row: T) -> Option<Screened<T>> {
        let forbidden = self.categories(row.is_private(), |action| action != Action::Allow);
        row.free_text()
            .categories(forbidden)
            .is_empty()
            .then_some(Screened(row))
    }
}
