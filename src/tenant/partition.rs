//! The parts of an agent's memories that have a stamp.

use uuid::Uuid;

use super::{ActorId, Sql};

/// Some of one agent's memories. A caller sees either all of a partition or none of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Partition {
    pub agent: Uuid,
    pub owner: Owner,
}

/// Whose memories a partition has.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Shared,
    Actor(ActorId),
    /// The shared ones and every end user's, for a caller who sees the whole agent.
    Everyone,
}

impl Owner {
    /// The owner of a row with this `actor_id`.
    pub fn of_row(actor: Option<String>) -> Self {
        actor.map_or(Self::Shared, |actor| Self::Actor(ActorId::stored(actor)))
    }
}

impl Partition {
    /// What holds of its rows `m`, in any table that has an agent and an actor.
    pub fn conditions(&self, sql: &mut Sql<'_>) -> String {
        let owner = match &self.owner {
            Owner::Shared => " AND m.actor_id IS NULL".into(),
            Owner::Actor(actor) => format!(" AND m.actor_id = {}", sql.param(actor.as_str())),
            Owner::Everyone => String::new(),
        };
        format!(
            "m.org_id = $1 AND m.agent_id = {}{owner}",
            sql.param(self.agent)
        )
    }
}

/// What Postgres says a partition holds, leaving out what is in quarantine.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The XOR of a hash of each row's cache token, so any change to any row changes it.
    pub hash: i64,
    pub size: i64,
}

impl Stamp {
    /// The stamp of the rows that a set was made from.
    pub fn of(set: &crate::rank::WorkingSet) -> Self {
        Self {
            hash: set.stamp(),
            size: set.size() as i64,
        }
    }
}
