//! One pass over the memories for all of a request's panels.
//!
//! The rows are first counted by a few sets of columns at once, and by whether they pass each panel's
//! filter. Each panel then adds up those counts, of which there are far fewer.

use chrono::{DateTime, Utc};
use std::collections::hash_map::Entry;
use std::{
    collections::{BTreeMap, HashMap},
    hash::{Hash, Hasher},
    sync::Arc,
};

use uuid::Uuid;

use super::series::{Buckets, Series};
use crate::{
    entity::hint,
    error::Result,
    memory::{Status, read::filter::Filter},
    request::{LoaderKey, Snapshot},
    tenant::Tx,
};

/// Postgres tells at most 31 sets apart.
const PANELS_A_PASS: usize = 24;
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
}

#[derive(Clone)]
pub(super) struct Panel {
    agent: Option<Uuid>,
    filter: Arc<Filter>,
    digest: u64,
    by: By,
}

#[derive(Clone, Default)]
pub(super) struct Group {
    pub value: String,
    pub count: i64,
    /// For a tag: whether all its memories are private, and their verdicts, where an empty one stands for none.
    pub is_private: bool,
    pub verdicts: Vec<String>,
}

impl Panel {
    pub fn new(tx: &Tx, agent: Option<Uuid>, filter: &Filter, by: By) -> Self {
        Self {
            agent,
            filter: filter.clone().into(),
            digest: filter.digest(tx),
            by,
        }
    }

    fn identity(&self) -> (Option<Uuid>, u64, &By) {
        (self.agent, self.digest, &self.by)
    }
}

impl PartialEq for Panel {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Panel {}

impl Hash for Panel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl LoaderKey for Panel {
    type Value = Option<Result<Vec<Group>>>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let (tx, mut counted) = (snapshot.tx(), HashMap::new());
        let both_statuses = Filter {
            statuses: Some(vec![Status::Active, Status::Superseded]),
            ..Filter::default()
        };
        // A filter that leads to few rows, or to past ones, has a pass of its own. The rest share their agent's.
        let (mut passes, mut filters) = (BTreeMap::<_, (Filter, Vec<_>)>::new(), HashMap::new());
        for panel in keys {
            let Panel {
                agent,
                filter,
                digest,
                ..
            } = panel;
            let own = match filters.entry((*agent, *digest)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(Filter::clone(filter).for_all_matches(tx, *agent).await?)
                }
            };
            let buckets = match &panel.by {
                By::Time(series) => series.buckets(tx, *agent, own).await.map(Some),
                _ => Ok(None),
            };
            let is_apart = own.among.is_some()
                || own.as_of.is_some()
                || own.has_own_index(own.only_agent(tx.tenant(), *agent));
            match buckets {
                Ok(buckets) => passes
                    .entry((*agent, is_apart.then_some(*digest)))
                    .or_insert_with(|| {
                        (
                            if is_apart { own } else { &both_statuses }.clone(),
                            Vec::new(),
                        )
                    })
                    .1
                    .push((panel, buckets)),
                Err(error) => drop(counted.insert(panel.clone(), Some(Err(error)))),
            }
        }
        for ((agent, _), (rows, mut panels)) in passes {
            // Keys come in any order, and each order would be another statement to plan.
            panels.sort_by_key(|(panel, _)| {
                (
                    panel.digest,
                    match panel.by {
                        By::Value(value) => value,
                        By::Tag { .. } => "1",
                        By::Time(_) => "2",
                    },
                )
            });
            for panels in panels.chunks(PANELS_A_PASS) {
                let groups = pass(tx, agent, &rows, panels).await?;
                counted.extend(
                    panels
                        .iter()
                        .zip(groups)
                        .map(|((panel, _), groups)| (Self::clone(panel), Some(Ok(groups)))),
                );
            }
        }
        Ok(counted)
    }
}

/// Each panel's groups, among the memories that `rows` means.
async fn pass(
    tx: &Tx,
    agent: Option<Uuid>,
    rows: &Filter,
    panels: &[(&Panel, Option<Buckets>)],
) -> Result<Vec<Vec<Group>>> {
    let (mut sql, [no, yes]) = (tx.sql(""), hint::UNSORTABLE);
    let (mut columns, mut tests, mut sets, mut selects) =
        (Vec::new(), Vec::new(), Vec::<String>::new(), Vec::new());
    for (nth, (panel, buckets)) in panels.iter().enumerate() {
        if nth == 0 || panels[nth - 1].0.digest != panel.digest {
            columns.push(format!(
                "CASE WHEN {} THEN {yes} ELSE {no} END AS passes{nth}",
                panel.filter.own_conditions(&mut sql)
            ));
            tests.push(format!("passes{nth}"));
        }
        let set = match (&panel.by, buckets) {
            (By::Time(series), Some(Buckets { edges, .. })) => {
                columns.push(format!(
                    "width_bucket(m.{}, {}) AS bucket{nth}",
                    series.field.column().0,
                    sql.param(edges.clone())
                ));
                format!("bucket{nth}")
            }
            (By::Tag { .. }, _) => TAGGED.into(),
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
            // A memory counts once, however often it has the tag.
            By::Tag { skip, limit } => format!("SELECT tag, sum(n)::bigint, bool_and(is_private), array_agg(DISTINCT coalesce(verdict::text, ''))
                 FROM counts, unnest(tags) WITH ORDINALITY t (tag, nth) WHERE {own} AND array_position(tags, tag) = nth
                 GROUP BY tag ORDER BY 2 DESC, tag COLLATE \"C\" LIMIT {} OFFSET {}", sql.param(limit as i64), sql.param(skip as i64)),
        };
        selects.push(format!("SELECT {nth}, * FROM ({select}) panel"));
    }
    let branches = rows.branches(&mut sql, tx.tenant(), agent);
    let each = |branch| {
        format!(
            "SELECT {PLAIN}, tags, actor_id IS NOT NULL AS is_private, verdict, {} {branch}",
            columns.join(", ")
        )
    };
    let marks = sets
        .iter()
        .enumerate()
        .map(|(place, set)| format!("{set}, GROUPING({set}) = 0 AS in_set{place}"));
    sql.push(&format!("WITH counts AS MATERIALIZED (SELECT {tests}, {}, count(*) AS n FROM ({}) m GROUP BY {tests}, GROUPING SETS (({}))) {}",
        Vec::from_iter(marks).join(", "), Vec::from_iter(branches.iter().map(each)).join(" UNION ALL "), sets.join("), ("), selects.join(" UNION ALL "), tests = tests.join(", ")));

    let mut groups = vec![Vec::new(); panels.len()];
    for (nth, value, count, is_private, verdicts) in sql
        .values::<(i32, String, i64, bool, Vec<String>)>()
        .await?
    {
        groups[nth as usize].push(Group {
            value,
            count,
            is_private,
            verdicts,
        });
    }
    for (groups, (_, buckets)) in groups.iter_mut().zip(panels) {
        match buckets {
            Some(buckets) => *groups = filled(buckets, groups),
            None => {
                groups.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)))
            }
        }
    }
    Ok(groups)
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
