//! Changes to memories, for subscribers.
//!
//! A reader remembers the last snapshot it read up to. What is new is whatever a later snapshot
//! sees and that one did not, so a transaction that commits late is neither missed nor waited for.

mod cursor;
mod watchers;

use std::collections::VecDeque;

use sea_orm::QuerySelect;
use uuid::Uuid;

use super::hydrate::Allowed;
use crate::entity::{hint, memory};
use crate::error::{Error, Result};
use crate::memory::row::{readable, with_ids};
use crate::memory::{ScreenedMemory, Subscriber};
use crate::request::{Snapshot, View, require_agent};

pub use self::cursor::EventPosition;
use self::cursor::OutboxMark;
pub use self::watchers::{Wakeups, Watchers};

const PAGE: usize = 256;

/// Outbox rows that the snapshot in `$2` did not see.
fn unseen() -> String {
    let unseen = "xid >= pg_snapshot_xmin($2::pg_snapshot) AND NOT pg_visible_in_snapshot(xid, $2::pg_snapshot)";
    format!(
        "org_id = $1 AND {} AND {unseen}",
        hint::EVENTS_BY_TRANSACTION
    )
}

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
        wakeups.begun();
        Ok(Feed {
            origin: self.snapshot.clone(),
            // Those that its agent reads are not followed.
            agent: agent.or(self.caller.tenant.agent_id()),
            wakeups,
            position,
            is_behind: after.is_some(),
            queue: VecDeque::new(),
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
        loop {
            while let Some((kind, memory, position)) = self.queue.pop_front() {
                if let Some(event) = self.event(kind, memory, position).await? {
                    return Ok(event);
                }
            }
            if !self.is_behind {
                self.wakeups.next().await;
            }
            self.read_page().await?;
        }
    }

    async fn read_page(&mut self) -> Result<()> {
        let tx = self.origin.caller().tenant.read();
        let now = OutboxMark::take(&tx).await?;
        self.position.require_kept(&now)?;
        let under_way = self.position.reading.take();
        // What has committed since that run began is still to be read after it.
        self.is_behind = under_way.is_some();
        let (until, last) = under_way.unwrap_or((now, 0));
        let (unseen, id) = (unseen(), hint::EVENT_ID_WITHOUT_INDEX);
        let page: Vec<(i64, String, Uuid)> = tx
            .sql(format!(
                "SELECT id, kind, memory_id FROM memory_events
                 WHERE {unseen} AND pg_visible_in_snapshot(xid, $3::pg_snapshot) AND {id} > $4
                   AND visible AND agent_id = coalesce($5, agent_id)
                 ORDER BY {id} LIMIT $6"
            ))
            .bind(&self.position.read_up_to.snapshot)
            .bind(&until.snapshot)
            .bind(last)
            .bind(self.agent)
            .bind(PAGE as i64)
            .values()
            .await?;
        let is_full = page.len() == PAGE;
        for (id, kind, memory) in page {
            self.position.reading = Some((until.clone(), id));
            self.queue.push_back((
                kind.parse().map_err(Error::internal)?,
                memory,
                self.position.clone(),
            ));
        }
        self.is_behind |= is_full;
        if !is_full {
            self.position = EventPosition {
                read_up_to: until,
                reading: None,
            };
        }
        Ok(())
    }

    /// Takes one event through the hook and the guard. `None` if its memory is there and may not be shown.
    async fn event(
        &self,
        kind: EventKind,
        memory_id: Uuid,
        position: EventPosition,
    ) -> Result<Option<Event>> {
        let snapshot = self.origin.later_with_new_budget();
        let select = with_ids(snapshot.tx(), [memory_id]).select_only();
        let select = select.column(memory::Column::CacheToken).expr(readable());
        let memory = match select.into_tuple().one(snapshot.tx()).await? {
            Some((_, false)) if kind != EventKind::Forgotten => return Ok(None),
            Some((token, true)) if kind != EventKind::Forgotten => {
                match snapshot.load_all(&[Allowed(memory_id, token)]).await?.pop() {
                    Some(shown @ Some(_)) => shown,
                    _ => return Ok(None),
                }
            }
            _ => None,
        };
        let view = snapshot.into();
        Ok(Some(Event {
            kind,
            memory_id,
            memory,
            view,
            position,
        }))
    }
}
