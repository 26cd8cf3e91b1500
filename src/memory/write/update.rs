//! Revising a memory in place, and keeping what it said before.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::json;
use uuid::Uuid;

use super::{
    ATTEMPTS, Locked, crunch,
    draft::Prints,
    find,
    input::Fields,
    kept_changing,
    store::{self, Entry, stored_labels},
};
use crate::{
    audit,
    error::{Code, Error, Result},
    memory::{
        Memory, Shown, Status, Writer, conflicts, hydrate,
        row::{COLUMNS, Row},
    },
    pii::{self, Admitted, FreeText, Verdict},
    tenant::{OrgSettings, WriteTx},
    text,
};

/// A change to a memory. What is not given stays as it is.
pub struct Change {
    pub id: Uuid,
    pub fields: Fields,
    /// `Some(None)` makes the memory last.
    pub expires_at: Option<Option<DateTime<Utc>>>,
    pub expected_revision: Option<i32>,
}

impl Writer {
    /// The memory after the change, or `None` if the change put it in quarantine.
    pub async fn update(&self, mut change: Change) -> Result<Option<Shown>> {
        let given_vector = change
            .fields
            .check(self.services.embedder.model().dimension)?;
        let printer = self.tenant.fingerprinter().await?;
        for _ in 0..ATTEMPTS {
            let look = self.tenant.read();
            let (seen, settings) = (
                find(self, &look, "id", change.id, Locked::No).await?,
                look.settings().await?,
            );
            drop(look);

            // Only what was given is prepared, so this holds whatever else changes meanwhile.
            let admitted = self.admit_change(&change.fields, &seen, &settings).await?;
            let terms = if change.fields.content.is_some() && !admitted.quarantined {
                let (content, language) = (admitted.text.content.clone(), settings.language);
                Some(crunch(content.len(), move || text::terms(&content, language)).await?)
            } else {
                None
            };
            let was_redacted = change
                .fields
                .content
                .as_ref()
                .is_some_and(|given| *given != admitted.text.content);
            let mut vector = given_vector
                .clone()
                .filter(|_| !was_redacted && !admitted.quarantined);
            if vector.is_none() && terms.is_some() {
                let texts = vec![admitted.text.content.clone()];
                vector = self
                    .services
                    .embedder
                    .embed_documents(self.tenant.org_id(), texts)
                    .await?
                    .pop();
            }

            let tx = self.tenant.write();
            let current = find(self, &tx, "id", change.id, Locked::Yes).await?;
            let relied_on_text = !seen.verdict.approved.is_empty();
            if tx.settings().await? != settings
                || (&current.actor_id, current.verdict) != (&seen.actor_id, seen.verdict)
                || (relied_on_text && current.text != seen.text)
            {
                continue;
            }
            change.check_against(&current)?;
            let prints = Prints::of(
                &printer,
                current.agent_id,
                current.actor_id.as_deref(),
                current.session_id.as_deref(),
                &change.fields,
            );
            let entry = Entry {
                memory: change.apply(&current, admitted),
                prints,
                vector,
                terms,
            };
            // A trigger drops the open conflicts of the old text, so the new one is judged afresh.
            let reworded = entry
                .written()
                .filter(|(memory, _)| memory.text.content != current.text.content);
            let findings = conflicts::find(&tx, reworded.into_iter().collect()).await?;
            let saved = save(&tx, &current, entry).await?.into_memory();
            conflicts::open(&tx, findings).await?;
            audit::Entry::about("memory.update", [&**current])
                .record(&tx)
                .await?;
            tx.commit().await?;
            let is_held = saved
                .as_ref()
                .is_some_and(|memory| memory.status == Status::Quarantined);
            return Ok(if is_held {
                None
            } else {
                hydrate::screen(self, &settings.pii_policy, saved)
            });
        }
        Err(kept_changing())
    }

    /// The given fields after both tiers. An edit voids an approval, so the change also counts as
    /// quarantined if the fields that it leaves alone needed one.
    async fn admit_change(
        &self,
        given: &Fields,
        seen: &Memory,
        settings: &Arc<OrgSettings>,
    ) -> Result<Admitted> {
        let (fields, under, private) = (given.clone(), settings.clone(), seen.actor_id.is_some());
        let (analyzer, policy) = (&self.services.analyzer, &settings.pii_policy);
        let bytes = given.content.as_ref().map_or(0, String::len);
        let mut admitted =
            crunch(bytes, move || fields.admit(&under.pii_policy, private)).await??;
        analyzer
            .admit(policy, vec![(&mut admitted, private)])
            .await
            .map_err(|error| Error {
                item: None,
                ..error
            })?;
        if !seen.verdict.approved.is_empty() && given.over(&seen.text, &admitted.text) != seen.text
        {
            let (kept, forbidden) = (
                given.over(&seen.text, &FreeText::default()),
                policy.forbidden(private),
            );
            let named = analyzer.find(&kept, forbidden).await?.categories();
            admitted.quarantined |= !kept.categories(forbidden).union(named).is_empty();
        }
        Ok(admitted)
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

    fn apply(&self, current: &Memory, admitted: Admitted) -> Memory {
        let mut memory = current.clone();
        memory.text = self.fields.over(&current.text, &admitted.text);
        let (given, text) = (&self.fields, &memory.text);
        // An earlier redaction is still listed as long as its placeholder is there.
        let mut redactions = admitted.redactions;
        for category in current
            .redactions
            .iter()
            .filter_map(|name| pii::Category::from_name(name))
        {
            text.each_text(&mut |text, _| {
                if text.contains(category.placeholder()) {
                    redactions.insert(category);
                }
            });
        }
        memory.redactions = super::draft::names(redactions);
        memory.labels = given.labels.clone().unwrap_or(memory.labels);
        memory.expires_at = self.expires_at.unwrap_or(memory.expires_at);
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
        memory
    }
}

/// Writes the new state. A change that leaves the memory saying the same makes no revision, so
/// sending one twice is harmless.
async fn save(tx: &WriteTx, current: &Memory, entry: Entry) -> Result<Row> {
    let Entry {
        memory,
        prints,
        vector,
        terms,
    } = entry;
    let is_revised = (&memory.text, &memory.labels) != (&current.text, &current.labels);
    let is_held = memory.status == Status::Quarantined;
    if is_revised {
        keep_revision(tx, memory.id).await?;
    }
    let (category, labels) = stored_labels(&memory.labels);
    let row = tx
        .sql(format!(
            "UPDATE memories m SET content = $3, tags = $4, metadata = $5, redactions = $6, category = $7, labels = $8,
                 expires_at = $9, status = $10, revision = revision + $11::int,
                 updated_at = CASE WHEN $11 THEN greatest(now(), updated_at) ELSE updated_at END,
                 content_print = coalesce($12, content_print), tags_print = coalesce($13, tags_print),
                 metadata_print = coalesce($14, metadata_print),
                 vector_print = coalesce($15, CASE WHEN $12 IS NULL THEN vector_print ELSE 0 END),
                 term_count = CASE WHEN $10 = 'active' THEN coalesce($16, term_count) ELSE 0 END,
                 verdict = $18, indexed = indexed AND $10 = 'active',
                 embedding = CASE WHEN $10 = 'active' THEN coalesce($17::real[]::halfvec, embedding) END
             WHERE m.org_id = $1 AND m.id = $2 RETURNING {COLUMNS}"
        ))
        .bind(memory.id)
        .bind(&memory.text.content)
        .bind(memory.text.tags.clone())
        .bind(memory.text.metadata.clone())
        .bind(memory.redactions.clone())
        .bind(<&str>::from(category))
        .bind(json!(labels))
        .bind(memory.expires_at)
        .bind(<&str>::from(memory.status))
        .bind(is_revised)
        .bind(prints.content)
        .bind(prints.tags)
        .bind(prints.metadata)
        .bind(prints.vector)
        .bind(terms.as_ref().map(|terms| terms.length as i32))
        .bind(vector.map(|vector| vector.as_slice().to_vec()))
        .bind(memory.verdict.column())
        .one()
        .await?;
    if terms.is_some() || is_held {
        tx.sql("DELETE FROM memory_terms WHERE org_id = $1 AND memory_id = $2")
            .bind(memory.id)
            .execute()
            .await?;
    }
    if let Some(terms) = &terms {
        store::insert_terms(tx, vec![(&memory, terms)]).await?;
    }
    row.ok_or_else(|| Error::internal("a locked memory could not be updated"))
}

async fn keep_revision(tx: &WriteTx, id: Uuid) -> Result<()> {
    tx.sql(
        "INSERT INTO memory_revisions (org_id, memory_id, revision, valid_from, valid_until, content, tags, metadata,
             redactions, verdict, category, labels, embedding, term_count, terms, frequencies)
         SELECT $1, m.id, m.revision, m.updated_at, greatest(now(), m.updated_at), m.content, m.tags, m.metadata,
             m.redactions, m.verdict, m.category, m.labels, m.embedding, m.term_count, coalesce(t.terms, '{}'), coalesce(t.frequencies, '{}')
         FROM memories m, (SELECT array_agg(term) AS terms, array_agg(frequency) AS frequencies
                           FROM memory_terms WHERE org_id = $1 AND memory_id = $2) t
         WHERE m.org_id = $1 AND m.id = $2",
    )
    .bind(id)
    .execute()
    .await?;
    Ok(())
}
