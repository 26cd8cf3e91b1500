//! Memories that seem to disagree. A write opens an escalation, and only a caller settles it.

mod detect;
mod read;
mod resolve;
mod statement;

use chrono::{DateTime, Utc};
use uuid::Uuid;

pub(super) use self::detect::{Written, find, open};
pub use self::statement::Statement;
use super::ScreenedMemory;

/// The most escalations that one write of a memory opens, and that a memory lists.
pub const MAX_PER_MEMORY: usize = 5;

/// How a conflict is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    KeepBoth,
    Supersede,
    Dismiss,
}

/// An escalation, both of whose ends the caller may be shown.
#[derive(Clone)]
pub struct Conflict {
    pub id: Uuid,
    /// The memory whose write opened it.
    pub incoming: ScreenedMemory,
    pub existing: ScreenedMemory,
    pub similarity: f64,
    pub created_at: DateTime<Utc>,
    /// `None` while it is open.
    pub resolution: Option<Resolution>,
    pub resolved_at: Option<DateTime<Utc>>,
}
