//! Rows as they are stored, before any guard.

use std::collections::HashMap;

use uuid::Uuid;

use crate::{
    error::{Error, Result},
    memory::{
        Memory,
        history::LASTING,
        row::{COLUMNS, Row},
    },
    tenant::{Tx, WriteTx},
};

/// More text than any write can store, even once placeholders have made it longer.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// A row's place in a rescan: a memory's past revisions, and then the memory itself. So a text that
/// an update moves into the history is never moved behind the rescan.
pub(super) type Place = (Uuid, i32);

/// A memory, or one of its past revisions.
pub(in crate::memory) struct Stored {
    pub memory: Memory,
    pub is_past: bool,
    pub is_pending: bool,
    /// False if direct SQL stored text too large, or metadata too odd, to check. The text is then blank here.
    pub is_legible: bool,
}

impl Stored {
    pub fn current(row: Row) -> Result<Self> {
        let legible = row
            .clone()
            .into_memory()
            .filter(|memory| memory.text.size() <= MAX_TEXT_BYTES);
        let is_legible = legible.is_some();
        let memory = legible.or_else(|| row.blanked().into_memory());
        let memory = memory.ok_or_else(|| Error::internal("a memory has an unknown status"))?;
        Ok(Self {
            memory,
            is_past: false,
            is_pending: false,
            is_legible,
        })
    }

    pub(super) fn place(&self) -> Place {
        (
            self.memory.id,
            if self.is_past {
                self.memory.revision
            } else {
                i32::MAX
            },
        )
    }

    /// Whether all that a finding depends on is as it was read. Votes and the like may have changed.
    pub fn is_still(&self, current: &Self) -> bool {
        let (was, is) = (&self.memory, &current.memory);
        let is_same_text = || {
            (&was.text, was.verdict, was.status, self.is_legible)
                == (&is.text, is.verdict, is.status, current.is_legible)
        };
        (
            was.agent_id,
            &was.actor_id,
            &was.session_id,
            was.observed_at,
        ) == (is.agent_id, &is.actor_id, &is.session_id, is.observed_at)
            && (self.is_past || is_same_text())
    }
}

/// Some of the rows that direct SQL wrote. The choice is random, so no row can block the rest.
pub(super) async fn pending(tx: &Tx, limit: usize) -> Result<Vec<Stored>> {
    let select = tx.sql(format!(
        "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = ANY(ARRAY(
             SELECT id FROM (SELECT id FROM memories WHERE org_id = $1 AND pending ORDER BY id LIMIT 256) next
             ORDER BY random() LIMIT $2))"
    ));
    let rows: Vec<Row> = select.bind(limit as i64).all().await?;
    rows.into_iter()
        .map(|row| {
            Ok(Stored {
                is_pending: true,
                ..Stored::current(row)?
            })
        })
        .collect()
}

/// The next rows of a rescan, in order. Pending and quarantined memories get their check elsewhere.
pub(super) async fn following(tx: &Tx, (id, revision): Place, limit: usize) -> Result<Vec<Stored>> {
    let current = format!(
        "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id >= $2 AND (m.id > $2 OR $3 < {})
           AND NOT m.pending AND m.status <> 'quarantined' ORDER BY m.id LIMIT $4",
        i32::MAX
    );
    let past = format!(
        "SELECT {COLUMNS} FROM (
             SELECT * FROM memory_revisions WHERE org_id = $1 AND (memory_id, revision) > ($2, $3)
             ORDER BY memory_id, revision LIMIT $4) r,
         LATERAL (
             SELECT {LASTING}, r.revision, r.content, r.tags, r.metadata, r.redactions, r.category, r.labels, r.verdict,
                    r.valid_from AS updated_at, 'superseded' AS status, r.valid_until AS superseded_at
             FROM memories c WHERE c.org_id = $1 AND c.id = r.memory_id OFFSET 0) m"
    );
    let mut all = Vec::new();
    for (select, is_past) in [(current, false), (past, true)] {
        for row in tx
            .sql(select)
            .bind(id)
            .bind(revision)
            .bind(limit as i64)
            .all()
            .await?
        {
            all.push(Stored {
                is_past,
                ..Stored::current(row)?
            });
        }
    }
    all.sort_by_key(Stored::place);
    all.truncate(limit);
    Ok(all)
}

/// Locks and reads those of the memories that nobody else is writing. Never waiting rules out deadlock.
pub(super) async fn lock(tx: &WriteTx, ids: Vec<Uuid>) -> Result<HashMap<Uuid, Stored>> {
    let select = format!(
        "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = ANY($2) FOR NO KEY UPDATE SKIP LOCKED"
    );
    let rows: Vec<Row> = tx.sql(select).bind(ids).all().await?;
    rows.into_iter()
        .map(|row| Ok((row.id, Stored::current(row)?)))
        .collect()
}
