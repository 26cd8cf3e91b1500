//! Reading the log, and proving things about it.

use std::ops::Range;

use chrono::{DateTime, Utc};
use sea_orm::FromQueryResult;
use uuid::Uuid;

use super::entry::Logged;
use super::{Checkpoint, checkpoint, merkle, tree};
use crate::audit::Auditor;
use crate::check;
use crate::entity::hint::PER_ROW;
use crate::error::{Code, Result};
use crate::page::{Page, Window};
use crate::tenant::{ActorId, Order, Tx};
use crate::{
    entity::hint::{ENTRIES_BY_ACTION, ENTRIES_BY_TIME},
    tenant::Timed,
};

/// The most leaves that one call returns.
pub const MAX_LEAVES: usize = 1000;

/// Every part that is given must hold.
#[derive(Default)]
pub struct LogFilter {
    pub action: Option<String>,
    pub action_prefix: Option<String>,
    /// A sealed position, from which the list goes back.
    pub up_to: Option<i64>,
    pub key: Option<Uuid>,
    pub grant: Option<Uuid>,
    pub agent: Option<Uuid>,
    pub actor: Option<ActorId>,
    pub subject: Option<Uuid>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// An entry, with what is known of it beside its own fields.
#[derive(FromQueryResult)]
pub struct Listed {
    #[sea_orm(nested)]
    pub entry: Logged,
    /// `None` until it is sealed.
    pub position: Option<i64>,
    /// Who the pseudonym stands for, until that actor is erased.
    pub actor_id: Option<String>,
}

/// A sealed place in the log.
pub struct Leaf {
    pub position: u64,
    /// The bytes of the entry as it is now. `None` if it is gone.
    pub data: Option<String>,
    /// What was stored when it was sealed: its hash, then those of the subtrees it completed.
    pub subtrees: Vec<u8>,
    pub chain: Vec<u8>,
}

#[derive(FromQueryResult)]
struct SealRow {
    #[sea_orm(nested)]
    entry: Option<Logged>,
    position: i64,
    subtrees: Vec<u8>,
    chain: Vec<u8>,
}

impl Auditor {
    pub(super) fn tx(&self) -> &Tx {
        self.snapshot.tx()
    }

    /// Entries, sealed or not, newest first.
    pub async fn entries(&self, filter: LogFilter, window: &Window<Timed>) -> Result<Page<Listed>> {
        filter
            .action
            .iter()
            .chain(&filter.action_prefix)
            .try_for_each(|action| {
                check::storable("filter.action", action, check::MAX_NAME_BYTES)
            })?;
        let mut sql = self.tx().sql(format!(
            "SELECT e.*,
                (SELECT min(position) FROM (SELECT position FROM audit_seals WHERE org_id = $1 AND entry_id = e.id {PER_ROW}) s) AS position,
                 (SELECT actor_id FROM audit_pseudonyms WHERE org_id = $1 AND pseudonym = e.actor LIMIT 1) AS actor_id
             FROM "));
        let source = match filter.subject {
            Some(subject) => format!(
                "audit_entries_about($1, {}) about, LATERAL (SELECT * FROM audit_entries WHERE org_id = $1 AND id = about {PER_ROW})",
                sql.param(subject)
            ),
            None => "audit_entries".into(),
        };
        sql.push(&format!("{source} e WHERE e.org_id = $1"));
        // Each of these opens its own index, which is the better one.
        let has_index =
            filter.key.or(filter.grant).or(filter.agent).is_some() || filter.actor.is_some();
        let index = if filter.action.is_some() {
            ENTRIES_BY_ACTION
        } else {
            ENTRIES_BY_TIME
        };
        let conditions = [
            filter.action.as_ref().map(|action| format!("e.action = {}", sql.param(action))),
            filter.action_prefix.map(|start| format!("starts_with(e.action, {})", sql.param(start))),
            // The nearest that is still there, since the entry that was asked for may be the one that has been removed.
            filter.up_to.map(|position| format!("(e.at, e.id) <= (SELECT n.at, n.id FROM audit_seals s, LATERAL (SELECT * FROM audit_entries WHERE org_id = $1 AND id = s.entry_id {PER_ROW}) n
                 WHERE s.org_id = $1 AND s.position <= {} ORDER BY s.position DESC LIMIT 1)", sql.param(position))),
            filter.key.map(|key| format!("e.key_id = {}", sql.param(key))),
            filter.grant.map(|grant| format!("e.grant_id = {}", sql.param(grant))),
            filter.agent.map(|agent| format!("e.agent_id = {}", sql.param(agent))),
            (!has_index || filter.action.is_some()).then(|| index.into()),
            filter.since.map(|time| format!("e.at >= {}", sql.param(time))),
            filter.until.map(|time| format!("e.at < {}", sql.param(time))),
            filter.actor.map(|actor| {
                format!("e.actor = ANY(ARRAY(SELECT pseudonym FROM audit_pseudonyms WHERE org_id = $1 AND actor_id = {}))", sql.param(actor.as_str()))
            }),
        ];
        conditions
            .into_iter()
            .flatten()
            .for_each(|condition| sql.push(&format!(" AND {condition}")));
        Ok(window.page(sql.window(Order::Descending(&["at", "id"]), window).await?))
    }

    /// Sealed places in order, starting at `from`.
    pub async fn leaves(&self, from: u64, count: usize) -> Result<Vec<Leaf>> {
        let select = self.tx().sql(format!(
            "SELECT s.position, s.subtrees, s.chain, e.* FROM audit_seals s
             LEFT JOIN LATERAL (SELECT * FROM audit_entries WHERE org_id = $1 AND id = s.entry_id {PER_ROW}) e ON true
             WHERE s.org_id = $1 AND s.position >= $2 ORDER BY s.position LIMIT $3"
        ));
        let rows = select.bind(from as i64).bind(count as i64).all().await?;
        let leaf = |SealRow {
                        entry,
                        position,
                        subtrees,
                        chain,
                    }| {
            let position = position as u64;
            Leaf {
                position,
                data: entry.map(|entry: Logged| entry.leaf(position)),
                subtrees,
                chain,
            }
        };
        Ok(rows.into_iter().map(leaf).collect())
    }

    /// The newest checkpoint.
    pub async fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        checkpoint::latest(self.tx(), &checkpoint::public_key(self.tx()).await?).await
    }

    /// Proof that the leaf at `position` is in the tree of `size` leaves.
    pub async fn inclusion_proof(&self, position: u64, size: u64) -> Result<Vec<merkle::Hash>> {
        let path = merkle::inclusion_path(position, size)
            .ok_or_else(|| Code::BadInput.error("position: must be less than size"))?;
        self.prove("size", size, path).await
    }

    /// Proof that the tree of `to` leaves extends that of `from`.
    pub async fn consistency_proof(&self, from: u64, to: u64) -> Result<Vec<merkle::Hash>> {
        let path = merkle::consistency_path(from, to)
            .ok_or_else(|| Code::BadInput.error("from: must be at least 1, and at most to"))?;
        self.prove("to", to, path).await
    }

    async fn prove(
        &self,
        field: &str,
        size: u64,
        mut path: Vec<Range<u64>>,
    ) -> Result<Vec<merkle::Hash>> {
        // Reading the last leaf as well shows that the log is that long.
        path.push(size - 1..size);
        let mut hashes = tree::nodes(self.tx(), path).await?.ok_or_else(|| {
            Code::NotFound.error(format!("{field}: fewer entries than that are sealed"))
        })?;
        hashes.pop();
        Ok(hashes)
    }
}
