//! Pages of memories.

use super::order::{Sorting, TimeField};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{actors, filter::Filter, hydrate};
use crate::{
    agents::{self, Choice},
    error::Result,
    memory::{
        Agents, Reader, ScreenedMemory,
        row::{COLUMNS, Row},
        stamps,
    },
    page::{Counted, Numbered, Page, Pager, Window},
    tenant::{OrgSettings, Sql, Stamp, Timed, Tx},
};

/// How many times a page's size is first read in order, and then taken from an index, before each goes further.
const FIRST_DEPTH: usize = 10;
const DEEPER: usize = 8;

/// A page that has passed the guard. The same rows, settings and question would give it again, until one of them expires.
struct Held {
    page: Page<ScreenedMemory>,
    stamps: Vec<Stamp>,
    settings: Arc<OrgSettings>,
    soonest_expiry: Option<DateTime<Utc>>,
    bytes: usize,
}

impl Reader {
    /// One page. Rows that the guard withholds are passed over, so it is full if enough remain.
    pub async fn list(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        sorting: Sorting,
        window: &Window<Timed>,
    ) -> Result<Page<ScreenedMemory>> {
        filter.check()?;
        let (tenant, tx) = (&self.caller.tenant, self.snapshot.tx());
        let Some(agent) = agent.or(tenant.agent_id()) else {
            return Ok(self.read_page(None, filter, sorting, window).await?.0);
        };
        let scope = stamps::visible(
            &self.snapshot,
            &Agents::Exactly(vec![agent]),
            &stamps::owners(tenant.actor(), filter),
        )
        .await?;
        agents::reach(&self.snapshot, Some(agent)).await?;
        let (stamps, settings) = (
            Vec::from_iter(scope.partitions.iter().map(|one| one.stamp)),
            tx.settings().await?,
        );
        let question = tenant.question((
            agent,
            (*filter != Filter::default()).then(|| filter.digest(tx)),
            sorting,
            window,
        ));
        if let Some(held) = tenant.held::<Held>(question)
            && (&held.stamps, &held.settings) == (&stamps, &settings)
            && held.soonest_expiry.is_none_or(|end| end > scope.now)
        {
            return self.snapshot.spend(held.bytes).map(|()| held.page.clone());
        }
        let (page, soonest_expiry) = self.read_page(Some(agent), filter, sorting, window).await?;
        // Revisions have no stamp.
        if filter.as_of.is_none() {
            let bytes = page
                .items
                .iter()
                .map(|memory| memory.text.size())
                .sum::<usize>();
            let room = bytes + 1024 * (page.items.len() + 1);
            tenant.hold(
                question,
                Held {
                    page: page.clone(),
                    stamps,
                    settings,
                    soonest_expiry,
                    bytes,
                },
                room,
            );
        }
        Ok(page)
    }

    /// The page, and when the first of the rows that were read for it expires.
    async fn read_page(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        sorting: Sorting,
        window: &Window<Timed>,
    ) -> Result<(Page<ScreenedMemory>, Option<DateTime<Utc>>)> {
        let filter = &filter.as_stored(self.snapshot.tx()).await?;
        let (mut pager, mut expiries) = (Pager::new(window), Vec::new());
        while let Some(unread) = pager.unread() {
            let rows = self.find_rows(agent, filter, sorting, unread).await?;
            let read = Vec::from_iter(rows.iter().map(|row| {
                Timed(
                    sorting
                        .by
                        .among(row.observed_at, row.created_at, row.updated_at),
                    row.id,
                )
            }));
            expiries.extend(rows.iter().filter_map(|row| row.expires_at));
            pager.add(
                &read,
                hydrate::screen(&self.snapshot, rows)
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok((pager.page(), expiries.into_iter().min()))
    }

    /// Reading in order suits a filter that many memories pass, and an index one that few do. Nothing says
    /// beforehand which this is, so the two take turns, going further each time.
    async fn find_rows(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        sorting: Sorting,
        window: &Window<Timed>,
    ) -> Result<Vec<Row>> {
        let (tx, mut depth) = (self.snapshot.tx(), FIRST_DEPTH * window.limit());
        let only = filter.only_agent(tx.tenant(), agent);
        if sorting.by != TimeField::CreatedAt {
            return self
                .read_rows(
                    agent,
                    &filter.clone().for_all_matches(tx, agent).await?,
                    sorting,
                    window,
                )
                .await;
        }
        while filter.can_narrow(tx, only)
            && let Some(end) = self.place_at(only, filter, sorting, window, depth).await?
        {
            let mut near = window.clone();
            *(if near.backwards {
                &mut near.after
            } else {
                &mut near.before
            }) = Some(end);
            let rows = self.read_rows(agent, filter, sorting, &near).await?;
            if rows.len() == window.limit() {
                return Ok(rows);
            }
            if let Some(narrowed) = filter.narrowed(tx, agent, depth).await? {
                return self.read_rows(agent, &narrowed, sorting, window).await;
            }
            depth *= DEEPER;
        }
        self.read_rows(agent, filter, sorting, window).await
    }

    /// The place that lies this far into the window, among all the memories that the filter would be tried on.
    async fn place_at(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        sorting: Sorting,
        window: &Window<Timed>,
        depth: usize,
    ) -> Result<Option<Timed>> {
        let mut sql = self
            .snapshot
            .tx()
            .sql("SELECT created_at, id FROM memories m WHERE m.org_id = $1");
        let of_agent = agent
            .map(|agent| format!(" AND m.agent_id = {}", sql.param(agent)))
            .unwrap_or_default();
        let ((bounds, ending), depth) = (
            sql.keyset(
                sorting.order(),
                &Window {
                    size: 0,
                    ..window.clone()
                },
            ),
            sql.param(depth as i64),
        );
        sql.push(&format!(
            "{of_agent} AND {}{bounds} {ending} OFFSET {depth}",
            filter.wide_index(&self.caller.tenant, agent)
        ));
        Ok(sql.value().await?.map(|(time, id)| Timed(time, id)))
    }

    async fn read_rows(
        &self,
        agent: Option<Uuid>,
        filter: &Filter,
        sorting: Sorting,
        window: &Window<Timed>,
    ) -> Result<Vec<Row>> {
        let mut sql = self.snapshot.tx().sql("");
        let (tenant, (bounds, ending)) = (&self.caller.tenant, sql.keyset(sorting.order(), window));
        let only = filter.only_agent(tenant, agent);
        // The other times have an index only for a whole agent. Fewer rows than that, and past ones, are sorted.
        let is_wide = tenant.actor().is_none()
            && !filter.has_own_index(only)
            && filter.among.is_none()
            && filter.as_of.is_none();
        if is_wide && sorting.by != TimeField::CreatedAt {
            let (clause, index, only) = (
                filter.clause(&mut sql, None),
                sorting.by.column().1,
                sql.param(only),
            );
            sql.push(&format!("SELECT m.* FROM (SELECT id AS agent FROM agents WHERE org_id = $1 AND (id = {only}) IS NOT FALSE) a,
                 LATERAL (SELECT {COLUMNS} {clause} AND m.agent_id = a.agent AND {index}{bounds} {ending}) m {ending}"));
        } else {
            let branches = filter.branches(&mut sql, tenant, agent);
            sql.merge(
                branches
                    .iter()
                    .map(|branch| format!("SELECT {COLUMNS} {branch}{bounds}")),
                &ending,
            );
        }
        sql.all().await
    }

    /// As [`Self::list`], by page number. A row that the guard withholds leaves its page short.
    pub async fn numbered(
        &self,
        filter: &Filter,
        page: Numbered,
    ) -> Result<Counted<ScreenedMemory>> {
        filter.check()?;
        let (tx, order) = (self.snapshot.tx(), "ORDER BY created_at DESC, id DESC");
        let mut sql = tx.sql("SELECT * FROM (");
        let branches = all_matches(tx, &mut sql, None, filter).await?;
        let (end, skip) = (
            sql.param((page.skip + page.size) as i64),
            sql.param(page.skip as i64),
        );
        sql.merge(
            branches
                .iter()
                .map(|branch| format!("SELECT {COLUMNS} {branch}")),
            &format!("{order} LIMIT {end}"),
        );
        sql.push(&format!(") m {order} OFFSET {skip}"));
        let rows: Vec<Row> = sql.all().await?;
        let total = match page.total(rows.len()) {
            Some(total) => total,
            None => self.count(None, filter).await? as u64,
        };
        let items = hydrate::screen(&self.snapshot, rows)
            .await?
            .into_iter()
            .flatten()
            .collect();
        Ok(Counted { items, total })
    }

    /// How many memories the list has in all.
    pub async fn count(&self, agent: Option<Uuid>, filter: &Filter) -> Result<i64> {
        let tx = self.snapshot.tx();
        match (
            agent.or(self.caller.tenant.agent_id()),
            *filter == Filter::default(),
        ) {
            (Some(agent), true) => self.memory_count(agent).await,
            (None, true) => Ok(actors::active_counts(
                &self.snapshot,
                &Agents::From(Choice::Unsaid),
            )
            .await?
            .values()
            .sum()),
            (_, false) => {
                let mut sql = tx.sql("SELECT ");
                let branches = all_matches(tx, &mut sql, agent, filter).await?;
                sql.push(
                    &Vec::from_iter(
                        branches
                            .iter()
                            .map(|branch| format!("(SELECT count(*) {branch})")),
                    )
                    .join(" + "),
                );
                Ok(sql.value().await?.unwrap_or_default())
            }
        }
    }
}

/// The branches that between them have every memory which passes the filter.
async fn all_matches(
    tx: &Tx,
    sql: &mut Sql<'_>,
    agent: Option<Uuid>,
    filter: &Filter,
) -> Result<Vec<String>> {
    Ok(filter
        .as_stored(tx)
        .await?
        .for_all_matches(tx, agent)
        .await?
        .branches(sql, tx.tenant(), agent))
}
