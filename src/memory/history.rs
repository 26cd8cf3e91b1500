//! What memories used to say.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    Memory, Reader, Shown, View,
    row::{COLUMNS, READABLE, Row},
};
use crate::error::Result;

/// The columns of a memory `c` that no revision changes.
pub(super) const LASTING: &str = "c.org_id, c.id, c.cache_token, c.agent_id, c.actor_id, c.session_id, c.helpful_votes, \
    c.unhelpful_votes, c.observed_at, c.created_at, c.expires_at";

/// A relation with the columns of `memories`, as they were at the time that `time` names. Where
/// the revision is a past one, `terms` and `frequencies` stand in for its postings.
pub(super) fn memories_as_of(time: &str) -> String {
    let revised = [
        "revision",
        "content",
        "tags",
        "metadata",
        "redactions",
        "category",
        "labels",
        "term_count",
    ]
    .map(|column| format!("coalesce(r.{column}, c.{column}) AS {column}"))
    .join(", ");
    format!(
        "(SELECT {LASTING}, {revised}, r.terms, r.frequencies, coalesce(r.valid_from, c.updated_at) AS updated_at,
                 CASE WHEN r.revision IS NULL THEN c.embedding ELSE r.embedding END AS embedding,
                 CASE WHEN r.revision IS NULL THEN c.verdict ELSE r.verdict END AS verdict,
                 CASE WHEN c.status = 'superseded' AND c.superseded_at > {time} THEN 'active' ELSE c.status END AS status,
                 CASE WHEN c.superseded_at <= {time} THEN c.superseded_at END AS superseded_at
          FROM memories c LEFT JOIN LATERAL (
              SELECT * FROM memory_revisions r
              WHERE c.updated_at > {time} AND r.org_id = $1 AND r.memory_id = c.id AND r.valid_until > {time}
              ORDER BY r.revision LIMIT 1) r ON true
          WHERE c.org_id = $1 AND c.created_at <= {time})"
    )
}

impl View {
    /// These memories as they were at a past time, in the order given. The past is never cached.
    pub(super) async fn hydrate_as_of(
        &self,
        ids: &[Uuid],
        time: DateTime<Utc>,
    ) -> Result<Vec<Option<Shown>>> {
        let select = format!(
            "SELECT {COLUMNS} FROM {} m WHERE m.id = ANY($2) AND {READABLE}",
            memories_as_of("$3")
        );
        let rows = self
            .tx()
            .sql(select)
            .bind(ids.to_vec())
            .bind(time)
            .all()
            .await?;
        let found: HashMap<_, _> = self
            .screen(rows)
            .await?
            .into_iter()
            .flatten()
            .map(|memory| (memory.id, memory))
            .collect();
        Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
    }
}

impl Reader {
    /// A memory as it was at a past time.
    pub async fn memory_as_of(&self, id: Uuid, time: DateTime<Utc>) -> Result<Option<Shown>> {
        Ok(self.hydrate_as_of(&[id], time).await?.pop().flatten())
    }

    /// The revisions before this one and before `before`, newest first.
    pub async fn history(
        &self,
        memory: &Memory,
        before: Option<i32>,
        first: usize,
    ) -> Result<Vec<Shown>> {
        let before = before.unwrap_or(i32::MAX).min(memory.revision);
        if before <= 1 || first == 0 {
            return Ok(Vec::new());
        }
        self.load(
            |loaders| &loaders.histories,
            (memory.id, before, first),
            fetch,
        )
        .await
    }
}

type Wanted = (Uuid, i32, usize);

async fn fetch(view: View, wanted: Vec<Wanted>) -> Result<HashMap<Wanted, Vec<Shown>>> {
    // A page that the guard has thinned is read on from where it ended.
    let mut missing: Vec<(Wanted, i32)> = wanted.iter().map(|&key| (key, key.1)).collect();
    let mut found: HashMap<Wanted, Vec<Shown>> = HashMap::new();
    while !missing.is_empty() {
        let rows: Vec<Row> = view
            .tx()
            .sql(format!(
                "SELECT {COLUMNS} FROM unnest($2, $3, $4) wanted (id, size, below), LATERAL (
                     SELECT {LASTING}, r.revision, r.content, r.tags, r.metadata, r.redactions, r.category, r.labels, r.verdict,
                            r.valid_from AS updated_at, 'superseded' AS status, r.valid_until AS superseded_at
                     FROM memories c JOIN memory_revisions r ON r.org_id = $1 AND r.memory_id = wanted.id
                     WHERE c.org_id = $1 AND c.id = wanted.id AND c.status <> 'quarantined'
                       AND r.revision < wanted.below ORDER BY r.revision DESC LIMIT wanted.size) m"
            ))
            .bind(missing.iter().map(|((id, ..), _)| *id).collect::<Vec<_>>())
            .bind(missing.iter().map(|((.., first), _)| *first as i32).collect::<Vec<_>>())
            .bind(missing.iter().map(|(_, below)| *below).collect::<Vec<_>>())
            .all()
            .await?;
        let keys: Vec<_> = rows.iter().map(|row| (row.id, row.revision)).collect();
        let read: BTreeMap<_, _> = keys.into_iter().zip(view.screen(rows).await?).collect();
        missing.retain_mut(|(key, below)| {
            let (id, _, first) = *key;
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
