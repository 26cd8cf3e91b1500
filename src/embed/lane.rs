//! The kinds of embedding work, and how much of each a tenant may have waiting.

use super::EmbedError;

/// Each kind queues apart, so a tenant's import cannot crowd out its own searches and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Query,
    /// A write of one document.
    Single,
    /// A write of several.
    Bulk,
}

impl Lane {
    /// How many texts one tenant may have waiting in this lane.
    pub(super) const fn share(self) -> usize {
        match self {
            Self::Query => 512,
            Self::Single => 2048,
            Self::Bulk => 4096,
        }
    }

    /// Decides whether a tenant with `waiting` texts in this lane may add `more`.
    /// An empty lane takes a call of any size, because no retry would ever make it fit.
    pub(super) fn admit(self, waiting: usize, more: usize) -> Result<(), EmbedError> {
        if waiting == 0 || waiting + more <= self.share() {
            Ok(())
        } else {
            Err(EmbedError::Busy)
        }
    }
}
