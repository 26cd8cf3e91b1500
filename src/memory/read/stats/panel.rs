//! A request's panels, gathered into as few passes over the memories as can be.

use super::pass::{self, By, Group, Wanted};
use chrono::{DateTime, Utc};
use std::collections::BTreeSet;
use std::{
    collections::{BTreeMap, HashMap},
    hash::{Hash, Hasher},
    sync::Arc,
};

use uuid::Uuid;

use crate::{
    agents::Choice,
    memory::{Agents, stamps},
    tenant::Stamp,
};
use crate::{
    error::Result,
    memory::{Status, read::filter::Filter},
    request::{LoaderKey, Snapshot},
    tenant::Tx,
};

#[derive(Clone)]
pub(super) struct Panel {
    agent: Option<Uuid>,
    filter: Arc<Filter>,
    digest: u64,
    by: By,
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

/// A panel's groups. The same rows would give them again, until one of those expires.
struct Held {
    groups: Vec<Group>,
    stamps: Arc<Vec<(Uuid, Stamp)>>,
    soonest_expiry: Option<DateTime<Utc>>,
}

impl LoaderKey for Panel {
    type Value = Option<Result<Vec<Group>>>;

    async fn fetch(snapshot: &Snapshot, keys: &[Self]) -> Result<HashMap<Self, Self::Value>> {
        let mut counted = HashMap::new();
        for agent in BTreeSet::from_iter(keys.iter().map(|panel| panel.agent)) {
            let mut panels = Vec::from_iter(keys.iter().filter(|panel| panel.agent == agent));
            // Keys come in any order, and each order would be another statement to plan.
            panels.sort_by_key(|panel| {
                (
                    panel.digest,
                    match panel.by {
                        By::Value(value) => value,
                        By::Tag { .. } => "1",
                        By::Time(_) => "2",
                        By::Actor { .. } => "3",
                        By::AnyActor => "4",
                    },
                )
            });
            counted.extend(
                count(snapshot, agent, &panels)
                    .await?
                    .into_iter()
                    .map(|(panel, groups)| (panel.clone(), Some(groups))),
            );
        }
        Ok(counted)
    }
}

/// Those of one filter are side by side in `panels`.
async fn count<'p>(
    snapshot: &Snapshot,
    agent: Option<Uuid>,
    panels: &[&'p Panel],
) -> Result<Vec<(&'p Panel, Result<Vec<Group>>)>> {
    let (tx, tenant, mut counted) = (snapshot.tx(), &snapshot.caller().tenant, Vec::new());
    let agents = agent
        .or(tenant.agent_id())
        .map_or(Agents::From(Choice::Unsaid), |agent| {
            Agents::Exactly(vec![agent])
        });
    let scope = stamps::visible(
        snapshot,
        &agents,
        &stamps::owners(tenant.actor(), &Filter::default()),
    )
    .await?;
    let stamps = Arc::new(Vec::from_iter(
        scope
            .partitions
            .iter()
            .map(|one| (one.partition.agent, one.stamp)),
    ));
    // A filter that leads to few rows, or to past ones, has a pass of its own. The rest share one.
    let mut passes = BTreeMap::<_, Vec<(&Panel, u64, Wanted)>>::new();
    for alike in panels.chunk_by(|a, b| a.digest == b.digest) {
        let filter = match alike[0].filter.as_stored(tx).await {
            Ok(filter) => filter,
            Err(error) => {
                counted.extend(alike.iter().map(|panel| (*panel, Err(error.clone()))));
                continue;
            }
        };
        let (digest, mut unknown) = (filter.digest(tx), Vec::new());
        for panel in alike {
            let question = tenant.question((agent, digest, &panel.by));
            match tenant.held::<Held>(question).filter(|held| {
                held.stamps == stamps && held.soonest_expiry.is_none_or(|end| end > scope.now)
            }) {
                Some(held) => counted.push((*panel, Ok(held.groups.clone()))),
                None => unknown.push((*panel, question)),
            }
        }
        if unknown.is_empty() {
            continue;
        }
        let filter = Arc::new(filter.for_all_matches(tx, agent).await?);
        let is_apart = filter.among.is_some()
            || filter.as_of.is_some()
            || filter.has_own_index(filter.only_agent(tenant, agent));
        for (panel, question) in unknown {
            let buckets = match &panel.by {
                By::Time(series) => series.buckets(tx, agent, &filter).await.map(Some),
                _ => Ok(None),
            };
            match buckets {
                Ok(buckets) => passes.entry(is_apart.then_some(digest)).or_default().push((
                    panel,
                    question,
                    Wanted {
                        filter: filter.clone(),
                        by: panel.by.clone(),
                        buckets,
                    },
                )),
                Err(error) => counted.push((panel, Err(error))),
            }
        }
    }
    let all = Filter {
        statuses: Some(vec![Status::Active, Status::Superseded]),
        ..Filter::default()
    };
    for (apart, wanted) in &passes {
        for wanted in wanted.chunks(pass::MAX_PANELS) {
            let rows = if apart.is_some() {
                &wanted[0].2.filter
            } else {
                &all
            };
            let (each, soonest_expiry) = pass::run(
                tx,
                agent,
                rows,
                &Vec::from_iter(wanted.iter().map(|one| &one.2)),
            )
            .await?;
            for ((panel, question, _), groups) in wanted.iter().zip(each) {
                // Revisions have no stamp.
                if rows.as_of.is_none() {
                    let room = groups
                        .iter()
                        .map(|group| 128 + group.value.len())
                        .sum::<usize>()
                        + 256
                        + 32 * stamps.len();
                    tenant.hold(
                        *question,
                        Held {
                            groups: groups.clone(),
                            stamps: stamps.clone(),
                            soonest_expiry,
                        },
                        room,
                    );
                }
                counted.push((*panel, Ok(groups)));
            }
        }
    }
    Ok(counted)
}
