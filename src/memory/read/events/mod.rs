//! Changes to memories, for subscribers.
//!
//! A reader remembers the last snapshot it read up to. What is new is whatever a later snapshot
//! sees and that one did not, so a transaction that commits late is neither missed nor waited for.

mod cursor;
mod reads;
mod watchers;

use self::reads::{AHEAD, Current, Memories, State, Unread, no_answer};
use crate::agents;
use std::collections::VecDeque;
use std::{sync::Arc, time::Duration};

use uuid::Uuid;

use crate::error::Result;
use crate::memory::{ScreenedMemory, Subscriber};
use crate::request::{Snapshot, View, require_agent};

pub use self::cursor::EventPosition;
pub use self::watchers::{Wakeups, Watchers};

/// An event is sent only this soon after its memory has been through the hook and the guard.
const FRESH: Duration = Duration::from_millis(100);

/// What happened to a memory.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Created,
    Updated,
    Forgotten,
}

/// A change that the subscriber may know of.
pub struct Event {
    pub kind: EventKind,
    pub memory_id: Uuid,
    /// As it is now. `None` if it has been deleted.
    pub memory: Option<ScreenedMemory>,
    /// This event's own snapshot.
    pub view: View,
    /// Just after this event.
    pub position: EventPosition,
}

/// One subscriber's place in the outbox.
pub struct Feed {
    origin: Snapshot,
    agent: Option<Uuid>,
    wakeups: Wakeups,
    /// Just after the last event in the queue.
    position: EventPosition,
    /// Whether there may be events that no wake-up will tell of.
    is_behind: bool,
    queue: VecDeque<(EventKind, Uuid, EventPosition)>,
    memories: Option<Arc<Memories>>,
}

impl Subscriber {
    /// A feed of what commits after the cursor, or else from now on.
    pub async fn feed(
        &self,
        agent: Option<Uuid>,
        after: Option<&str>,
        wakeups: Wakeups,
    ) -> Result<Feed> {
        // The permit's own snapshot would hold a connection for as long as the feed lives.
        let tx = self.caller.tenant.read();
        require_agent(&tx, agent).await?;
        let position = match after {
            Some(cursor) => EventPosition::parse(cursor, tx.tenant())?,
            None => EventPosition::of(&tx).await?,
        };
        wakeups.begun.cancel();
        Ok(Feed {
            origin: self.snapshot.clone(),
            // Those that its agent reads are not followed.
            agent: agent.or(self.caller.tenant.agent_id()),
            wakeups,
            position,
            is_behind: after.is_some(),
            queue: VecDeque::new(),
            memories: None,
        })
    }

    /// The cursor from which a feed has all that this request's snapshot does not see.
    pub async fn current_cursor(&self) -> Result<String> {
        self.cursor(&EventPosition::of(self.snapshot.tx()).await?)
    }

    pub fn cursor(&self, position: &EventPosition) -> Result<String> {
        position.cursor(&self.caller.tenant)
    }
}

impl Feed {
    /// Waits for the next event. After an error, events may have been missed.
    pub async fn next(&mut self) -> Result<Event> {
        let (reads, tenant) = (&self.wakeups.reads, &self.origin.caller().tenant);
        loop {
            while let Some((kind, memory_id, position)) = self.queue.pop_front() {
                let at_hand = self.memories.take().filter(|read| {
                    read.read_at.elapsed() < FRESH && read.states.contains_key(&memory_id)
                });
                let ahead = || {
                    Current(
                        [memory_id]
                            .into_iter()
                            .chain(self.queue.iter().map(|event| event.1))
                            .take(AHEAD)
                            .collect(),
                    )
                };
                let read = self.memories.insert(match at_hand {
                    Some(read) => read,
                    None => reads.load(tenant, ahead()).await?.ok_or_else(no_answer)?,
                });
                let memory = match &read.states[&memory_id] {
                    _ if kind == EventKind::Forgotten => None,
                    State::Deleted => None,
                    State::Hidden => continue,
                    State::Shown(memory) => Some(memory.clone()),
                };
                let snapshot = self.origin.later_with_new_budget();
                for agent in read.agents.iter().filter(|agent| {
                    memory
                        .as_ref()
                        .is_some_and(|memory| memory.agent_id == agent.id)
                }) {
                    agents::feed(&snapshot, agent.clone()).await;
                }
                return Ok(Event {
                    kind,
                    memory_id,
                    memory,
                    view: snapshot.into(),
                    position,
                });
            }
            // A quiet subscriber holds no text.
            self.memories = None;
            if !self.is_behind
                && let Some(quiet_until) = self.wakeups.next().await
            {
                self.position.skip_to(quiet_until);
            }
            let unread = Unread {
                agent: self.agent,
                after: self.position.clone(),
            };
            let page = reads.load(tenant, unread).await?.ok_or_else(no_answer)??;
            self.queue.extend(page.events.iter().cloned());
            (self.position, self.is_behind, self.memories) = (
                page.end.clone(),
                page.is_behind,
                Some(page.memories.clone()),
            );
        }
    }
}
