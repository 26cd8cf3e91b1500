//! Changes to memories, for subscribers.
//!
//! A reader remembers the last snapshot it read up to. What is new is whatever a later snapshot
//! sees and that one did not, so a transaction that commits late is neither missed nor waited for.

mod watchers;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use uuid::Uuid;

pub use self::watchers::{Wakeups, Watchers};
use super::{Shown, View, agents, hydrate::Allowed, row::READABLE, sweep};
use crate::{
    access::{Permit, can},
    error::{Code, Error, Result},
    tenant::Tx,
};

const PAGE: usize = 256;
/// A reader further behind than this could find its events deleted, so it is stopped first.
const MAX_LAG: Duration = Duration::from_secs(sweep::KEEP_SECONDS as u64 - 10);

/// Outbox rows that the snapshot in `$2` did not see.
const UNSEEN: &str = "org_id = $1 AND xid > '0' AND xid >= pg_snapshot_xmin($2::pg_snapshot) AND NOT pg_visible_in_snapshot(xid, $2::pg_snapshot)";

/// What happened to a memory.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, async_graphql::Enum)]
#[strum(serialize_all = "snake_case")]
#[graphql(name = "MemoryEventKind")]
pub enum Kind {
    /// It was stored.
    Created,
    /// It was revised, superseded or ranked anew.
    Updated,
    /// It was forgotten, erased, or purged after it expired.
    Forgotten,
}

/// A change that the subscriber may know of.
pub struct Event {
    pub kind: Kind,
    pub memory_id: Uuid,
    /// As it is now. `None` if it has been deleted.
    pub memory: Option<Shown>,
    /// This event's own snapshot.
    pub view: View,
}

struct Snapshot {
    text: String,
    taken: Instant,
}

impl Snapshot {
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
    origin: View,
    agent: Option<Uuid>,
    wakeups: Wakeups,
    read_up_to: Snapshot,
    /// While a long run of events is read in pages: the snapshot it ends at, and the last id read.
    reading: Option<(Snapshot, i64)>,
    queue: VecDeque<(String, Uuid)>,
}

impl Permit<can::Subscribe, View> {
    /// A feed of what commits from now on.
    pub async fn feed(&self, agent: Option<Uuid>, wakeups: Wakeups) -> Result<Feed> {
        // The permit's own snapshot would hold a connection for as long as the feed lives.
        let tx = self.caller().tenant.read();
        if let Some(agent) = agent {
            agents::authorize(&tx, &[agent])
                .await
                .map_err(|error| Error {
                    item: None,
                    ..error
                })?;
        }
        let read_up_to = Snapshot::take(&tx).await?;
        wakeups.begun();
        Ok(Feed {
            origin: View::clone(self),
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
            None => (Snapshot::take(&tx).await?, 0),
        };
        let page: Vec<(i64, String, Uuid)> = tx
            .sql(format!(
                "SELECT id, kind, memory_id FROM memory_events
                 WHERE {UNSEEN} AND pg_visible_in_snapshot(xid, $3::pg_snapshot) AND id + 0 > $4
                   AND visible AND agent_id = coalesce($5, agent_id)
                 ORDER BY id + 0 LIMIT $6"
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
    async fn event(&self, kind: Kind, memory_id: Uuid) -> Result<Option<Event>> {
        let view = self.origin.afresh();
        let select = format!(
            "SELECT m.cache_token, {READABLE} FROM memories m WHERE m.org_id = $1 AND m.id = $2"
        );
        let memory = match view
            .tx()
            .sql(select)
            .bind(memory_id)
            .value::<(Uuid, bool)>()
            .await?
        {
            Some((token, is_readable)) if kind != Kind::Forgotten => {
                let allowed: &[Allowed] = if is_readable {
                    &[(memory_id, token)]
                } else {
                    &[]
                };
                let Some(shown) = view.hydrate(allowed).await?.pop().flatten() else {
                    return Ok(None);
                };
                Some(shown)
            }
            _ => None,
        };
        Ok(Some(Event {
            kind,
            memory_id,
            memory,
            view,
        }))
    }
}
