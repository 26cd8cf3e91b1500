//! An org's row in `reprocessing`: whose turn it is, and how far the rescan has come.

use std::time::Duration;

use sea_orm::{ColumnTrait, QueryFilter, QuerySelect, Set};
use uuid::Uuid;

use super::due::RescanPosition;
use crate::entity::reprocessing::{ActiveModel, Column, Entity};
use crate::error::Result;
use crate::org::rescan::Rescan;
use crate::pii;
use crate::tenant::{TenantCtx, WriteTx};

pub(super) async fn advance(tx: &WriteTx, (id, revision): RescanPosition) -> Result<()> {
    let position = ActiveModel {
        after_id: Set(Some(id)),
        after_revision: Set(revision),
        ..Default::default()
    };
    tx.update(Entity).set(position).exec(tx).await?;
    Ok(())
}

pub(super) async fn finish_rescan(tx: &WriteTx) -> Result<()> {
    let done = ActiveModel {
        after_id: Set(None),
        reindex: Set(false),
        second_tier: Set(false),
        ..Default::default()
    };
    tx.update(Entity).set(done).exec(tx).await?;
    Ok(())
}

/// The sole right to do an org's next batch. It runs out by itself if its gateway dies.
pub(super) struct Lease {
    id: Uuid,
    /// Batches in a row that have failed.
    pub failures: u32,
    /// The last row that the rescan has done, if one is under way.
    pub after: Option<RescanPosition>,
    pub rescan: Rescan,
}

impl Lease {
    const TERM: Duration = Duration::from_secs(60);
    /// A batch gives up well before another gateway could take over.
    pub const USABLE: Duration = Duration::from_secs(50);

    /// Commits `tx`. `None` while another batch runs, during a pause, or if a newer detector is due.
    pub async fn take(tx: WriteTx) -> Result<Option<Self>> {
        let id = Uuid::new_v4();
        tx.insert_if_missing(<ActiveModel as Default>::default())
            .await?;
        let take = tx.sql(
            "UPDATE reprocessing SET lease = $2, not_before = now() + make_interval(secs => $3)
             WHERE org_id = $1 AND not_before <= now() AND (after_id IS NULL OR detector <= $4)
             RETURNING failures, after_id, after_revision, reindex, second_tier",
        );
        let taken: Option<(i32, Option<Uuid>, i32, bool, bool)> = take
            .bind(id)
            .bind(Self::TERM.as_secs_f64())
            .bind(pii::VERSION)
            .value()
            .await?;
        tx.commit().await?;
        Ok(
            taken.map(|(failures, after, revision, reindex, second_tier)| Self {
                id,
                failures: failures.unsigned_abs(),
                after: after.map(|after| (after, revision)),
                rescan: Rescan {
                    reindex,
                    second_tier,
                },
            }),
        )
    }

    /// If it is, it stays so until `tx` ends.
    pub async fn is_held(&self, tx: &WriteTx) -> Result<bool> {
        let select = tx.find(Entity).filter(Column::Lease.eq(self.id));
        let held = select
            .select_only()
            .column(Column::Lease)
            .lock_exclusive()
            .into_tuple::<Uuid>();
        Ok(held.one(tx).await?.is_some())
    }

    /// After a batch that did not go well, the next waits: a second at first, a minute at most.
    pub async fn give_back(&self, tenant: &TenantCtx, went_well: bool) -> Result<()> {
        let tx = tenant.write();
        let update = tx.sql(
            "UPDATE reprocessing SET lease = NULL, failures = CASE WHEN $3 THEN 0 ELSE failures + 1 END,
                 not_before = (SELECT CASE WHEN $3 THEN '-infinity'
                                   ELSE now() + make_interval(secs => least(2 ^ least(failures, 6), 60)) END)
             WHERE org_id = $1 AND lease = $2",
        );
        update.bind(self.id).bind(went_well).execute().await?;
        tx.commit().await
    }
}
