//! What a write asks to have stored.

use chrono::Utc;

use super::Fingerprints;
use crate::embed::Embedding;
use crate::memory::conflicts::Statement;
use crate::memory::conflicts::Written;
use crate::memory::row::Stored;
use crate::memory::{Memory, Status};
use crate::rank::Outline;
use crate::tenant::Fingerprinter;

/// A memory or a past revision as it is to be stored, with all that makes it findable.
pub(crate) struct Entry {
    /// In quarantine it is stored with no vector and no terms. A past revision has no status of
    /// its own, so there this says no more than that.
    pub memory: Memory,
    pub target: Target,
    /// Its place in the caller's batch, for errors.
    pub item: Option<usize>,
    pub fingerprints: Fingerprints,
    pub reindex: Reindex,
    /// The caller's own, or else the pipeline's. Without one, a stored vector is kept.
    pub vector: Option<Embedding>,
    /// The vectors of a long text's further passages, if the pipeline made `vector` from its first.
    pub passages: Vec<Embedding>,
    /// Found by the pipeline. Without them, stored terms are kept.
    pub terms: Option<Terms>,
}

/// What a text is found by.
#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub outline: Outline,
    /// Set if it is a statement, which another could disagree with.
    pub statement: Option<Statement>,
}

/// Where an entry goes.
pub(crate) enum Target {
    /// A new memory, which begins now by the database's clock.
    New,
    /// A memory that comes with its times.
    Restored,
    /// A past revision, which held from `updated_at` until `superseded_at`.
    RestoredRevision,
    /// This row, as the write read it. Only what differs from that is written.
    Replacing(Box<Stored>),
}

/// What the pipeline makes anew from an entry's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reindex {
    Nothing,
    Terms,
    All,
}

impl Entry {
    pub fn new(memory: Memory, target: Target) -> Self {
        Self {
            memory,
            target,
            item: None,
            fingerprints: Fingerprints::default(),
            reindex: Reindex::All,
            vector: None,
            passages: Vec::new(),
            terms: None,
        }
    }

    /// What a stored row becomes once its text has been checked anew.
    pub fn rechecked(
        stored: Stored,
        mut memory: Memory,
        is_caught: bool,
        fingerprinter: &Fingerprinter,
    ) -> Self {
        // In quarantine, `superseded_at` alone remembers which status a memory returns to.
        memory.superseded_at = match stored.memory.status {
            _ if stored.is_past => memory.superseded_at,
            Status::Active => None,
            Status::Superseded => memory
                .superseded_at
                .or(Some(Utc::now().max(memory.updated_at))),
            Status::Quarantined => memory.superseded_at,
        };
        memory.status = match memory.superseded_at {
            _ if is_caught => Status::Quarantined,
            Some(_) => Status::Superseded,
            None => Status::Active,
        };
        // Fingerprints are of what a caller sent, which for direct SQL is the stored text.
        let sent = stored
            .is_pending
            .then(|| Fingerprints::of_memory(fingerprinter, &memory));
        Self {
            fingerprints: sent.unwrap_or_default(),
            ..Self::new(memory, Target::Replacing(stored.into()))
        }
    }

    pub fn replaced(&self) -> Option<&Stored> {
        match &self.target {
            Target::Replacing(stored) => Some(stored),
            _ => None,
        }
    }

    pub fn is_past(&self) -> bool {
        matches!(self.target, Target::RestoredRevision)
            || self.replaced().is_some_and(|stored| stored.is_past)
    }

    pub fn is_findable(&self) -> bool {
        self.memory.status != Status::Quarantined
    }

    /// Direct SQL can store a blank text, which a remote embedder would refuse for ever.
    pub(super) fn may_have_vector(&self) -> bool {
        self.is_findable() && !self.memory.text.content.trim().is_empty()
    }

    pub fn lacks_vector(&self) -> bool {
        self.reindex == Reindex::All && self.vector.is_none() && self.may_have_vector()
    }

    /// What conflict detection needs, if the entry says something that readers could not see before.
    pub(super) fn as_claim(&self) -> Option<Written<'_>> {
        let said_since = match &self.target {
            Target::New => None,
            Target::Replacing(old) if old.is_past => return None,
            // A trigger drops the open conflicts of the old text, so the new one is judged afresh.
            Target::Replacing(old) if old.memory.text.content != self.memory.text.content => None,
            Target::Replacing(old) if old.is_in_quarantine() => Some(old.memory.updated_at),
            _ => return None,
        };
        Some(Written {
            memory: &self.memory,
            vector: self.vector.as_ref()?,
            statement: self.terms.as_ref()?.statement.as_ref()?,
            said_since,
        })
    }
}
