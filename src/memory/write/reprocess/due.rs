//! The rows that are next to be checked.

use crate::memory::row::with_ids;
use crate::text;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect};
use std::collections::HashSet;
use uuid::Uuid;

use crate::entity::memory::{self, Column};
use crate::error::Result;
use crate::memory::read::history;
use crate::memory::row::{COLUMNS, Row, Stored};
use crate::tenant::Tx;

/// The [`Stored::key`] of a row. A memory comes after its past revisions, so a text that an update
/// moves into the history is never moved behind the rescan.
pub(super) type RescanPosition = (Uuid, i32);

/// Some of the rows that direct SQL wrote. The choice is random, so no row can block the rest.
pub(super) async fn pending(tx: &Tx, limit: usize) -> Result<Vec<Stored>> {
    let select = tx.sql(format!(
        "SELECT {COLUMNS} FROM memories WHERE org_id = $1 AND id = ANY(ARRAY(
            SELECT id FROM (SELECT id FROM memories WHERE org_id = $1 AND pending ORDER BY id LIMIT 256) next
            ORDER BY random() LIMIT $2))"
    ));
    let rows: Vec<Row> = select.bind(limit as i64).all().await?;
    rows.into_iter().map(Stored::current).collect()
}

/// Those of these memories that are long, and have one vector which no caller gave.
pub(super) async fn lacking_passages(tx: &Tx, rows: &[Stored]) -> Result<HashSet<Uuid>> {
    let long = rows
        .iter()
        .filter(|row| !row.is_past && text::is_long(&row.memory.text.content));
    let select = with_ids(tx, Vec::from_iter(long.map(|row| row.memory.id)))
        .filter(Column::Passages.is_null())
        .filter(Column::VectorPrint.eq(0));
    Ok(select
        .select_only()
        .column(Column::Id)
        .into_tuple::<Uuid>()
        .all(tx)
        .await?
        .into_iter()
        .collect())
}

/// The next rows of a rescan, in order. Pending and quarantined memories get their check elsewhere.
pub(super) async fn following(
    tx: &Tx,
    (id, revision): RescanPosition,
    limit: usize,
) -> Result<Vec<Stored>> {
    let later = if revision == i32::MAX {
        Column::Id.gt(id)
    } else {
        Column::Id.gte(id)
    };
    let current = tx
        .find(memory::Entity)
        .filter(later)
        .filter(Expr::cust("NOT pending AND status <> 'quarantined'"));
    let current = Row::all(tx, current.order_by_asc(Column::Id).limit(limit as u64)).await?;
    let past = history::revisions_after(tx, (id, revision), None, limit).await?;
    let current = current.into_iter().map(Stored::current);
    let mut all: Vec<_> = current
        .chain(past.into_iter().map(Stored::past))
        .collect::<Result<_>>()?;
    all.sort_by_key(Stored::key);
    all.truncate(limit);
    Ok(all)
}
