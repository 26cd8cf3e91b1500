//! Storing new memories, all or nothing.

use std::{collections::HashMap, sync::Arc};

use uuid::Uuid;

use super::{
    ATTEMPTS, crunch,
    draft::{Draft, names},
    input::NewMemory,
    kept_changing,
    repeats::{self, Outcome},
    store::{self, Entry},
    supersede,
};
use crate::{
    access::{Caller, Permit, can},
    audit, check,
    embed::Embedding,
    error::Result,
    memory::{
        Memory, Shown, Status, View, Writer, agents, conflicts,
        erase::Fence,
        hydrate,
        row::{COLUMNS, Row},
    },
    page::MAX_ITEMS,
    pii::Admitted,
    tenant::{Fingerprinter, OrgSettings, Scope, Tx},
    text::{self, Terms},
};

/// The result of one write.
pub struct Remembered {
    /// `None` if it was quarantined.
    pub memory: Option<Shown>,
    pub report: Preview,
}

/// What a write does, or would do.
pub struct Preview {
    pub duplicate: bool,
    pub quarantined: bool,
    pub private: bool,
    pub redactions: Vec<String>,
}

/// A draft under one version of the org's settings.
struct Prepared {
    admitted: Admitted,
    terms: Option<Terms>,
    vector: Option<Embedding>,
}

impl Prepared {
    fn lacks_vector(&self, outcome: Outcome) -> bool {
        outcome == Outcome::New && !self.admitted.quarantined && self.vector.is_none()
    }

    fn report(&self, draft: &Draft, outcome: Outcome) -> Preview {
        let Admitted {
            quarantined,
            redactions,
            ..
        } = self.admitted;
        // What is in quarantine does not exist for the caller, so nothing counts as a repeat of it.
        Preview {
            duplicate: outcome.is_duplicate() && !quarantined,
            quarantined,
            private: draft.actor_id.is_some(),
            redactions: names(redactions),
        }
    }
}

impl Writer {
    /// Stores each memory that is not a repeat, and returns the results in the order given.
    pub async fn remember(&self, inputs: Vec<NewMemory>) -> Result<Vec<Remembered>> {
        self.store(inputs, None).await
    }

    pub(super) async fn store(
        &self,
        inputs: Vec<NewMemory>,
        replaces: Option<Uuid>,
    ) -> Result<Vec<Remembered>> {
        let printer = self.tenant.fingerprinter().await?;
        let fence = Fence::new(&printer);
        let drafts = draft(self, &printer, inputs, replaces)?;
        for _ in 0..ATTEMPTS {
            let (settings, expected) = look(&self.tenant.read(), &drafts).await?;
            let mut prepared = prepare(self, &drafts, settings.clone()).await?;
            self.embed(&mut prepared, &expected).await?;

            let tx = self.tenant.write();
            let owner = |draft: &Draft| (draft.input.agent_id, draft.actor_id.clone());
            fence.check(&tx, drafts.iter().map(owner).collect()).await?;
            repeats::lock(&tx, &drafts).await?;
            let outcomes = repeats::resolve(&tx, &drafts).await?;
            if tx.settings().await? != settings
                || prepared
                    .iter()
                    .zip(&outcomes)
                    .any(|(item, outcome)| item.lacks_vector(*outcome))
            {
                continue;
            }
            let new = entries(&drafts, &mut prepared, &outcomes);
            let findings =
                conflicts::find(&tx, new.iter().filter_map(Entry::written).collect()).await?;
            let inserted = store::insert(&tx, &new).await?;
            conflicts::open(&tx, findings).await?;
            if !new.is_empty() {
                let memories = new.iter().map(|entry| &entry.memory);
                audit::Entry::about("memory.remember", memories)
                    .record(&tx)
                    .await?;
            }
            repeats::record(&tx, &drafts, &outcomes).await?;
            if let (Some(old), [outcome @ (Outcome::New | Outcome::Repeat(_))]) =
                (replaces, &outcomes[..])
            {
                supersede::replace(self, &tx, "id", old, outcome.memory(&drafts[0])).await?;
            }
            let results = self
                .results(&tx, &drafts, &prepared, &outcomes, inserted)
                .await?;
            tx.commit().await?;
            return Ok(results);
        }
        Err(kept_changing())
    }

    async fn embed(&self, prepared: &mut [Prepared], outcomes: &[Outcome]) -> Result<()> {
        let lacking: Vec<_> = prepared
            .iter_mut()
            .zip(outcomes)
            .filter(|(item, outcome)| item.lacks_vector(**outcome))
            .collect();
        let texts = lacking
            .iter()
            .map(|(item, _)| item.admitted.text.content.clone())
            .collect();
        let vectors = self
            .services
            .embedder
            .embed_documents(self.tenant.org_id(), texts)
            .await?;
        for ((item, _), vector) in lacking.into_iter().zip(vectors) {
            item.vector = Some(vector);
        }
        Ok(())
    }

    async fn results(
        &self,
        tx: &Tx,
        drafts: &[Draft],
        prepared: &[Prepared],
        outcomes: &[Outcome],
        mut rows: Vec<Row>,
    ) -> Result<Vec<Remembered>> {
        let may_read = self.tenant.scopes().contains(Scope::MemoryRead);
        let repeated: Vec<Uuid> = drafts
            .iter()
            .zip(outcomes)
            .filter(|(_, outcome)| **outcome != Outcome::New)
            .map(|(draft, outcome)| outcome.memory(draft))
            .collect();
        if may_read && !repeated.is_empty() {
            let select =
                format!("SELECT {COLUMNS} FROM memories m WHERE m.org_id = $1 AND m.id = ANY($2)");
            rows.extend(tx.sql(select).bind(repeated).all::<Row>().await?);
        }
        let rows: HashMap<Uuid, Row> = rows.into_iter().map(|row| (row.id, row)).collect();
        let settings = tx.settings().await?;
        let results =
            drafts
                .iter()
                .zip(prepared)
                .zip(outcomes)
                .map(|((draft, prepared), &outcome)| {
                    let id = outcome.memory(draft);
                    // A caller that may not read gets back what it sent, not what the stored memory adds to it.
                    let stored = rows.get(&id).cloned().and_then(Row::into_memory);
                    let memory = stored.unwrap_or_else(|| Memory {
                        id,
                        ..draft.as_memory(&prepared.admitted)
                    });
                    let is_held = memory.status == Status::Quarantined;
                    Remembered {
                        memory: if is_held {
                            None
                        } else {
                            hydrate::screen(self, &settings.pii_policy, Some(memory))
                        },
                        // The memory that it repeats may have been released since.
                        report: Preview {
                            duplicate: outcome.is_duplicate() && !is_held,
                            quarantined: is_held,
                            ..prepared.report(draft, outcome)
                        },
                    }
                });
        Ok(results.collect())
    }
}

impl Permit<can::Write, View> {
    /// What [`Writer::remember`] would do. The nil id stands for an agent that is yet to be made.
    pub async fn preview(&self, inputs: Vec<NewMemory>) -> Result<Vec<Preview>> {
        // Read aside, so that the analyzer is called with no connection held.
        let tx = self.tx().aside().await;
        let drafts = draft(self.caller(), &tx.fingerprinter().await?, inputs, None)?;
        let (settings, outcomes) = if drafts.iter().all(|draft| draft.input.agent_id.is_nil()) {
            (tx.settings().await?, repeats::resolve(&tx, &drafts).await?)
        } else {
            look(&tx, &drafts).await?
        };
        drop(tx);
        let prepared = prepare(self.caller(), &drafts, settings).await?;
        Ok(drafts
            .iter()
            .zip(&prepared)
            .zip(outcomes)
            .map(|((draft, prepared), outcome)| prepared.report(draft, outcome))
            .collect())
    }
}

fn draft(
    caller: &Caller,
    printer: &Fingerprinter,
    inputs: Vec<NewMemory>,
    replaces: Option<Uuid>,
) -> Result<Arc<[Draft]>> {
    check::at_most("inputs", inputs.len(), MAX_ITEMS)?;
    let draft =
        |(at, input)| Draft::new(caller, printer, input, replaces).map_err(|error| error.at(at));
    inputs.into_iter().enumerate().map(draft).collect()
}

/// The short read: the org's settings, and which drafts need no vector because they are repeats.
async fn look(tx: &Tx, drafts: &[Draft]) -> Result<(Arc<OrgSettings>, Vec<Outcome>)> {
    agents::authorize(
        tx,
        &drafts
            .iter()
            .map(|draft| draft.input.agent_id)
            .collect::<Vec<_>>(),
    )
    .await?;
    Ok((tx.settings().await?, repeats::resolve(tx, drafts).await?))
}

async fn prepare(
    caller: &Caller,
    drafts: &Arc<[Draft]>,
    settings: Arc<OrgSettings>,
) -> Result<Vec<Prepared>> {
    let bytes = drafts
        .iter()
        .map(|draft| 256 + draft.input.fields.content.as_ref().map_or(0, String::len))
        .sum();
    let (all, under) = (drafts.clone(), settings.clone());
    let admit = move || {
        let admit = |(at, draft): (usize, &Draft)| {
            let admitted = draft
                .input
                .fields
                .admit(&under.pii_policy, draft.actor_id.is_some());
            admitted.map_err(|error| error.at(at))
        };
        all.iter()
            .enumerate()
            .map(admit)
            .collect::<Result<Vec<_>>>()
    };
    let mut admitted = crunch(bytes, admit).await??;
    let private = drafts.iter().map(|draft| draft.actor_id.is_some());
    let texts = admitted.iter_mut().zip(private).collect();
    caller
        .services
        .analyzer
        .admit(&settings.pii_policy, texts)
        .await?;

    let drafts = drafts.clone();
    let prepare = move |(draft, admitted): (&Draft, Admitted)| {
        let (content, is_findable) = (&admitted.text.content, !admitted.quarantined);
        // A vector of the text before redaction would still tell of what was removed.
        let is_unchanged = draft.input.fields.content.as_ref() == Some(content);
        Prepared {
            terms: is_findable.then(|| text::terms(content, settings.language)),
            vector: draft
                .given_vector
                .clone()
                .filter(|_| is_findable && is_unchanged),
            admitted,
        }
    };
    crunch(bytes, move || {
        drafts.iter().zip(admitted).map(prepare).collect()
    })
    .await
}

fn entries(drafts: &[Draft], prepared: &mut [Prepared], outcomes: &[Outcome]) -> Vec<Entry> {
    let new = drafts
        .iter()
        .zip(prepared)
        .zip(outcomes)
        .filter(|(_, outcome)| **outcome == Outcome::New);
    new.map(|((draft, prepared), _)| Entry {
        memory: draft.as_memory(&prepared.admitted),
        prints: draft.prints,
        vector: prepared.vector.take(),
        terms: prepared.terms.take(),
    })
    .collect()
}
