//! Keeps a write that was under way during an erasure from bringing the subject back.

use std::collections::BTreeSet;
use std::time::Instant;

use uuid::Uuid;

use crate::error::{Code, Result};
use crate::tenant::{Fingerprinter, WriteTx};

/// What an erasure of this actor is recorded under. It is keyed, because actor ids can be guessed.
pub(crate) fn actor_subject(fingerprinter: &Fingerprinter, actor: &str) -> Uuid {
    fingerprinter.fingerprint(&[b"erased actor", actor.as_bytes()])
}

/// The same for an agent.
pub(crate) fn agent_subject(fingerprinter: &Fingerprinter, agent: Uuid) -> Uuid {
    fingerprinter.fingerprint(&[b"erased agent", agent.as_bytes()])
}

/// Made when a write begins, before anything slow, and checked in the transaction that stores it.
pub(super) struct Fence {
    began: Instant,
    fingerprinter: Fingerprinter,
}

impl Fence {
    pub fn new(fingerprinter: Fingerprinter) -> Self {
        Self {
            began: Instant::now(),
            fingerprinter,
        }
    }

    /// Refuses the write if an erasure of one of these agents or actors has run since it began.
    /// `tx` holds the org's lock, so none can be sealed between this check and the commit.
    /// The write's own locks are taken in the same statement, in the order given.
    pub async fn check(
        &self,
        tx: &WriteTx,
        owners: Vec<(Uuid, Option<&str>)>,
        locks: Vec<i64>,
    ) -> Result<()> {
        let mut subjects = BTreeSet::new();
        for (agent, actor) in owners {
            subjects.insert(agent_subject(&self.fingerprinter, agent));
            subjects.extend(actor.map(|actor| actor_subject(&self.fingerprinter, actor)));
        }
        if subjects.is_empty() && locks.is_empty() {
            return Ok(());
        }
        // The wait for the lock must count as part of the write's age. An age, unlike a time,
        // means the same on the gateway's clock and on the database's.
        tx.settings().await?;
        let check = tx.sql("SELECT count(pg_advisory_xact_lock(uuid_hash_extended($1, 0) # own)), (
             SELECT kind FROM erasures WHERE org_id = $1 AND subject = ANY($2)
                 AND (erased_at > statement_timestamp() - make_interval(secs => $3)) IS NOT FALSE LIMIT 1) FROM unnest($4::bigint[]) own");
        let check = check
            .bind(Vec::from_iter(subjects))
            .bind(self.began.elapsed().as_secs_f64())
            .bind(locks);
        match check
            .value::<(i64, Option<String>)>()
            .await?
            .and_then(|(_, overlapping)| overlapping)
        {
            Some(kind) => Err(Code::Conflict.error(format!(
                "{kind}Id: an erasure of this {kind} overlapped the write, so nothing was stored"
            ))),
            None => Ok(()),
        }
    }
}
