//! Changes to memories, for subscribers.
//!
//! A reader remembers the last snapshot it read up to. What is new is whatever a later snapshot
//! sees and that one did not, so a transaction that commits late is neither missed nor waited for.

mod watchers;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use sea_orm::QuerySelect;
use uuid::Uuid;

use super::hydrate::Allowed;
use crate::entity::{hint, memory};
use crate::error::{Code, Error, Result};
use crate::memory::row::{readable, with_ids};
use crate::memory::{ScreenedMemory, Subscriber, sweep};
use crate::request::{Snapshot, View, require_agent};
use crate::tenant::Tx;

pub use self::watchers::{Wakeups, Watchers};

const PAGE: usize = 256;
/// A reader further behind than this could find its events deleted, so it is stopped first.
const MAX_LAG: Duration = Duration::from_secs(sweep::KEEP_SECONDS as u64 - 10);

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
}

/// How far the outbox has been read: what one snapshot of Postgres saw.
struct OutboxMark {
    text: String,
    taken: Instant,
}

impl OutboxMark {
    async fn take(tx: &Tx) -> Result<Self> {
        let taken = Instant::now();
        let text = tx
            .sql("SELECT pg_current_snapshot()::text WHERE $1 IS NOT NULL")
            .value()
            .await?;
        Ok(Self {
            text: text.ok_or_else(|| Error::internal("Postgres gave no snapshot"))?,
            taken,
        })
    }
}

/// One subscriber's place in the outbox.
pub struct Feed {
    origin: Snapshot,
    agent: Option<Uuid>,
    wakeups: Wakeups,
    read_up_to: OutboxMark,
    /// While a long run of events is read in pages: the snapshot it ends at, and the last id read.
    reading: Option<(OutboxMark, i64)>,
    queue: VecDeque<(String, Uuid)>,
}

impl Subscriber {
    /// A feed of what commits from now on.
    pub async fn feed(&self, agent: Option<Uuid>, wakeups: Wakeups) -> Result<Feed> {
        // The permit's own snapshot would hold a connection for as long as the feed lives.
        let tx = self.caller.tenant.read();
        require_agent(&tx, agent).await?;
        let read_up_to = OutboxMark::take(&tx).await?;
        wakeups.begun();
        Ok(Feed {
            origin: self.snapshot.clone(),
            agent,
            wakeups,
            read_up_to,
            reading: None,
            queue: VecDeque::new(),
        })
    }
}

impl Feed {
    /// Waits for the next event. After an error, events may have been missed.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            while let Some((kind, memory)) = self.queue.pop_front() {
                if let Some(event) = self
                    .event(kind.parse().map_err(Error::internal)?, memory)
                    .await?
                {
                    return Ok(event);
                }
            }
            if self.reading.is_none() {
                self.wakeups.next().await;
            }
            self.read_page().await?;
        }
    }

    async fn read_page(&mut self) -> Result<()> {
        let tx = self.origin.caller().tenant.read();
        let (until, last) = match self.reading.take() {
            Some(reading) => reading,
            None => (OutboxMark::take(&tx).await?, 0),
        };
        let (unseen, id) = (unseen(), hint::EVENT_ID_WITHOUT_INDEX);
        let page: Vec<(i64, String, Uuid)> = tx
            .sql(format!(
                "SELECT id, kind, memory_id FROM memory_events
                 WHERE {unseen} AND pg_visible_in_snapshot(xid, $3::pg_snapshot) AND {id} > $4
                   AND visible AND agent_id = coalesce($5, agent_id)
                 ORDER BY {id} LIMIT $6"
            ))
            .bind(&self.read_up_to.text)
            .bind(&until.text)
            .bind(last)
            .bind(self.agent)
            .bind(PAGE as i64)
            .values()
            .await?;
        if self.read_up_to.taken.elapsed() > MAX_LAG {
            return Err(Code::LimitExceeded.error("this subscription fell too far behind; read the memories afresh, and subscribe again"));
        }
        match page.last() {
            Some((last, ..)) if page.len() == PAGE => self.reading = Some((until, *last)),
            _ => self.read_up_to = until,
        }
        self.queue
            .extend(page.into_iter().map(|(_, kind, memory)| (kind, memory)));
        Ok(())
    }

    /// Takes one event through the hook and the guard. `None` if its memory is there and may not be shown.
    async fn event(&self, kind: EventKind, memory_id: Uuid) -> Result<Option<Event>> {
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
        }))
    }
}
