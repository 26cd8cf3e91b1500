//! Letting a memory out of quarantine, as it is or redacted.

use serde_json::json;
use uuid::Uuid;

use super::{
    HELD,
    redact::{Redacted, redact_each},
};
use crate::{
    access::{Permit, can},
    audit,
    error::{Code, Error, Result},
    memory::{
        Memory, Shown,
        reprocess::{self, Finding, Stored},
        row::{COLUMNS, Row},
        write::{ATTEMPTS, Locked, crunch, find, kept_changing, shared_is_read_only},
    },
    pii::{Categories, Category, Policy, SECOND_TIER, Verdict},
    tenant::{Tx, WriteTx},
};

impl Permit<can::Review> {
    /// Releases a memory, and indexes it. Unless `redact` replaces what the policy forbids, that
    /// is approved for this text. A memory that is not in quarantine is returned as it is, so a
    /// retry is harmless.
    pub async fn release(&self, id: Uuid, redact: bool) -> Result<Shown> {
        let printer = self.tenant.fingerprinter().await?;
        for _ in 0..ATTEMPTS {
            let look = self.tenant.read();
            let Some(seen) = held(&look, id, "").await? else {
                return find(self, &look, "id", id, Locked::No).await;
            };
            let settings = look.settings().await?;
            drop(look);
            if self.tenant.actor_id().is_some() && seen.memory.actor_id.is_none() {
                return Err(shared_is_read_only());
            }
            if !seen.is_legible {
                return Err(Code::Conflict.error("id: this memory's text is too large or malformed to check; delete it, or mend it by SQL"));
            }
            let (memory, categories) = self
                .cleared(&seen.memory, &settings.pii_policy, redact)
                .await?;
            let (bytes, verdict, language) =
                (memory.text.content.len(), memory.verdict, settings.language);
            let cleared = Stored { memory, ..seen };
            let mut findings = [crunch(bytes, move || {
                Finding::findable(cleared, verdict, language, true)
            })
            .await?];
            reprocess::embed(self, &mut findings).await?;

            let tx = self.tenant.write();
            let current = held(&tx, id, "FOR NO KEY UPDATE").await?;
            if tx.settings().await? != settings
                || !current.is_some_and(|current| seen.is_still(&current))
            {
                continue;
            }
            if redact {
                overwrite(&tx, &findings[0].stored.memory).await?;
            }
            reprocess::save(&tx, &printer, &findings).await?;
            let released = find(self, &tx, "id", id, Locked::No).await?;
            let entry = audit::Entry::new("memory.release")
                .subjects([id])
                .agent(released.agent_id);
            let detail = json!({"redacted": redact, "categories": categories});
            entry
                .actor(released.actor_id.as_deref())
                .detail(detail)
                .record(&tx)
                .await?;
            tx.commit().await?;
            return Ok(released);
        }
        Err(kept_changing())
    }

    /// The memory as the guard will let it through, and the categories that stood in the way.
    async fn cleared(
        &self,
        held: &Memory,
        policy: &Policy,
        redact: bool,
    ) -> Result<(Memory, Categories)> {
        let forbidden = policy.forbidden(held.actor_id.is_some());
        let mut redacted =
            redact_each(&self.services.analyzer, vec![held.text.clone()], forbidden).await?;
        let Redacted {
            text,
            found,
            collision,
        } = redacted
            .pop()
            .ok_or_else(|| Error::internal("a redaction gave no result"))?;
        if redact {
            collision.map_or(Ok(()), Err)?;
            let earlier = held
                .redactions
                .iter()
                .filter_map(|name| Category::from_name(name));
            let redactions = found.union(earlier.collect()).names();
            return Ok((
                Memory {
                    text,
                    redactions,
                    verdict: Verdict::default(),
                    ..held.clone()
                },
                found,
            ));
        }
        let whole = held.text.clone();
        let first_tier = crunch(whole.size(), move || whole.every_category(forbidden)).await?;
        // If keys collided, the analyzer has not seen the metadata, so the approval covers all it could find.
        let named = if collision.is_some() {
            forbidden
        } else {
            found
        };
        let approved = named.intersection(SECOND_TIER).union(first_tier);
        let verdict = Verdict {
            approved,
            edition: policy.edition,
            ..Verdict::default()
        };
        Ok((
            Memory {
                verdict,
                ..held.clone()
            },
            approved,
        ))
    }
}

async fn held(tx: &Tx, id: Uuid, lock: &str) -> Result<Option<Stored>> {
    let select = format!(
        "SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = $2 AND {HELD} {lock}"
    );
    let row: Option<Row> = tx.sql(select).bind(id).one().await?;
    row.map(Stored::current).transpose()
}

/// Makes no revision, which would keep the very text that the reviewer wants gone.
async fn overwrite(tx: &WriteTx, memory: &Memory) -> Result<()> {
    let text = memory.text.clone();
    let update = tx.sql("UPDATE memories SET content = $3, tags = $4, metadata = $5, redactions = $6 WHERE org_id = $1 AND id = $2");
    let update = update
        .bind(memory.id)
        .bind(text.content)
        .bind(text.tags)
        .bind(text.metadata);
    update
        .bind(memory.redactions.clone())
        .execute()
        .await
        .map(drop)
}
