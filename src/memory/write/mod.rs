//! The write path: check, apply the PII policy, embed, and store in one transaction.
//!
//! Nothing slow happens while a connection is held. A short read first learns the org's settings
//! and what is already stored; the write then confirms both, and starts over if either has changed.

pub(super) mod draft;
pub mod input;
mod remember;
mod repeats;
pub(super) mod store;
mod supersede;
mod update;

use uuid::Uuid;

pub(super) use self::supersede::replace;
pub use self::{
    remember::{Preview, Remembered},
    update::Change,
};
use super::{
    Shown, hydrate,
    row::{COLUMNS, READABLE, Row},
};
use crate::{
    access::Caller,
    error::{Code, Error, Result},
    tenant::Tx,
};

/// How often a write starts over before it gives up.
pub(super) const ATTEMPTS: usize = 4;

pub(super) fn kept_changing() -> Error {
    Code::Unavailable
        .error("what this write depends on kept changing, and nothing was stored; retry it")
}

pub(super) fn shared_is_read_only() -> Error {
    Code::Forbidden.error("a caller bound to an actor cannot change a shared memory")
}

/// Whether a memory is found in order to change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Locked {
    No,
    Yes,
}

/// The memory that a write names in `field`. One that no read would show is not found.
pub(super) async fn find(
    caller: &Caller,
    tx: &Tx,
    field: &str,
    id: Uuid,
    locked: Locked,
) -> Result<Shown> {
    let select = format!(
        "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = $2 AND {READABLE}"
    );
    let lock = if locked == Locked::Yes {
        " FOR NO KEY UPDATE"
    } else {
        ""
    };
    let row: Option<Row> = tx.sql(format!("{select}{lock}")).bind(id).one().await?;
    // A lock needs the right to write, so it passes over what the caller can only read.
    if row.is_none()
        && locked == Locked::Yes
        && tx.sql(select).bind(id).one::<Row>().await?.is_some()
    {
        return Err(shared_is_read_only());
    }
    let policy = &tx.settings().await?.pii_policy;
    row.and_then(|row| hydrate::screen(caller, policy, row.into_memory()))
        .ok_or_else(|| Code::NotFound.error(format!("{field}: no such memory")))
}

/// Runs text processing, on a thread of its own if there is enough to hold up other requests.
pub(super) async fn crunch<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes < 4096 {
        Ok(work())
    } else {
        Ok(tokio::task::spawn_blocking(work).await?)
    }
}
