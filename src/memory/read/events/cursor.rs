//! Places in the outbox, and the cursors that carry one to another connection.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::memory::sweep;
use crate::tenant::{TenantCtx, Tx};

/// A reader further behind than this could find its events deleted, so it is stopped first.
const MAX_LAG: TimeDelta = TimeDelta::seconds(sweep::KEEP_SECONDS as i64 - 60);
const PURPOSE: &str = "event cursor";

/// What one snapshot of Postgres saw.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct OutboxMark {
    pub snapshot: String,
    /// The first transaction that had yet to begin.
    horizon: i64,
    /// By the database's clock, which is also the one that events are deleted by.
    taken: DateTime<Utc>,
}

impl From<(String, i64, DateTime<Utc>)> for OutboxMark {
    fn from((snapshot, horizon, taken): (String, i64, DateTime<Utc>)) -> Self {
        Self {
            snapshot,
            horizon,
            taken,
        }
    }
}

impl OutboxMark {
    /// False if the database has gone back since `earlier`, as after a restore.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.horizon >= earlier.horizon
    }

    pub async fn take(tx: &Tx) -> Result<Self> {
        let select = "SELECT s::text, pg_snapshot_xmax(s)::text::bigint, now()
                      FROM outbox_snapshot($1) s";
        let found = tx.sql(select).value::<(_, _, _)>().await?;
        found
            .map(Self::from)
            .ok_or_else(|| Error::internal("Postgres gave no snapshot"))
    }
}

/// How far the outbox has been read.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventPosition {
    pub(super) read_up_to: OutboxMark,
    /// Part of the way to a later snapshot: that one, and the last id read.
    pub(super) reading: Option<(OutboxMark, i64)>,
}

impl EventPosition {
    /// Just after all that this transaction sees.
    pub(super) async fn of(tx: &Tx) -> Result<Self> {
        Ok(Self {
            read_up_to: OutboxMark::take(tx).await?,
            reading: None,
        })
    }

    /// Moves on to a mark before which there is known to be nothing more, so that a quiet reader never counts as behind.
    pub(super) fn skip_to(&mut self, quiet_until: OutboxMark) {
        // Only the clock says which of two marks is the later, so it must say so clearly.
        if self.reading.is_none()
            && quiet_until.taken - self.read_up_to.taken > TimeDelta::seconds(5)
            && quiet_until.follows(&self.read_up_to)
        {
            self.read_up_to = quiet_until;
        }
    }

    /// It is sealed, because the numbers in it tell how busy other orgs are.
    pub(super) fn cursor(&self, tenant: &TenantCtx) -> Result<String> {
        let sealed = tenant.seal(PURPOSE, serde_json::to_vec(self).map_err(Error::internal)?)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(sealed))
    }

    pub(super) fn parse(cursor: &str, tenant: &TenantCtx) -> Result<Self> {
        let read = || {
            let sealed = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?;
            serde_json::from_slice(&tenant.unseal(PURPOSE, &sealed)?).ok()
        };
        read().ok_or_else(|| Code::BadInput.error("after: not a cursor of this org's events"))
    }

    /// Fails unless every event after this place is still there `now`.
    pub(super) fn require_kept(&self, now: &OutboxMark) -> Result<()> {
        let furthest = self
            .reading
            .as_ref()
            .map_or(&self.read_up_to, |(until, _)| until);
        let cause = if now.taken - self.read_up_to.taken > MAX_LAG {
            format!("is more than {} minutes old", MAX_LAG.num_minutes())
        } else if !now.follows(furthest) {
            "is from before the database was restored".to_owned()
        } else {
            return Ok(());
        };
        Err(Code::LimitExceeded.error(format!(
            "this subscription's place {cause}; read the memories afresh, and subscribe again"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_good_for_15_minutes_and_only_in_its_own_history() {
        let mark = |seconds, horizon| OutboxMark {
            snapshot: String::new(),
            horizon,
            taken: DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds),
        };
        let place = EventPosition {
            read_up_to: mark(0, 10),
            reading: Some((mark(5, 20), 1)),
        };
        assert_eq!(place.require_kept(&mark(900, 20)), Ok(()));
        let refusal = |now| place.require_kept(&now).unwrap_err().message;
        assert!(refusal(mark(901, 20)).contains("15 minutes"));
        assert!(refusal(mark(6, 19)).contains("restored"));
    }
}
