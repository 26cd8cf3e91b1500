//! The last pass of an export: the revisions and edges of the memories that it has given.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::export::{ExportPosition, Exported, Key, Subject, presentable};
use super::record::{Record, RelationshipRecord};
use crate::error::{Error, Result};
use crate::memory::read::history;
use crate::memory::row::{COLUMNS, Row};
use crate::transfer::Exporter;

/// The memories that one page looks at. Most have no links, and a page's work must be bounded.
const STRETCH: usize = 1000;
/// In place of a revision number, this marks an edge and sorts it after the revisions.
const EDGE: i32 = i32::MAX;

/// A revision of a memory, or an edge from it.
#[derive(Clone, Serialize, Deserialize, sea_orm::FromQueryResult)]
pub struct Link {
    memory: Uuid,
    revision: i32,
    target: Uuid,
    kind: String,
    created_at: DateTime<Utc>,
}

impl Exporter {
    pub(super) async fn links(
        &self,
        subject: &Subject,
        after: Option<Key>,
        last: Option<Link>,
        size: usize,
        page: &mut Exported,
    ) -> Result<Option<ExportPosition>> {
        let mut sql = self
            .snapshot
            .tx()
            .sql("SELECT m.agent_id, m.created_at, m.id FROM memories m WHERE m.org_id = $1");
        subject.walk(&mut sql, self.caller.tenant.actor_id(), after, STRETCH);
        let stretch: Vec<Key> = sql.values().await?;
        let links = self.read_links(&stretch, last, size).await?;
        if !links.is_empty() {
            self.add_links(subject, &links, page).await?;
        }
        Ok(match links.get(size - 1) {
            Some(last) => {
                let finished = stretch
                    .iter()
                    .take_while(|(.., id)| *id != last.memory)
                    .last();
                Some(ExportPosition::Links(
                    finished.copied().or(after),
                    Some(last.clone()),
                ))
            }
            None => stretch
                .get(STRETCH - 1)
                .map(|key| ExportPosition::Links(Some(*key), None)),
        })
    }

    async fn read_links(
        &self,
        stretch: &[Key],
        last: Option<Link>,
        size: usize,
    ) -> Result<Vec<Link>> {
        let select = format!(
            "SELECT m.id AS memory, l.* FROM unnest($2) WITH ORDINALITY m (id, place), LATERAL (
                 (SELECT revision, m.id AS target, '' AS kind, valid_from AS created_at FROM memory_revisions
                  WHERE org_id = $1 AND memory_id = m.id AND revision > CASE WHEN m.id = $3 THEN $4 ELSE 0 END
                  ORDER BY revision LIMIT $7)
                 UNION ALL
                 (SELECT {EDGE}, target_id, kind, created_at FROM relationships
                  WHERE org_id = $1 AND source_id = m.id
                    AND (m.id = $3 AND $4 = {EDGE} AND (target_id, kind) <= ($5, $6)) IS NOT TRUE
                  ORDER BY target_id, kind LIMIT $7)) l
             ORDER BY m.place, l.revision, l.target, l.kind LIMIT $7"
        );
        self.snapshot
            .tx()
            .sql(select)
            .bind(stretch.iter().map(|(.., id)| *id).collect::<Vec<_>>())
            .bind(last.as_ref().map(|link| link.memory))
            .bind(last.as_ref().map(|link| link.revision))
            .bind(last.as_ref().map(|link| link.target))
            .bind(last.map(|link| link.kind))
            .bind(size as i64)
            .all()
            .await
    }

    /// A memory that is not in the export takes its revisions and its edges with it.
    async fn add_links(
        &self,
        subject: &Subject,
        links: &[Link],
        page: &mut Exported,
    ) -> Result<()> {
        let policy = &self.snapshot.tx().settings().await?.pii_policy;
        let ends: Vec<Uuid> = links
            .iter()
            .flat_map(|link| [link.memory, link.target])
            .collect();
        let mut sql = self
            .snapshot
            .tx()
            .sql(format!(
                "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = ANY($2)"
            ))
            .bind(ends);
        subject.narrow(&mut sql);
        let mut agents = HashMap::new();
        for memory in sql
            .all::<Row>()
            .await?
            .into_iter()
            .filter_map(Row::into_memory)
        {
            self.snapshot.spend(memory.text.size())?;
            let shown = presentable(policy, memory).and_then(|memory| policy.guard(memory));
            agents.extend(
                shown
                    .filter(|memory| !self.is_barred(memory))
                    .map(|memory| (memory.id, memory.agent_id)),
            );
        }

        let exported = links
            .iter()
            .filter(|link| agents.contains_key(&link.memory) && agents.contains_key(&link.target));
        let (edges, revisions): (Vec<&Link>, Vec<&Link>) =
            exported.partition(|link| link.revision == EDGE);
        let wanted = revisions
            .iter()
            .map(|link| (link.memory, link.revision))
            .collect();
        for row in history::revisions(self.snapshot.tx(), wanted).await? {
            self.add(policy, row.into_memory(), Record::revision, page)?;
        }
        for edge in edges {
            let record = Record::Relationship(RelationshipRecord {
                source_id: edge.memory,
                source_agent_id: agents[&edge.memory],
                kind: edge.kind.parse().map_err(Error::internal)?,
                target_id: edge.target,
                target_agent_id: agents[&edge.target],
                created_at: edge.created_at,
            });
            page.records.push(record.to_json());
        }
        Ok(())
    }
}
