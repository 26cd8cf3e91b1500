//! The schema's enums. Each converts to and from the one that use cases know.

use async_graphql::Enum;

/// What kind of knowledge a memory is. It sets how fast the memory cools.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::Category")]
pub enum Category {
    /// Something that is so. Half-life: 180 days.
    Factual,
    /// Something liked or wanted. Half-life: 45 days.
    Preference,
    /// A habit. Half-life: 30 days.
    Behavioral,
    /// Something that happened. Half-life: 14 days.
    Episodic,
    /// How something is done. Half-life: 120 days.
    Procedural,
}

/// Where a memory is in its life.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::Status")]
pub enum MemoryStatus {
    /// It holds now.
    Active,
    /// Another memory has replaced it.
    Superseded,
    /// It is held for review because of the org's PII policy.
    Quarantined,
}

/// How a source memory stands to a target.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::RelationshipKind")]
pub enum RelationshipKind {
    /// The source replaces the target.
    Supersedes,
    /// The two cannot both be true.
    Contradicts,
    /// The source is a narrower case of the target.
    Specializes,
    /// The source is a wider case of the target.
    Generalizes,
    /// The source was merged from the target, among others.
    MergedFrom,
    /// The source was worked out from the target.
    DerivedFrom,
}

/// How a conflict is settled.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::conflicts::Resolution")]
pub enum ConflictResolution {
    /// They do disagree, and both stay active, linked by CONTRADICTS.
    KeepBoth,
    /// One replaces the other, which becomes SUPERSEDED.
    Supersede,
    /// They do not disagree. Neither memory changes.
    Dismiss,
}

/// What happened to a memory.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::read::events::EventKind")]
pub enum MemoryEventKind {
    /// It was stored.
    Created,
    /// It was revised, superseded or ranked anew.
    Updated,
    /// It was forgotten, erased, or purged after it expired.
    Forgotten,
}

/// What a search goes by.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::search::Mode")]
pub enum SearchMode {
    /// Meaning and words together.
    Hybrid,
    /// Meaning alone: the order of cosine similarity.
    Vector,
    /// Words alone: only memories that hold a word of the query.
    Text,
}

/// The length of a bucket.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::read::stats::Interval")]
pub enum Interval {
    /// An hour of the zone's clock. One that the clock repeats is two buckets.
    Hour,
    /// A calendar day, which may have 23 or 25 hours.
    Day,
    /// A calendar week, from Monday.
    Week,
    /// A calendar month.
    Month,
}

/// Which of a memory's times a list or a series goes by.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::read::order::TimeField")]
#[expect(
    clippy::enum_variant_names,
    reason = "these are the names of a memory's fields"
)]
pub enum TimeField {
    /// When the thing it tells of was seen.
    ObservedAt,
    /// When it was stored.
    CreatedAt,
    /// When it was last revised.
    UpdatedAt,
}

/// Which end of a list comes first.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// The latest time first.
    NewestFirst,
    /// The earliest time first.
    OldestFirst,
}

/// What became of a record.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::transfer::restore::Outcome")]
pub enum RestoreOutcome {
    /// It was stored.
    Stored,
    /// The org has it already.
    Repeated,
    /// The org has this memory at another revision or in another status, and keeps its own.
    Diverged,
    /// The memory has expired, so it was not stored.
    Expired,
    /// A revision or a relationship whose memory is not there to take it.
    Orphaned,
    /// Its end user has been erased since the memory was made, so it was not stored.
    Erased,
}

/// What happens to text in which a category is found.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::pii::Action")]
pub enum PiiAction {
    /// Replaced for good by a placeholder such as `[REDACTED-email]`.
    Redact,
    /// As REDACT, and a keyed fingerprint is kept, so that search and filters still find the memory by the value. For emails, phone numbers and IP addresses.
    Fingerprint,
    /// Stored, and hidden until a reviewer releases it.
    Quarantine,
    /// The write fails with `PII_REJECTED`.
    Reject,
    /// Kept as it is.
    Allow,
    /// Kept in memories private to an actor, and redacted in shared ones.
    AllowPrivate,
}

/// Who said a turn.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::memory::Role")]
pub enum Role {
    /// A person. Facts are extracted only from these turns.
    User,
    /// The model.
    Assistant,
    /// A prompt. It is kept and can be searched, and `recall` never returns it.
    System,
    /// A tool's output.
    Tool,
}

/// How far an extraction has come.
#[derive(Enum, Clone, Copy, PartialEq, Eq)]
#[graphql(remote = "crate::extraction::Status")]
pub enum ExtractionStatus {
    /// It is waiting, under way, or about to be tried again.
    Pending,
    /// Its facts are stored.
    Done,
    /// Every attempt failed. `retryExtraction` starts over.
    Failed,
}
