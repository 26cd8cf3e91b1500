//! Reads rows, under the caller's policies, into the form that a working set holds.

use chrono::{DateTime, Utc};
use half::slice::HalfFloatSliceExt;
use pgvector::HalfVector;
use sea_orm::{DbErr, QueryResult};
use uuid::Uuid;

use crate::memory::row::by_id;
use crate::tenant::Owner;
use crate::{
    blocking::offload_if_large,
    entity::hint::EVENTS_OF_PARTITION,
    error::Result,
    memory::{prints, read::history, stamps},
    rank::{Facts, Loaded, Outline},
    tenant::{Columns, Partition, Sql, Tx},
    text::Language,
};

/// The most rows read by one statement.
pub(super) const PAGE: usize = 4000;
/// The rows that a stamp is of. Those that have expired count until they are deleted.
const STAMPED: &str = "m.status <> 'quarantined'";

/// A row that has yet to be indexed again brings its text instead of its terms.
const COLUMNS: &str = "m.id, m.cache_token, m.agent_id, m.actor_id,
    coalesce(m.session_id, CASE WHEN m.role IS NOT NULL THEN '' END), m.observed_at, m.created_at, m.expires_at,
    m.status = 'active', m.helpful_votes, m.unhelpful_votes, m.terms, m.frequencies, m.term_count,
    CASE WHEN m.terms = '{}' AND m.term_count > 0 AND NOT m.pending THEN m.content || m.prints END, m.embedding, m.passages";

fn read(row: &QueryResult, language: Language) -> Result<Loaded, DbErr> {
    let mut columns = Columns::of(row)?;
    let facts = Facts {
        id: columns.take()?,
        token: columns.take()?,
        agent: columns.take()?,
        actor: columns.take()?,
        session: columns.take()?,
        observed_at: columns.take()?,
        created_at: columns.take()?,
        expires_at: columns.take()?,
        is_active: columns.take()?,
        helpful_votes: columns.take()?,
        unhelpful_votes: columns.take()?,
    };
    // Direct SQL may have put anything into the arrays, and that must not fail a whole partition.
    let stored = Outline {
        terms: columns.take().unwrap_or_default(),
        frequencies: columns.take().unwrap_or_default(),
        length: columns.take()?,
    };
    let outline = match columns.take::<Option<Vec<String>>>()?.as_deref() {
        Some([content, prints @ ..]) => {
            Outline::of(content, language, prints::terms(prints).cloned())
        }
        _ => stored,
    };
    let first: Option<HalfVector> = columns.take()?;
    let passages: Option<Vec<HalfVector>> = columns.take().unwrap_or_default();
    let vectors = Vec::from_iter(
        first
            .iter()
            .chain(passages.iter().flatten())
            .map(|vector| vector.as_slice().to_f32_vec()),
    );
    Ok(Loaded::new(&facts, &outline, &vectors.concat()))
}

async fn decode(tx: &Tx, rows: Vec<QueryResult>) -> Result<Vec<Loaded>> {
    let language = tx.settings().await?.language;
    let (weight, all) = (rows.len() * 256, move || {
        rows.iter()
            .map(|row| read(row, language))
            .collect::<Result<_, _>>()
    });
    Ok(offload_if_large(weight, all).await??)
}

/// `rest` is a `FROM … m WHERE …` clause.
async fn select(tx: &Tx, mut sql: Sql<'_>, rest: String) -> Result<Vec<Loaded>> {
    sql.push(&format!("SELECT {COLUMNS} {rest} AND {STAMPED}"));
    decode(tx, sql.rows().await?).await
}

/// All of a partition that is no larger than [`PAGE`].
pub(super) async fn whole(tx: &Tx, partition: &Partition) -> Result<Vec<Loaded>> {
    let mut sql = tx.sql("");
    let rest = format!(
        "FROM memories m WHERE {}",
        stamps::rows_of(partition, &mut sql)
    );
    select(tx, sql, rest).await
}

/// Each row's id and token.
pub(super) async fn tokens(tx: &Tx, partition: &Partition) -> Result<Vec<(Uuid, Uuid)>> {
    let mut sql = tx.sql("");
    let rows = stamps::rows_of(partition, &mut sql);
    sql.push(&format!(
        "SELECT m.id, m.cache_token FROM memories m WHERE {rows} AND {STAMPED}"
    ));
    sql.values().await
}

/// Those of these memories that are in the partition.
pub(super) async fn with_ids(tx: &Tx, partition: &Partition, ids: &[Uuid]) -> Result<Vec<Loaded>> {
    let mut loaded = Vec::with_capacity(ids.len());
    for page in ids.chunks(PAGE) {
        let mut sql = tx.sql("").bind(page.to_vec());
        let rest = format!(
            "FROM unnest($2::uuid[]) wanted (id), {} WHERE {}",
            by_id("memories", "wanted.id"),
            partition.conditions(&mut sql)
        );
        loaded.extend(select(tx, sql, rest).await?);
    }
    Ok(loaded)
}

/// The memories that a partition's latest events are about, and those of them that are still in it.
pub(super) async fn latest(
    tx: &Tx,
    partition: &Partition,
    events: usize,
) -> Result<(Vec<Uuid>, Vec<Loaded>)> {
    let mut sql = tx.sql("").bind(events as i64);
    let conditions = partition.conditions(&mut sql);
    // Only the partition's index has this order. With `=` for the actor, the primary key would
    // have it too, and would be walked past other users' events.
    let events = match &partition.owner {
        Owner::Everyone => format!("{conditions} ORDER BY m.id DESC"),
        Owner::Shared => format!("{conditions} ORDER BY m.actor_id DESC, m.id DESC"),
        Owner::Actor(actor) => {
            let (agent, actor) = (sql.param(partition.agent), sql.param(actor.as_str()));
            format!(
                "m.org_id = $1 AND m.agent_id = {agent} AND m.actor_id BETWEEN {actor} AND {actor} ORDER BY m.actor_id DESC, m.id DESC"
            )
        }
    };
    sql.push(&format!(
        "SELECT {COLUMNS}, e.memory_id FROM (
             SELECT DISTINCT memory_id FROM (
                 SELECT memory_id FROM memory_events m WHERE {EVENTS_OF_PARTITION} AND {events} LIMIT $2) latest
         ) e LEFT JOIN {} ON {conditions} AND {STAMPED}",
        by_id("memories", "e.memory_id")
    ));
    let mut rows = sql.rows().await?;
    let touched = rows
        .iter()
        .map(|row| row.try_get("", "memory_id"))
        .collect::<Result<_, _>>()?;
    rows.retain(|row| row.try_get_by_index::<Uuid>(0).is_ok());
    Ok((touched, decode(tx, rows).await?))
}

/// The memories that said something else at a past time, as they were then.
pub(super) async fn revised_since(
    tx: &Tx,
    partition: &Partition,
    time: DateTime<Utc>,
) -> Result<Vec<Loaded>> {
    let mut sql = tx.sql("").bind(time);
    let rest = format!(
        "FROM {} m WHERE {} AND m.is_past",
        history::memories_as_of("$2"),
        stamps::rows_of(partition, &mut sql)
    );
    select(tx, sql, rest).await
}
