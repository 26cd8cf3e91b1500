//! The times that memories are ordered and counted by.

use crate::{
    entity::hint,
    memory::Memory,
    tenant::{Order, Timed},
};

/// One of a memory's times.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum TimeField {
    #[default]
    ObservedAt,
    CreatedAt,
    UpdatedAt,
}

/// The order of a list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sorting {
    pub by: TimeField,
    pub is_oldest_first: bool,
}

impl TimeField {
    /// Its column, and what opens the index that has an agent's memories in its order.
    pub(super) fn column(self) -> (&'static str, &'static str) {
        match self {
            Self::ObservedAt => ("observed_at", hint::MEMORIES_BY_OBSERVATION),
            Self::CreatedAt => ("created_at", hint::MEMORIES_OF_AGENT),
            Self::UpdatedAt => ("updated_at", hint::MEMORIES_BY_CHANGE),
        }
    }

    /// A memory's place in this order.
    pub fn place(self, memory: &Memory) -> Timed {
        Timed(
            self.among(memory.observed_at, memory.created_at, memory.updated_at),
            memory.id,
        )
    }

    pub(super) fn among<T>(self, observed: T, created: T, updated: T) -> T {
        match self {
            Self::ObservedAt => observed,
            Self::CreatedAt => created,
            Self::UpdatedAt => updated,
        }
    }
}

impl Sorting {
    pub(super) fn order(self) -> Order {
        let columns = self.by.among(
            &["observed_at", "id"],
            &["created_at", "id"],
            &["updated_at", "id"],
        );
        if self.is_oldest_first {
            Order::Ascending(columns)
        } else {
            Order::Descending(columns)
        }
    }
}
