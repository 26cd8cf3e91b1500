//! The most memories that an operator lets an org store.

use crate::{
    error::{Code, Result},
    tenant::WriteTx,
};

/// Call it last in a transaction that has added memories: an org with a quota commits those one at a time.
pub(crate) async fn require_room(tx: &WriteTx) -> Result<()> {
    if let Some(most) = tx.settings().await?.max_memories
        && tx
            .sql("SELECT is_over_quota(org_id) FROM orgs WHERE org_id = $1")
            .value::<bool>()
            .await?
            != Some(false)
    {
        return Err(Code::QuotaExceeded.error(format!("this org may store at most {most} memories, so nothing was stored; forget some, or ask its operator for more")));
    }
    Ok(())
}
