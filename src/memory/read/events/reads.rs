//! What a feed reads. Subscribers who see the same things share each read.

use std::{collections::HashMap, sync::Arc, time::Instant};

use sea_orm::QuerySelect;
use uuid::Uuid;

use super::{EventKind, EventPosition, cursor::OutboxMark};
use crate::{
    agents::{self, Agent},
    entity::{hint, memory},
    error::{Error, Result},
    memory::{
        ScreenedMemory,
        read::hydrate::Allowed,
        row::{readable, with_ids},
    },
    request::{LoaderKey, Snapshot},
    tenant::Tx,
};

const PAGE: usize = 256;
/// How many events' memories are read at once.
pub(super) const AHEAD: usize = 16;

/// Outbox rows that the snapshot in `$2` did not see.
pub(super) fn unseen() -> String {
    let unseen = "xid >= pg_snapshot_xmin($2::pg_snapshot) AND NOT pg_visible_in_snapshot(xid, $2::pg_snapshot)";
    format!(
        "org_id = $1 AND {} AND {unseen}",
        hint::EVENTS_BY_TRANSACTION
    )
}

/// The next page of one agent's events, or of all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Unread {
    pub agent: Option<Uuid>,
    pub after: EventPosition,
}

pub(super) struct Events {
    /// Each with the place just after it.
    pub events: Vec<(EventKind, Uuid, EventPosition)>,
    pub end: EventPosition,
    /// Whether there may be events that no wake-up will tell of.
    pub is_behind: bool,
    /// Those of the first few.
    pub memories: Arc<Memories>,
}

/// The memories that some events are about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Current(pub Vec<Uuid>);

pub(super) struct Memories {
    pub read_at: Instant,
    pub states: HashMap<Uuid, State>,
    pub agents: Vec<Agent>,
}

pub(super) enum State {
    Deleted,
    Hidden,
    Shown(ScreenedMemory),
}

impl LoaderKey for Unread {
    type Value = Option<Result<Arc<Events>>>;

    /// All are read up to the same mark, so next time they are one key.
    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let (now, mut pages) = (OutboxMark::take(snapshot.tx()).await?, HashMap::new());
        for key in keys {
            let page = async {
                key.after.require_kept(&now)?;
                key.read(snapshot, &now).await.map(Arc::new)
            };
            pages.insert(key.clone(), Some(page.await));
        }
        Ok(pages)
    }
}

impl Unread {
    async fn read(&self, snapshot: &Snapshot, now: &OutboxMark) -> Result<Events> {
        let (until, last) = self.after.reading.clone().unwrap_or((now.clone(), 0));
        let (mut end, mut events) = (self.after.clone(), Vec::new());
        for (id, kind, memory) in self.rows(snapshot.tx(), &until, last).await? {
            end.reading = Some((until.clone(), id));
            events.push((kind.parse().map_err(Error::internal)?, memory, end.clone()));
        }
        let is_full = events.len() == PAGE;
        Ok(Events {
            end: if is_full {
                end
            } else {
                EventPosition {
                    read_up_to: until,
                    reading: None,
                }
            },
            // What has committed since an unfinished run began is still to be read after it.
            is_behind: is_full || self.after.reading.is_some(),
            memories: snapshot
                .load_all(&[Current(
                    events.iter().take(AHEAD).map(|event| event.1).collect(),
                )])
                .await?
                .swap_remove(0)
                .ok_or_else(no_answer)?,
            events,
        })
    }

    async fn rows(
        &self,
        tx: &Tx,
        until: &OutboxMark,
        last: i64,
    ) -> Result<Vec<(i64, String, Uuid)>> {
        let (unseen, id) = (unseen(), hint::EVENT_ID_WITHOUT_INDEX);
        let select = tx.sql(format!("SELECT id, kind, memory_id FROM memory_events WHERE {unseen} AND pg_visible_in_snapshot(xid, $3::pg_snapshot)
             AND {id} > $4 AND visible AND agent_id = coalesce($5, agent_id) ORDER BY {id} LIMIT $6"));
        select
            .bind(&self.after.read_up_to.snapshot)
            .bind(&until.snapshot)
            .bind(last)
            .bind(self.agent)
            .bind(PAGE as i64)
            .values()
            .await
    }
}

pub(super) fn no_answer() -> Error {
    Error::internal("a feed's read gave no answer")
}

impl LoaderKey for Current {
    type Value = Option<Arc<Memories>>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let (tx, ids) = (
            snapshot.tx(),
            Vec::from_iter(keys.iter().flat_map(|key| key.0.clone())),
        );
        let (mut states, mut agents) = (
            HashMap::from_iter(ids.iter().map(|id| (*id, State::Deleted))),
            Vec::new(),
        );
        if !ids.is_empty() {
            let select = with_ids(tx, ids)
                .select_only()
                .columns([memory::Column::Id, memory::Column::CacheToken])
                .expr(readable());
            let rows: Vec<(Uuid, Uuid, bool)> = select.into_tuple().all(tx).await?;
            states.extend(rows.iter().map(|row| (row.0, State::Hidden)));
            let allowed = Vec::from_iter(
                rows.iter()
                    .filter(|row| row.2)
                    .map(|row| Allowed(row.0, row.1)),
            );
            let shown = Vec::from_iter(snapshot.load_all(&allowed).await?.into_iter().flatten());
            agents =
                agents::with_ids(tx, shown.iter().map(|memory| memory.agent_id).collect()).await?;
            states.extend(
                shown
                    .into_iter()
                    .map(|memory| (memory.id, State::Shown(memory))),
            );
        }
        let memories = Arc::new(Memories {
            read_at: Instant::now(),
            states,
            agents,
        });
        Ok(keys
            .iter()
            .map(|key| (key.clone(), Some(memories.clone())))
            .collect())
    }
}
