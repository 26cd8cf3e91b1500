//! Everything that can be done with memories.

pub mod conflicts;
pub mod documents;
mod inspect;
mod model;
mod prints;
pub mod read;
pub mod recall;
pub mod retention;
pub mod review;
pub(crate) mod row;
pub mod search;
mod stamps;
pub mod sweep;
pub(crate) mod whom;
pub mod write;

pub use self::model::{
    Category, DOCUMENT, Label, Memory, RelationshipKind, Role, SPEAKER, ScreenedMemory, Status,
};
pub use self::{stamps::Agents, whom::Changer};
use crate::{
    audit,
    request::{Needs, permits},
    tenant::Scope,
};

permits! {
    /// May read memories, all from one snapshot.
    Reader = Needs::any_of(&[Scope::MemoryRead]);
    /// May store and change memories.
    Writer = Needs::any_of(&[Scope::MemoryWrite]);
    /// May forget memories.
    Deleter = Needs::any_of(&[Scope::MemoryDelete]);
    /// May settle conflicts, and what is in quarantine.
    Reviewer = Needs::any_of(&[Scope::MemoryReview]);
    /// May follow changes to memories.
    Subscriber = Needs::any_of(&[Scope::MemorySubscribe]);
    /// May try a PII policy on a text of its own.
    PolicyTester = Needs::any_of(&[Scope::OrgManage]).unbound();
    /// May run the PII detector over a text of its own.
    PiiInspector = Needs::any_of(Scope::OF_AN_ORG);
}

/// An audit entry about these memories, with their agent and actor if they all have the same.
pub(crate) fn audit_entry<'a>(
    action: &'static str,
    memories: impl IntoIterator<Item = &'a Memory>,
) -> audit::Entry {
    let memories: Vec<_> = memories.into_iter().collect();
    let agent = memories.first().map(|first| first.agent_id);
    let actor = memories.first().and_then(|first| first.actor_id.as_deref());
    audit::Entry::new(action)
        .subjects(memories.iter().map(|memory| memory.id))
        .agent(agent.filter(|agent| memories.iter().all(|memory| memory.agent_id == *agent)))
        .actor(actor.filter(|_| {
            memories
                .iter()
                .all(|memory| memory.actor_id.as_deref() == actor)
        }))
}
