//! Memories that seem to disagree. A write opens an escalation, and only a caller settles it.

mod detect;
mod read;
mod resolve;
mod statement;

use chrono::{DateTime, Utc};
use uuid::Uuid;

pub(super) use self::detect::{Written, find, open};
pub use self::statement::{MIN_SIMILARITY, Statement};
use super::Shown;

/// The most escalations that one write of a memory opens, and that a memory lists.
pub const MAX_PER_MEMORY: usize = 5;

/// How a conflict is settled.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString, async_graphql::Enum,
)]
#[strum(serialize_all = "snake_case")]
#[graphql(name = "ConflictResolution")]
pub enum Resolution {
    /// They do disagree, and both stay active, linked by CONTRADICTS.
    KeepBoth,
    /// One replaces the other, which becomes SUPERSEDED.
    Supersede,
    /// They do not disagree. Neither memory changes.
    Dismiss,
}

/// An escalation, both of whose ends the caller may be shown.
#[derive(Clone)]
pub struct Conflict {
    pub id: Uuid,
    /// The memory whose write opened it.
    pub incoming: Shown,
    pub existing: Shown,
    pub similarity: f64,
    pub created_at: DateTime<Utc>,
    /// `None` while it is open.
    pub resolution: Option<Resolution>,
    pub resolved_at: Option<DateTime<Utc>>,
}
