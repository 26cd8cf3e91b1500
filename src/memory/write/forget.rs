//! Deleting memories for good.

use chrono::Utc;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};
use uuid::Uuid;

use crate::audit;
use crate::entity::memory::{self, Column};
use crate::error::{Code, Result};
use crate::memory::row::{HELD, READABLE, Row, with_ids};
use crate::memory::write::read_only;
use crate::memory::{Deleter, Reviewer, Status};
use crate::tenant::WriteTx;
use crate::{
    check,
    entity::hint::PER_ROW,
    memory::read::filter::Filter,
    page::MAX_ITEMS,
    request::require_agent,
    tenant::{Scope, Sql, TenantCtx, Tx},
};

/// Memories deleted in one transaction.
const BATCH: usize = 1000;

/// Which memories to forget. All that is given must hold.
pub struct Forgetting {
    pub agent: Option<Uuid>,
    pub ids: Option<Vec<Uuid>>,
    pub filter: Filter,
    pub is_dry_run: bool,
}

impl Forgetting {
    fn check(&self, tenant: &TenantCtx) -> Result<()> {
        self.filter.check()?;
        check::at_most("ids", self.ids.as_ref().map_or(0, Vec::len), BATCH)?;
        if self.filter.as_of.is_some() {
            return Err(Code::BadInput.error("filter.asOf: memories are forgotten as they are now"));
        }
        if self.filter.is_empty() && self.ids.as_ref().is_none_or(Vec::is_empty) {
            return Err(Code::BadInput.error("ids, filter: give some ids, or a filter that is not empty; eraseActor and eraseAgent forget everything"));
        }
        // A count would tell what a memory says.
        if !self.filter.is_empty() && !tenant.scopes().contains(Scope::MemoryRead) {
            return Err(Code::Forbidden
                .error("filter: forgetting by a filter needs the scope memory:read too"));
        }
        Ok(())
    }

    /// Selects those that are meant, among `ids` if given, and that the caller may change.
    fn select<'t>(&self, tx: &'t Tx, ids: Option<&[Uuid]>) -> Sql<'t> {
        let (mut sql, tenant) = (tx.sql(""), tx.tenant());
        let own = tenant.actor_id().map_or_else(String::new, |actor| {
            format!(" AND m.actor_id = {}", sql.param(actor))
        });
        let branches = match ids {
            Some(ids) => vec![format!(
                "{} AND m.id = ANY({})",
                self.filter
                    .clause(&mut sql, self.agent.or(tenant.agent_id())),
                sql.param(ids.to_vec())
            )],
            None => self.filter.branches(&mut sql, tenant, self.agent),
        };
        sql.push(
            &Vec::from_iter(
                branches
                    .iter()
                    .map(|rows| format!("SELECT m.id {rows}{own}")),
            )
            .join(" UNION ALL "),
        );
        sql
    }
}

impl Deleter {
    /// True if the memory existed, in quarantine or not. With `lineage`, all that it superseded goes too.
    pub async fn forget(&self, id: Uuid, lineage: bool) -> Result<bool> {
        let tx = self.caller.tenant.write();
        let Some(row) = lock(&tx, id, READABLE).await? else {
            return Ok(false);
        };
        if lineage {
            // An edge that `relate` has added leads only to what really is superseded, and has the same owner.
            let earlier = tx.sql(format!(
"WITH RECURSIVE earlier (id) AS (
                     SELECT $2::uuid UNION
                     SELECT m.id FROM earlier e, LATERAL (
                         SELECT target_id FROM relationships WHERE org_id = $1 AND source_id = e.id AND kind = 'supersedes' {PER_ROW}) r,
                     LATERAL (SELECT * FROM memories WHERE org_id = $1 AND id = r.target_id {PER_ROW}) m
                     WHERE (m.status = 'superseded' OR m.superseded_at IS NOT NULL) AND m.agent_id = $3 AND m.actor_id IS NOT DISTINCT FROM $4)
                 SELECT id FROM earlier WHERE id <> $2"));
            let earlier = earlier
                .bind(id)
                .bind(row.agent_id)
                .bind(row.actor_id.clone())
                .values()
                .await?;
            delete_all(&tx, earlier).await?;
        }
        delete(tx, &row, "memory.forget").await
    }

    /// How many were forgotten, or would be. Each thousand goes in a transaction of its own.
    pub async fn forget_many(&self, mut wanted: Forgetting) -> Result<usize> {
        let tenant = &self.caller.tenant;
        wanted.check(tenant)?;
        // An id means its memory whether or not that has been superseded.
        if wanted.ids.is_some() {
            wanted
                .filter
                .statuses
                .get_or_insert_with(|| vec![Status::Active, Status::Superseded]);
        }
        let tx = tenant.read();
        require_agent(&tx, wanted.agent).await?;
        wanted.filter = wanted.filter.as_stored(&tx).await?;
        if wanted.ids.is_none() {
            wanted.filter = wanted.filter.for_all_matches(&tx, wanted.agent).await?;
        }
        let found: Vec<Uuid> = wanted.select(&tx, wanted.ids.as_deref()).values().await?;
        drop(tx);
        if wanted.is_dry_run {
            return Ok(found.len());
        }
        let mut count = 0;
        for ids in found.chunks(BATCH) {
            let tx = tenant.write();
            let mut still = wanted.select(&tx, Some(ids));
            still.push(" ORDER BY m.id FOR UPDATE");
            count += delete_all(&tx, still.values().await?).await?;
            tx.commit().await?;
        }
        Ok(count)
    }
}

/// Deletes and logs those of these memories that the caller may change, and says how many they were.
pub(crate) async fn delete_all(tx: &WriteTx, ids: Vec<Uuid>) -> Result<usize> {
    let delete = tx.sql(
        "DELETE FROM memories WHERE org_id = $1 AND id = ANY($2) RETURNING agent_id, actor_id, id",
    );
    let mut gone: Vec<(Uuid, Option<String>, Uuid)> = delete.bind(ids).values().await?;
    gone.sort_unstable();
    for owned in gone
        .chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1))
        .flat_map(|owned| owned.chunks(MAX_ITEMS))
    {
        let entry = audit::Entry::new("memory.forget").subjects(owned.iter().map(|row| row.2));
        entry
            .agent(owned[0].0)
            .actor(owned[0].1.as_deref())
            .record(tx)
            .await?;
    }
    Ok(gone.len())
}

impl Reviewer {
    /// Deletes a quarantined memory. False if there is none with this id.
    pub async fn delete_quarantined(&self, id: Uuid) -> Result<bool> {
        let tx = self.caller.tenant.write();
        match lock(&tx, id, HELD).await? {
            Some(row) if row.status == <&str>::from(Status::Quarantined) => delete(tx, &row, "memory.delete_quarantined").await,
            Some(row) if !has_expired(&row) => Err(Code::Conflict.error("id: this memory is not in quarantine, and may have been released; nothing was deleted")),
            _ => Ok(false),
        }
    }
}

/// The memory's row. If the caller may see it and not change it, and it meets `seen_if`, that is an error.
async fn lock(tx: &WriteTx, id: Uuid, seen_if: &'static str) -> Result<Option<Row>> {
    let row = Row::all(tx, with_ids(tx, [id]).lock_exclusive())
        .await?
        .pop();
    let seen = with_ids(tx, [id]).filter(Expr::cust(seen_if));
    if row.is_none()
        && (tx.tenant().actor_id().is_some() || tx.tenant().agent_id().is_some())
        && !Row::all(tx, seen).await?.is_empty()
    {
        return Err(read_only());
    }
    Ok(row)
}

fn has_expired(row: &Row) -> bool {
    row.expires_at.is_some_and(|end| end <= Utc::now())
}

/// Says whether the memory still existed. Foreign keys take along everything derived from it.
async fn delete(tx: WriteTx, row: &Row, action: &'static str) -> Result<bool> {
    tx.delete(memory::Entity)
        .filter(Column::Id.eq(row.id))
        .exec(&tx)
        .await?;
    let entry = audit::Entry::new(action)
        .subjects([row.id])
        .agent(row.agent_id);
    entry.actor(row.actor_id.as_deref()).record(&tx).await?;
    tx.commit().await?;

    Ok(!has_expired(row))
}
