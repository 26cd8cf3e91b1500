//! Changing memories. Whatever stores text is a [`Write`], and goes through the one [`pipeline`].

mod draft;
mod entry;
mod feedback;
pub(crate) mod fence;
mod fingerprints;
mod forget;
pub mod input;
mod messages;
pub(crate) mod pipeline;
mod relate;
mod remember;
mod repeats;
pub mod reprocess;
mod store;
mod supersede;
mod together;
mod update;

use sea_orm::sea_query::LockType;
use sea_orm::{QueryFilter, QuerySelect};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::memory::read::hydrate;
use crate::memory::row::{Row, readable, with_ids};
use crate::memory::{Memory, ScreenedMemory};
use crate::request::Caller;
use crate::tenant::Tx;

pub use self::{
    draft::NewMemory,
    forget::Forgetting,
    messages::{Conversation, Message},
    remember::{Preview, Remembered},
    update::Change,
};
pub(crate) use self::{
    entry::{Entry, Reindex, Target},
    fingerprints::Fingerprints,
    forget::delete_all,
    pipeline::{Incoming, Write},
    relate::insert_edge,
    remember::{Sequel, Settled},
    repeats::record_restored,
    supersede::mark_superseded,
};

pub(super) fn read_only() -> Error {
    Code::Forbidden.error("a caller bound to an actor cannot change a shared memory, nor one bound to an agent another agent's")
}

/// Refuses a caller who only reads the memory's agent.
pub(super) fn require_own_agent(caller: &Caller, memory: &Memory) -> Result<()> {
    if caller
        .tenant
        .agent_id()
        .is_some_and(|own| own != memory.agent_id)
    {
        return Err(read_only());
    }
    Ok(())
}

/// Refuses to revise or replace one passage, which its document would no longer know.
pub(super) fn require_no_passage(memory: &Memory) -> Result<()> {
    if memory.document_id.is_some() {
        return Err(Code::Conflict
            .error("id: this is a passage of a document; put the document again to change it"));
    }
    Ok(())
}

/// Refuses a caller who can see the memory and not change it.
pub(super) fn require_own(caller: &Caller, memory: &Memory) -> Result<()> {
    if caller.tenant.actor_id().is_some() && memory.actor_id.is_none() {
        return Err(read_only());
    }
    require_own_agent(caller, memory)
}

/// Whether a memory is found in order to change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Locked {
    No,
    Yes,
}

/// The memory that a write names in `field`. One that no read would show is not found.
pub(super) async fn find(
    caller: &Caller,
    tx: &Tx,
    field: &str,
    id: Uuid,
    locked: Locked,
) -> Result<ScreenedMemory> {
    let select = || with_ids(tx, [id]).filter(readable());
    let row = match locked {
        Locked::No => Row::all(tx, select()).await?.pop(),
        Locked::Yes => Row::all(tx, select().lock(LockType::NoKeyUpdate))
            .await?
            .pop(),
    };
    // A lock needs the right to write, so it passes over what the caller can only read.
    if row.is_none() && locked == Locked::Yes && !Row::all(tx, select()).await?.is_empty() {
        return Err(read_only());
    }
    let policy = &tx.settings().await?.pii_policy;
    row.and_then(|row| hydrate::guard(caller, policy, row.into_memory()))
        .ok_or_else(|| Code::NotFound.error(format!("{field}: no such memory")))
}
