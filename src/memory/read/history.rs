//! What memories used to say.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Value};
use uuid::Uuid;

use crate::entity::{hint, memory_revision};
use crate::error::Result;
use crate::memory::read::hydrate;
use crate::memory::row::INDEXED;
use crate::memory::row::{COLUMNS, LASTING, READABLE, REVISED, Row};
use crate::memory::{Memory, Reader, ScreenedMemory};
use crate::request::{LoaderKey, Snapshot};
use crate::tenant::Tx;

/// The columns of a memory `c` that no revision changes.
fn lasting() -> String {
    format!("c.org_id, c.id, c.{}", LASTING.join(", c."))
}

/// A relation with the columns of `memories`, as they were at the time that `time` names. `is_past`
/// says whether that is by a revision which has since been replaced.
pub(crate) fn memories_as_of(time: &str) -> String {
    let then = |column| {
        format!("CASE WHEN r.revision IS NULL THEN c.{column} ELSE r.{column} END AS {column}")
    };
    let revised = Vec::from_iter(REVISED.iter().chain(INDEXED).map(then)).join(", ");
    let lasting = lasting();
    format!(
        "(SELECT {lasting}, {revised}, r.revision IS NOT NULL AS is_past, c.revision AS latest_revision, coalesce(r.valid_from, c.updated_at) AS updated_at,
            CASE WHEN c.status = 'superseded' AND c.superseded_at > {time} THEN 'active' ELSE c.status END AS status,
            CASE WHEN c.superseded_at <= {time} THEN c.superseded_at END AS superseded_at
          FROM memories c LEFT JOIN LATERAL (
            SELECT * FROM memory_revisions r
            WHERE c.updated_at > {time} AND r.org_id = $1 AND r.memory_id = c.id AND r.valid_until > {time}
            ORDER BY r.revision LIMIT 1) r ON true
          WHERE c.org_id = $1 AND c.created_at <= {time})"
    )
}

/// For each row `w` of `wanted`, the revisions `r` of the memory `w.memory` that `rest` picks. A
/// revision reads as a memory that held from `updated_at` until `superseded_at`.
fn select_revisions(wanted: &str, rest: &str) -> String {
    let (lasting, revised) = (lasting(), REVISED.join(", r."));
    format!(
        "SELECT {COLUMNS} FROM {wanted}, LATERAL (
            SELECT {lasting}, r.{revised}, c.status, r.valid_from AS updated_at, r.valid_until AS superseded_at
            FROM memories c JOIN memory_revisions r ON r.org_id = $1 AND r.memory_id = w.memory
            WHERE c.org_id = $1 AND c.id = w.memory AND {rest}) m"
    )
}

/// Those of these revisions that exist, in the order given.
pub(crate) async fn revisions(tx: &Tx, wanted: Vec<(Uuid, i32)>) -> Result<Vec<Row>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (ids, numbers): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
    let wanted = "unnest($2, $3) WITH ORDINALITY w (memory, number, nth)";
    let select = select_revisions(wanted, &format!("r.revision = w.number {}", hint::PER_ROW));
    tx.sql(select + " ORDER BY w.nth")
        .bind(ids)
        .bind(numbers)
        .all()
        .await
}

/// The next revisions in the order of memory and number, of the org or only of one memory.
pub(crate) async fn revisions_after(
    tx: &Tx,
    (id, number): (Uuid, i32),
    only: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Row>> {
    use memory_revision::Column::{MemoryId, Revision};
    let later = Expr::cust_with_values(
        "(memory_id, revision) > ($1, $2)",
        [Value::from(id), number.into()],
    );
    let select = tx
        .find(memory_revision::Entity)
        .filter(later)
        .apply_if(only, |select, id| select.filter(MemoryId.eq(id)))
        .select_only()
        .columns([MemoryId, Revision])
        .order_by_asc(MemoryId)
        .order_by_asc(Revision)
        .limit(limit as u64);
    revisions(tx, select.into_tuple().all(tx).await?).await
}

/// These memories as they were at a past time, in the order given. The past is never cached.
pub(crate) async fn as_of(
    snapshot: &Snapshot,
    ids: &[Uuid],
    time: DateTime<Utc>,
) -> Result<Vec<Option<ScreenedMemory>>> {
    let source = memories_as_of("$3");
    let select = snapshot.tx().sql(format!(
        "SELECT {COLUMNS} FROM {source} m WHERE m.id = ANY($2) AND {READABLE}"
    ));
    let rows = select.bind(ids.to_vec()).bind(time).all().await?;
    let shown = hydrate::screen(snapshot, rows).await?.into_iter().flatten();
    let found: HashMap<_, _> = shown.map(|memory| (memory.id, memory)).collect();
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}

impl Reader {
    /// A memory as it was at a past time.
    pub async fn memory_as_of(
        &self,
        id: Uuid,
        time: DateTime<Utc>,
    ) -> Result<Option<ScreenedMemory>> {
        Ok(as_of(&self.snapshot, &[id], time).await?.pop().flatten())
    }

    /// The revisions before this one and before `before`, newest first.
    pub async fn history(
        &self,
        memory: &Memory,
        before: Option<i32>,
        first: usize,
    ) -> Result<Vec<ScreenedMemory>> {
        let before = before.unwrap_or(i32::MAX).min(memory.revision);
        if before <= 1 || first == 0 {
            return Ok(Vec::new());
        }
        let id = memory.id;
        self.snapshot.load(History { id, before, first }).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct History {
    id: Uuid,
    before: i32,
    first: usize,
}

impl LoaderKey for History {
    type Value = Vec<ScreenedMemory>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let select = select_revisions(
            "unnest($2, $3, $4) w (memory, size, below)",
            "c.status <> 'quarantined' AND r.revision < w.below ORDER BY r.revision DESC LIMIT w.size",
        );
        // A page that the guard has thinned is read on from where it ended.
        let mut missing: Vec<(Self, i32)> = keys.iter().map(|&key| (key, key.before)).collect();
        let mut found: HashMap<Self, Self::Value> = HashMap::new();
        while !missing.is_empty() {
            let wanted = missing
                .iter()
                .map(|(key, below)| (key.id, key.first as i32, *below));
            let (ids, sizes, belows): (Vec<_>, Vec<_>, Vec<_>) = wanted.collect();
            let sql = snapshot.tx().sql(&select).bind(ids).bind(sizes);
            let rows: Vec<Row> = sql.bind(belows).all().await?;
            let numbers: Vec<_> = rows.iter().map(|row| (row.id, row.revision)).collect();
            let shown = hydrate::screen(snapshot, rows).await?;
            let read: BTreeMap<_, _> = numbers.into_iter().zip(shown).collect();
            missing.retain_mut(|(key, below)| {
                let Self { id, first, .. } = *key;
                let next: Vec<_> = read
                    .range((id, i32::MIN)..(id, *below))
                    .rev()
                    .take(first)
                    .collect();
                let page = found.entry(*key).or_default();
                page.extend(next.iter().filter_map(|(_, past)| (*past).clone()));
                page.truncate(first);
                *below = next.last().map_or(0, |((_, revision), _)| *revision);
                page.len() < first && next.len() == first
            });
        }
        Ok(found)
    }
}
