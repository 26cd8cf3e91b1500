//! Letting a memory out of quarantine, as it is or redacted.

use std::sync::Arc;

use sea_orm::QueryFilter;
use sea_orm::sea_query::Expr;
use serde_json::json;
use uuid::Uuid;

use super::redact::{Redacted, redact_each};
use crate::audit;
use crate::blocking::offload_if_large;
use crate::error::{Code, Result};
use crate::memory::prints::Prints;
use crate::memory::read::history;
use crate::memory::row::{HELD, Row, Stored, with_ids};
use crate::memory::write::{Entry, Locked, Write, find, pipeline, require_own};
use crate::memory::{Memory, Reviewer, ScreenedMemory, audit_entry};
use crate::pii::Sought;
use crate::pii::{Categories, SECOND_TIER, Verdict};
use crate::request::Caller;
use crate::tenant::{OrgSettings, Tx, WriteTx};

/// The past revisions that one transaction redacts.
const BATCH: usize = 100;

impl Reviewer {
    /// Releases a memory, and indexes it. Unless `redact` replaces what the policy forbids, in its
    /// history too, that is approved for this text. A memory that is not in quarantine is returned
    /// as it is, so a retry is harmless, unless it still holds what `redact` would have replaced.
    /// With `everything`, all that the reviewer was not shown is redacted, even what the policy allows.
    pub async fn release(
        &self,
        id: Uuid,
        redact: bool,
        everything: bool,
    ) -> Result<ScreenedMemory> {
        let mut write = Release {
            caller: &self.caller,
            id,
            redact: redact || everything,
            everything,
            redacted_up_to: 0,
        };
        loop {
            match pipeline::run(&self.caller, &write).await? {
                Step::Released(memory) => return Ok(memory),
                Step::RedactedUpTo(revision) => write.redacted_up_to = revision,
            }
        }
    }
}

/// The memory stays in quarantine until the last of its revisions has been redacted.
struct Release<'a> {
    caller: &'a Caller,
    id: Uuid,
    redact: bool,
    everything: bool,
    redacted_up_to: i32,
}

enum Step {
    Released(ScreenedMemory),
    RedactedUpTo(i32),
}

struct Plan {
    seen: Stored,
    past: Vec<Stored>,
    /// The last of `past`, if more may follow.
    stops_at: Option<i32>,
    /// The categories that stood in the way.
    categories: Categories,
}

impl Write for Release<'_> {
    type Plan = Plan;
    type Output = Step;

    const MAY_BE_REFUSED: bool = false;

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        let (id, mut past) = (self.id, Vec::new());
        let seen = match Row::all(tx, with_ids(tx, [id]).filter(Expr::cust(HELD)))
            .await?
            .pop()
        {
            Some(held) => Stored::current(held)?,
            None => Stored::of(&find(self.caller, tx, "id", id, Locked::No).await?),
        };
        if seen.is_in_quarantine() {
            require_own(self.caller, &seen.memory)?;
            if self.redact {
                let rows = history::revisions_after(tx, (id, self.redacted_up_to), Some(id), BATCH)
                    .await?;
                past = rows.into_iter().map(Stored::past).collect::<Result<_>>()?;
            }
        }
        if past.iter().chain([&seen]).any(|stored| !stored.is_legible) {
            return Err(Code::Conflict.error("id: this memory's text is too large or malformed to check; delete it, or mend it by SQL"));
        }
        let stops_at = past.get(BATCH - 1).map(|last| last.memory.revision);
        Ok(Plan {
            seen,
            past,
            stops_at,
            categories: Categories::NONE,
        })
    }

    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let (seen, policy) = (&plan.seen, &settings.pii_policy);
        if !seen.is_in_quarantine() && !self.redact {
            return Ok(Vec::new());
        }
        let forbidden = match (self.everything, policy.second_tier) {
            (true, true) => Categories::ALL.into(),
            (true, false) => Categories::ALL.difference(SECOND_TIER).into(),
            (false, _) => policy.sought(policy.forbidden(seen.memory.actor_id.is_some())),
        };
        let texts = plan
            .past
            .iter()
            .chain([seen])
            .map(|stored| stored.memory.text.clone())
            .collect();
        let mut past =
            redact_each(&self.caller.services.analyzer, texts, forbidden.clone()).await?;
        let own = past.remove(plan.past.len());
        if !seen.is_in_quarantine() {
            let too_late = "id: this memory has already been released with its personal data; nothing was redacted";
            return own
                .found
                .is_empty()
                .then(Vec::new)
                .ok_or_else(|| Code::Conflict.error(too_late));
        }
        let released = if self.redact {
            own.collision.clone().map_or(Ok(()), Err)?;
            plan.categories = own.found;
            redacted(&seen.memory, own)
        } else {
            plan.categories = to_approve(&seen.memory, &own, forbidden).await?;
            let verdict = Verdict {
                approved: plan.categories,
                edition: policy.edition,
                ..Verdict::default()
            };
            Memory {
                verdict,
                ..seen.memory.clone()
            }
        };
        let fingerprinter = self.caller.tenant.fingerprinter().await?;
        let entry = |stored: &Stored, mut memory: Memory| {
            if self.redact {
                memory
                    .prints
                    .extend(Prints::new(&fingerprinter, policy).of(&stored.memory.text));
            }
            Entry::rechecked(stored.clone(), memory, false, &fingerprinter)
        };
        let changed = plan
            .past
            .iter()
            .zip(past)
            .filter(|(_, now)| !now.found.is_empty());
        let mut entries: Vec<_> = changed
            .map(|(old, now)| entry(old, redacted(&old.memory, now)))
            .collect();
        entries.extend(plan.stops_at.is_none().then(|| entry(seen, released)));
        Ok(entries)
    }

    async fn confirm(&self, _: &mut Plan, tx: &WriteTx, entries: &mut Vec<Entry>) -> Result<bool> {
        Ok(pipeline::lock_unchanged(tx, entries, false).await?.len() == entries.len())
    }

    fn audit(
        &self,
        plan: &Plan,
        entries: &[Entry],
    ) -> impl IntoIterator<Item = audit::Entry> + Send {
        let detail = json!({"redacted": self.redact, "categories": plan.categories});
        let action = if plan.stops_at.is_none() {
            "memory.release"
        } else {
            "memory.redact_history"
        };
        (!entries.is_empty()).then(|| audit_entry(action, [&plan.seen.memory]).detail(detail))
    }

    async fn finish(&self, plan: Plan, tx: &WriteTx, _: Vec<Row>) -> Result<Step> {
        Ok(match plan.stops_at {
            Some(revision) => Step::RedactedUpTo(revision),
            None => Step::Released(find(self.caller, tx, "id", self.id, Locked::No).await?),
        })
    }
}

/// It makes no revision, which would keep the very text that the reviewer wants gone.
fn redacted(
    memory: &Memory,
    Redacted {
        mut text,
        found,
        collision,
    }: Redacted,
) -> Memory {
    if collision.is_some() {
        text.metadata = json!({});
    }
    let redactions = Categories::named(&memory.redactions).union(found).names();
    Memory {
        text,
        redactions,
        verdict: Verdict::default(),
        ..memory.clone()
    }
}

/// All that the guard would stop in the text as it is.
async fn to_approve(held: &Memory, redacted: &Redacted, sought: Sought) -> Result<Categories> {
    let (whole, forbidden) = (held.text.clone(), sought.categories);
    let first_tier = offload_if_large(whole.size(), move || whole.every_category(&sought)).await?;
    // If keys collided, the analyzer has not seen the metadata, so the approval covers all it could find.
    let named = if redacted.collision.is_some() {
        forbidden
    } else {
        redacted.found
    };
    Ok(named.intersection(SECOND_TIER).union(first_tier))
}
