//! Settling an escalation.

use serde_json::json;
use uuid::Uuid;

use super::{
    Conflict, Resolution,
    read::{Row, select},
};
use crate::{
    access::{Permit, can},
    audit,
    error::{Code, Error, Result},
    memory::{
        Shown,
        relationships::{self, Kind},
        write::{self, Locked},
    },
    tenant::WriteTx,
};

fn not_found() -> Error {
    Code::NotFound.error("id: no such conflict; it may have lapsed with a change to either memory")
}

async fn read(tx: &WriteTx, id: Uuid) -> Result<Row> {
    let select = format!("{} AND e.id = $2", select());
    tx.sql(select).bind(id).one().await?.ok_or_else(not_found)
}

impl Permit<can::Review> {
    /// Settles an open escalation. `keep` names the end that supersedes the other, which is the
    /// incoming one unless it is given.
    pub async fn resolve_conflict(
        &self,
        id: Uuid,
        resolution: Resolution,
        keep: Option<Uuid>,
    ) -> Result<Conflict> {
        if keep.is_some() && resolution != Resolution::Supersede {
            return Err(Code::BadInput.error("keepId: goes only with SUPERSEDE"));
        }
        let tx = self.tenant.write();
        let seen = read(&tx, id).await?;
        let (incoming, existing) = (seen.incoming_id, seen.existing_id);
        // Memories first and in a fixed order, as two reviewers and a writer may all be at them.
        for end in [incoming.min(existing), incoming.max(existing)] {
            self.end(&tx, end, Locked::Yes).await?;
        }
        if read(&tx, id).await?.resolution.is_some() {
            return Err(Code::Conflict.error("id: this conflict has already been resolved"));
        }
        let (kept, other) = match keep {
            Some(keep) if keep == existing => (existing, incoming),
            Some(keep) if keep != incoming => {
                return Err(Code::BadInput.error("keepId: not one of this conflict's two memories"));
            }
            _ => (incoming, existing),
        };
        tx.sql("UPDATE escalations SET resolution = $3, resolved_at = now() WHERE org_id = $1 AND id = $2")
            .bind(id)
            .bind(<&str>::from(resolution))
            .execute()
            .await?;
        match resolution {
            Resolution::Supersede => write::replace(self, &tx, "id", other, kept).await?,
            Resolution::KeepBoth => {
                relationships::insert(&tx, kept, other, Kind::Contradicts).await?
            }
            Resolution::Dismiss => {}
        }
        let conflict = read(&tx, id).await?.between(
            self.end(&tx, incoming, Locked::No).await?,
            self.end(&tx, existing, Locked::No).await?,
        );
        audit::Entry::about(
            "conflict.resolve",
            [&**conflict.incoming, &**conflict.existing],
        )
        .detail(json!({"conflict": id, "resolution": <&str>::from(resolution)}))
        .record(&tx)
        .await?;
        tx.commit().await?;
        Ok(conflict)
    }

    /// An end that cannot be shown makes the whole escalation unknown.
    async fn end(&self, tx: &WriteTx, id: Uuid, locked: Locked) -> Result<Shown> {
        let found = write::find(self, tx, "id", id, locked).await;
        found.map_err(|error| match error.code {
            Code::NotFound => not_found(),
            _ => error,
        })
    }
}
