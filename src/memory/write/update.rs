//! Revising a memory in place, and keeping what it said before.

use super::fingerprints::Owner;
use super::require_no_passage;
use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::input::Fields;
use super::{Entry, Locked, find, pipeline};
use crate::audit;
use crate::embed::Embedding;
use crate::error::{Code, Error, Result};
use crate::memory::prints::Prints;
use crate::memory::read::hydrate;
use crate::memory::row::{Row, Stored};
use crate::memory::write::{Fingerprints, Incoming, Reindex, Target, Write};
use crate::memory::{Memory, ScreenedMemory, Status, Writer, audit_entry};
use crate::pii::{Admitted, Categories, FreeText, Verdict};
use crate::request::Caller;
use crate::tenant::{Fingerprinter, OrgSettings, Tx, WriteTx};

/// A change to a memory. What is not given stays as it is.
#[derive(Default)]
pub struct Change {
    pub id: Uuid,
    pub fields: Fields,
    /// `Some(None)` makes the memory last.
    pub expires_at: Option<Option<DateTime<Utc>>>,
    pub expected_revision: Option<i32>,
    /// It no longer holds, and nothing takes its place.
    pub supersedes: bool,
}

impl Writer {
    /// The memory after the change, or `None` if the change put it in quarantine.
    pub async fn update(&self, mut change: Change) -> Result<Option<ScreenedMemory>> {
        let caller = &self.caller;
        let vector = change
            .fields
            .check(caller.services.embedder.model().dimension)?;
        let fingerprinter = caller.tenant.fingerprinter().await?;
        pipeline::run(
            caller,
            &Update {
                caller,
                change,
                vector,
                fingerprinter,
            },
        )
        .await
    }
}

struct Update<'a> {
    caller: &'a Caller,
    change: Change,
    vector: Option<Embedding>,
    fingerprinter: Fingerprinter,
}

/// The memory as it was last read, and the given fields after the policy.
struct Plan {
    seen: ScreenedMemory,
    admitted: Admitted,
}

impl Write for Update<'_> {
    type Plan = Plan;
    type Output = Option<ScreenedMemory>;

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        let seen = find(self.caller, tx, "id", self.change.id, Locked::No).await?;
        require_no_passage(&seen)?;
        Ok(Plan {
            seen,
            admitted: Admitted::default(),
        })
    }

    /// Only what was given is admitted and indexed, so that holds whatever else changes meanwhile.
    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let (given, seen) = (&self.change.fields, &plan.seen);
        let is_private = seen.actor_id.is_some();
        let texts = vec![Incoming {
            item: 0,
            text: given.text(),
            is_private,
        }];
        let admitted = pipeline::admit(self.caller, settings, texts).await;
        let mut admitted = admitted.map_err(Error::without_item)?.remove(0);
        // An edit voids an approval, so the fields that it leaves alone must not have needed one.
        if !seen.verdict.approved.is_empty() && given.over(&seen.text, &admitted.text) != seen.text
        {
            let kept = given.over(&seen.text, &FreeText::default());
            let policy = &settings.pii_policy;
            let forbidden = policy.sought(policy.forbidden(is_private));
            let named = self
                .caller
                .services
                .analyzer
                .find(&kept, forbidden.clone())
                .await?;
            admitted.quarantined |= !kept
                .categories(forbidden)
                .union(named.categories())
                .is_empty();
        }
        // A part that is sent back with its placeholder still stands for the value that it stood for.
        let whole = given.over(&seen.text, &given.text());
        admitted.prints.extend(
            Prints::new(&self.fingerprinter, &settings.pii_policy).still_in(&whole, &seen.prints),
        );
        plan.admitted = admitted;
        Ok(vec![self.entry(plan)])
    }

    async fn confirm(
        &self,
        plan: &mut Plan,
        tx: &WriteTx,
        entries: &mut Vec<Entry>,
    ) -> Result<bool> {
        let current = find(self.caller, tx, "id", self.change.id, Locked::Yes).await?;
        let seen = std::mem::replace(&mut plan.seen, current.clone());
        let relied_on_text = !seen.verdict.approved.is_empty();
        if (&current.actor_id, current.verdict) != (&seen.actor_id, seen.verdict)
            || (relied_on_text && current.text != seen.text)
            || current.prints != seen.prints
        {
            return Ok(false);
        }
        self.change.check_against(&current)?;
        let Entry {
            vector,
            passages,
            terms,
            ..
        } = entries.remove(0);
        entries.push(Entry {
            vector,
            passages,
            terms,
            ..self.entry(plan)
        });
        Ok(true)
    }

    fn audit(&self, plan: &Plan, _: &[Entry]) -> impl IntoIterator<Item = audit::Entry> + Send {
        Some(audit_entry("memory.update", [&**plan.seen]))
    }

    async fn finish(&self, plan: Plan, tx: &WriteTx, mut saved: Vec<Row>) -> Result<Self::Output> {
        let policy = &tx.settings().await?.pii_policy;
        Ok(match saved.pop().map(Row::into_memory) {
            None => Some(plan.seen),
            Some(Some(memory)) if memory.status == Status::Quarantined => None,
            Some(memory) => hydrate::guard(self.caller, policy, memory),
        })
    }
}

impl Update<'_> {
    fn entry(&self, Plan { seen, admitted }: &Plan) -> Entry {
        let (given, old) = (&self.change.fields, Stored::of(seen));

        let is_reworded = given.content.is_some() && !admitted.quarantined;
        Entry {
            fingerprints: Fingerprints::of(&self.fingerprinter, &Owner::of(seen), given),
            reindex: if is_reworded {
                Reindex::All
            } else {
                Reindex::Nothing
            },
            vector: given.usable(&self.vector, admitted),
            ..Entry::new(
                self.change.apply(seen, admitted),
                Target::Replacing(old.into()),
            )
        }
    }
}

impl Fields {
    /// `old`, with each field that was given taken from `new`.
    fn over(&self, old: &FreeText, new: &FreeText) -> FreeText {
        let source = |is_given| if is_given { new } else { old };
        FreeText {
            content: source(self.content.is_some()).content.clone(),
            tags: source(self.tags.is_some()).tags.clone(),
            metadata: source(self.metadata.is_some()).metadata.clone(),
        }
    }
}

impl Change {
    fn check_against(&self, current: &Memory) -> Result<()> {
        if current.status != Status::Active {
            Err(Code::Conflict
                .error("id: this memory has been superseded; change the one that replaced it"))
        } else if self
            .expected_revision
            .is_some_and(|expected| expected != current.revision)
        {
            Err(Code::Conflict
                .error("expectedRevision: the memory is at another revision; read it again"))
        } else {
            Ok(())
        }
    }

    fn apply(&self, current: &Memory, admitted: &Admitted) -> Memory {
        let mut memory = current.clone();
        memory.text = self.fields.over(&current.text, &admitted.text);
        let (given, text) = (&self.fields, &memory.text);
        // An earlier redaction is still listed as long as its placeholder is there.
        let mut redactions = admitted.redactions;
        for category in Categories::named(&current.redactions).iter() {
            text.each_text(&mut |text, _| {
                if text.contains(category.placeholder()) {
                    redactions.insert(category);
                }
            });
        }
        memory.redactions = redactions.names();
        memory.prints = Vec::from_iter(BTreeSet::from_iter(admitted.prints.clone()));
        memory.labels = given.labels.clone().unwrap_or(memory.labels);
        memory.expires_at = self.expires_at.unwrap_or(memory.expires_at);
        if self.supersedes {
            (memory.status, memory.superseded_at) =
                (Status::Superseded, Some(Utc::now().max(memory.updated_at)));
        }
        // The text that is already there has passed the guard, perhaps by a reviewer's approval.
        if memory.text != current.text {
            memory.verdict = Verdict {
                unchecked: current.verdict.unchecked,
                ..Verdict::default()
            };
            if admitted.quarantined {
                memory.status = Status::Quarantined;
            }
        }
        // A change that leaves the memory saying the same makes no revision, so sending one twice is harmless.
        memory.revision += i32::from(
            (&memory.text, &memory.labels) != (&current.text, &current.labels)
                || memory
                    .prints
                    .iter()
                    .any(|print| !current.prints.contains(print)),
        );
        memory
    }
}
