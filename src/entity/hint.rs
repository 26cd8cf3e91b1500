//! Pieces of SQL that change no answer and steer the planner. `tests/it/plans.rs` reads the plans.
//!
//! One generic plan serves tenants of every size. To the planner a typical org is tiny, so any
//! index that begins with `org_id` looks as good as the right one. Most are therefore partial, on
//! a condition that only their own queries state. It must be in the text, never a parameter.

/// Opens `memories_newest`: an org's memories in the order they were stored.
pub const MEMORIES_OF_ORG: &str = "created_at > '-infinity'";
/// Opens `memories_agent_newest`: the same for one agent.
pub const MEMORIES_OF_AGENT: &str = "revision > 0";
/// [`MEMORIES_OF_AGENT`], for memories as of a past time.
pub const PAST_MEMORIES_OF_AGENT: &str = "latest_revision > 0";
/// Opens `memories_private`: the same for each actor.
pub const MEMORIES_OF_ACTORS: &str = "actor_id IS NOT NULL";
/// Opens `memories_observed`: an agent's memories by when they were observed.
pub const MEMORIES_BY_OBSERVATION: &str = "observed_at > '-infinity'";
/// Opens `memories_changed`: the same by when they were last changed.
pub const MEMORIES_BY_CHANGE: &str = "term_count >= 0";
/// Opens `memories_documents_of_actor`: the passages of each actor's documents.
pub const PASSAGES_OF_ACTORS: &str = "passage > 0";
/// Opens `memories_hot_shared` and `memories_hot_private`: an agent's memories by hot rank.
pub const MEMORIES_BY_HEAT: &str = "hot_rank > '-infinity'";
/// Opens `memories_by_indexed`: an agent's memories that are, or are not, in the vector index.
pub const MEMORIES_BY_INDEXED: &str = "updated_at > '-infinity'";
/// Opens `memory_events_partition`: the outbox by agent and actor.
pub const EVENTS_OF_PARTITION: &str = "id > 0";
/// Opens `memory_events_due`: the outbox by when it next needs work.
pub const EVENTS_BY_DUE_TIME: &str = "due_at > '-infinity'";
/// Opens `memory_events_recent`: the outbox by transaction.
pub const EVENTS_BY_TRANSACTION: &str = "xid > '0'";
/// Opens `audit_entries_by_time`, and `audit_entries_by_action`.
pub const ENTRIES_BY_TIME: &str = "at > '-infinity'";
pub const ENTRIES_BY_ACTION: &str = "action <> ''";
/// A truth value of a type that can be hashed and not sorted, so that grouping by it never sorts the rows.
pub const UNSORTABLE: [&str; 2] = ["'0'::xid", "'1'::xid"];
/// An event's id in a form that the primary key cannot serve, or the whole outbox would be walked.
pub const EVENT_ID_WITHOUT_INDEX: &str = "id + 0";
/// An open escalation, in a form that `escalations_open` cannot serve, or all would be walked.
pub const OPEN_WITHOUT_INDEX: &str = "resolved_at IS NULL";
/// Ends a subquery that is to be run as written, once for each outer row, and not made a join.
pub const PER_ROW: &str = "OFFSET 0";
