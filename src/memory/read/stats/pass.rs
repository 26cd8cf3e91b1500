//! One pass over the memories for all of a request's panels.
//!
//! The rows are first counted by a few sets of columns at once, and by whether they pass each panel's
//! filter. Each panel then adds up those counts, of which there are far fewer.

use chrono::{DateTime, Utc};
use std::{collections::HashMap, hash::Hash, sync::Arc};

use uuid::Uuid;

use super::series::{Buckets, Series};
use crate::{entity::hint, error::Result, memory::read::filter::Filter, tenant::Tx};

/// Postgres tells at most 31 sets apart.
pub(super) const MAX_PANELS: usize = 24;
/// Columns with few values, which [`By::Value`] can use.
const PLAIN: &str = "agent_id, category, status, redactions";
const TAGGED: &str = "tags, is_private, verdict";

/// What a panel groups by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum By {
    /// An expression over [`PLAIN`].
    Value(&'static str),
    Tag {
        skip: usize,
        limit: usize,
    },
    Time(Series),
    /// The end users who have most.
    Actor {
        limit: usize,
    },
    /// One group, whose count is that of the end users.
    AnyActor,
}

#[derive(Clone, Default)]
pub(super) struct Group {
    pub value: String,
    pub count: i64,
    /// For a tag: whether all its memories are private, and their verdicts, where an empty one stands for none.
    pub is_private: bool,
    pub verdicts: Vec<String>,
}

/// A panel, ready to be counted.
pub(super) struct Wanted {
    pub filter: Arc<Filter>,
    pub by: By,
    pub buckets: Option<Buckets>,
}

/// Each panel's groups, among the memories that `rows` means, and when the first of those expires.
pub(super) async fn run(
    tx: &Tx,
    agent: Option<Uuid>,
    rows: &Filter,
    panels: &[&Wanted],
) -> Result<(Vec<Vec<Group>>, Option<DateTime<Utc>>)> {
    let (mut sql, [no, yes]) = (tx.sql(""), hint::UNSORTABLE);
    let (mut columns, mut tests, mut sets, mut selects) =
        (Vec::new(), Vec::new(), Vec::<String>::new(), Vec::new());
    for (nth, panel) in panels.iter().enumerate() {
        if nth == 0 || !Arc::ptr_eq(&panels[nth - 1].filter, &panel.filter) {
            columns.push(format!(
                "CASE WHEN {} THEN {yes} ELSE {no} END AS passes{nth}",
                panel.filter.own_conditions(&mut sql)
            ));
            tests.push(format!("passes{nth}"));
        }
        let set = match (&panel.by, &panel.buckets) {
            (By::Time(series), Some(Buckets { edges, .. })) => {
                columns.push(format!(
                    "width_bucket(m.{}, {}) AS bucket{nth}",
                    series.field.column().0,
                    sql.param(edges.clone())
                ));
                format!("bucket{nth}")
            }
            (By::Tag { .. }, _) => TAGGED.into(),
            (By::Actor { .. } | By::AnyActor, _) => "actor_id".into(),
            _ => PLAIN.into(),
        };
        let place = sets
            .iter()
            .position(|known| *known == set)
            .unwrap_or_else(|| {
                sets.push(set.clone());
                sets.len() - 1
            });
        let own = format!("in_set{place} AND {} = {yes}", tests[tests.len() - 1]);
        let by_value = |value: &str| {
            format!(
                "SELECT value::text, sum(n)::bigint, false, '{{}}'::text[] FROM (SELECT {value} AS value, n FROM counts WHERE {own}) each GROUP BY value"
            )
        };
        let select = match panel.by {
            By::Value(value) => by_value(value),
            By::Time(_) => by_value(&set),
By::Actor { limit } => format!("{} HAVING value IS NOT NULL ORDER BY 2 DESC, 1 LIMIT {}", by_value(&set), sql.param(limit as i64)),
By::AnyActor => format!("SELECT '', count(DISTINCT actor_id), false, '{{}}'::text[] FROM counts WHERE {own}"),
            // A memory counts once, however often it has the tag.
            By::Tag { skip, limit } => format!("SELECT tag, sum(n)::bigint, bool_and(is_private), array_agg(DISTINCT coalesce(verdict::text, ''))
                 FROM counts, unnest(tags) WITH ORDINALITY t (tag, nth) WHERE {own} AND array_position(tags, tag) = nth
                 GROUP BY tag ORDER BY 2 DESC, tag COLLATE \"C\" LIMIT {} OFFSET {}", sql.param(limit as i64), sql.param(skip as i64)),
        };
        selects.push(format!(
            "SELECT {nth}, *, NULL::timestamptz FROM ({select}) panel"
        ));
    }
    selects.push("SELECT -1, '', 0, false, '{}', min(soonest_expiry) FROM counts".into());
    let branches = rows.branches(&mut sql, tx.tenant(), agent);
    let each = |branch| {
        format!(
            "SELECT {PLAIN}, tags, actor_id, actor_id IS NOT NULL AS is_private, verdict, expires_at, {} {branch}",
            columns.join(", ")
        )
    };
    let marks = sets
        .iter()
        .enumerate()
        .map(|(place, set)| format!("{set}, GROUPING({set}) = 0 AS in_set{place}"));
    sql.push(&format!("WITH counts AS MATERIALIZED (SELECT {tests}, {}, count(*) AS n, min(expires_at) AS soonest_expiry FROM ({}) m GROUP BY {tests}, GROUPING SETS (({}))) {}",
        Vec::from_iter(marks).join(", "), Vec::from_iter(branches.iter().map(each)).join(" UNION ALL "), sets.join("), ("), selects.join(" UNION ALL "), tests = tests.join(", ")));

    let (mut groups, mut soonest_expiry) = (vec![Vec::new(); panels.len()], None);
    for (nth, value, count, is_private, verdicts, expiry) in sql
        .values::<(i32, String, i64, bool, Vec<String>, _)>()
        .await?
    {
        match usize::try_from(nth) {
            Ok(nth) => groups[nth].push(Group {
                value,
                count,
                is_private,
                verdicts,
            }),
            Err(_) => soonest_expiry = expiry,
        }
    }
    for (groups, panel) in groups.iter_mut().zip(panels) {
        match &panel.buckets {
            Some(buckets) => *groups = filled(buckets, groups),
            None => {
                groups.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)))
            }
        }
    }
    Ok((groups, soonest_expiry))
}

/// A group for every bucket, with its start as the value.
fn filled(buckets: &Buckets, by_number: &[Group]) -> Vec<Group> {
    let counts =
        HashMap::<_, _>::from_iter(by_number.iter().map(|group| (&group.value, group.count)));
    let bucket = |(start, number): (&DateTime<Utc>, u32)| Group {
        value: start.to_rfc3339(),
        count: counts.get(&number.to_string()).copied().unwrap_or(0),
        ..Group::default()
    };
    buckets.starts.iter().zip(1..).map(bucket).collect()
}
