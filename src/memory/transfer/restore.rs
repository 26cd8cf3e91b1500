//! Storing an export's records, all or nothing, by the stages of an ordinary write.

use std::sync::Arc;

use serde_json::Value;

pub use super::plan::Outcome;
use super::{
    check::redactions,
    plan::{Purpose, Step, plan},
    record::Record,
    save::{self, Prepared},
};
use crate::{
    access::Caller,
    check,
    error::{Code, Error, Result},
    memory::{
        Reader, Status, Writer,
        erase::Fence,
        write::{ATTEMPTS, crunch, kept_changing},
    },
    page::MAX_ITEMS,
    tenant::{OrgSettings, Scope, Tx},
    text,
};

/// What restoring one record did, or would do.
#[derive(async_graphql::SimpleObject)]
#[graphql(name = "RestoreResult")]
pub struct Restored {
    /// What became of the record.
    outcome: Outcome,
    /// For an agent: its id in this org. It differs if the org had an agent of that name.
    agent_id: Option<async_graphql::ID>,
    /// Whether it is private to an actor.
    private: bool,
    /// Whether it was stored in quarantine.
    quarantined: bool,
    /// The categories that this org's policy redacted in it just now.
    redactions: Vec<String>,
}

/// May restore. Records keep their ids, which are unique across the org, so the outcome says
/// whether an id is taken. That is safe to tell only a caller from whom nothing is hidden.
pub struct Restorer(Caller);

impl Writer {
    /// The check on what else restoring needs.
    pub fn restorer(&self) -> Result<Restorer> {
        let caller = Caller::clone(self);
        if !caller.tenant.is_unbound() {
            return Err(Code::Forbidden
                .error("a caller bound to an agent or an actor cannot restore an export"));
        }
        if ![Scope::MemoryRead, Scope::MemoryReview]
            .iter()
            .all(|scope| caller.tenant.scopes().contains(*scope))
        {
            return Err(Code::Forbidden.error(
                "restoring an export needs the scopes memory:write, memory:read and memory:review",
            ));
        }
        Ok(Restorer(caller))
    }
}

impl Restorer {
    /// What [`Self::restore`] would do, if what the records refer to had been restored before.
    pub async fn preview(&self, reader: &Reader, records: Vec<Value>) -> Result<Vec<Restored>> {
        let records = read(records).await?;
        let (settings, steps) =
            look(&*reader.tx().aside().await, &records, Purpose::Preview).await?;
        Ok(report(
            &records,
            &steps,
            &prepare(&self.0, &records, &steps, settings).await?,
        ))
    }

    /// Stores each record that the org lacks, and returns the results in the order given.
    pub async fn restore(&self, records: Vec<Value>) -> Result<Vec<Restored>> {
        let (tenant, records) = (&self.0.tenant, read(records).await?);
        let printer = tenant.fingerprinter().await?;
        let fence = Fence::new(&printer);
        let owner = |record: &Record| match record {
            Record::Memory(memory) => Some((memory.agent_id, memory.actor_id.clone())),
            Record::Agent(agent) => Some((agent.id, None)),
            Record::Revision(_) | Record::Relationship(_) => None,
        };
        let owners: Vec<_> = records.iter().filter_map(owner).collect();
        for _ in 0..ATTEMPTS {
            let (settings, steps) = look(&tenant.read(), &records, Purpose::Look).await?;
            let mut prepared = prepare(&self.0, &records, &steps, settings.clone()).await?;
            self.embed(&mut prepared).await?;

            let tx = tenant.write();
            fence.check(&tx, owners.clone()).await?;
            // Restores of one org take turns, or two could both find an id free.
            tx.sql("SELECT true FROM pg_advisory_xact_lock(hashtextextended('restore ' || $1::uuid, 0))").execute().await?;
            if tx.settings().await? != settings
                || plan(&tx, &records, Purpose::Write).await? != steps
            {
                continue;
            }
            let results = report(&records, &steps, &prepared);
            let new = records
                .iter()
                .zip(prepared)
                .zip(&steps)
                .filter(|(_, step)| step.outcome == Outcome::Stored);
            let new: Vec<_> = new.map(|(record, _)| record).collect();
            save::insert(&tx, &printer, new).await?;
            tx.commit().await?;
            return Ok(results);
        }
        Err(kept_changing())
    }

    async fn embed(&self, prepared: &mut [Option<Prepared>]) -> Result<()> {
        let findable: Vec<_> = prepared
            .iter_mut()
            .flatten()
            .filter(|item| !item.admitted.quarantined)
            .collect();
        let texts = findable
            .iter()
            .map(|item| item.admitted.text.content.clone())
            .collect();
        let vectors = self
            .0
            .services
            .embedder
            .embed_documents(self.0.tenant.org_id(), texts)
            .await?;
        for (item, vector) in findable.into_iter().zip(vectors) {
            item.vector = Some(vector);
        }
        Ok(())
    }
}

async fn look(
    tx: &Tx,
    records: &[Record],
    purpose: Purpose,
) -> Result<(Arc<OrgSettings>, Vec<Step>)> {
    Ok((tx.settings().await?, plan(tx, records, purpose).await?))
}

async fn read(records: Vec<Value>) -> Result<Arc<[Record]>> {
    check::at_most("records", records.len(), MAX_ITEMS)?;
    let read = |(at, json)| {
        let checked =
            Record::from_json(json).and_then(|mut record| record.check().map(|()| record));
        checked.map_err(|error| error.at(at))
    };
    crunch(usize::MAX, move || {
        records.into_iter().enumerate().map(read).collect()
    })
    .await?
}

/// Applies the org's policy to the text of each record that is to be stored, and finds its terms.
async fn prepare(
    caller: &Caller,
    records: &Arc<[Record]>,
    steps: &[Step],
    settings: Arc<OrgSettings>,
) -> Result<Vec<Option<Prepared>>> {
    let (all, planned, under) = (records.clone(), steps.to_vec(), settings.clone());
    let prepare = move |record: &Record, step: Step| -> Result<_> {
        let Some(fields) = record.fields().filter(|_| step.outcome == Outcome::Stored) else {
            return Ok(None);
        };
        let mut admitted = fields.admit(&under.pii_policy, record.actor_id().is_some())?;
        // It left its org redacted, and is still for a reviewer to release.
        admitted.quarantined |=
            matches!(record, Record::Memory(memory) if memory.status == Status::Quarantined);
        Ok(Some(Prepared {
            fields,
            admitted,
            terms: None,
            vector: None,
        }))
    };
    let first_tier = move || {
        let each = all.iter().zip(planned).enumerate();
        each.map(|(at, (record, step))| prepare(record, step).map_err(|error| error.at(at)))
            .collect::<Result<Vec<_>>>()
    };
    let mut prepared = crunch(usize::MAX, first_tier).await??;

    let (mut places, mut texts) = (Vec::new(), Vec::new());
    for (at, item) in prepared.iter_mut().enumerate() {
        if let Some(item) = item {
            places.push(at);
            texts.push((&mut item.admitted, records[at].actor_id().is_some()));
        }
    }
    let second_tier = caller
        .services
        .analyzer
        .admit(&settings.pii_policy, texts)
        .await;
    second_tier.map_err(|error| Error {
        item: error.item.map(|at| places[at]),
        ..error
    })?;

    let index = move || {
        for item in prepared
            .iter_mut()
            .flatten()
            .filter(|item| !item.admitted.quarantined)
        {
            item.terms = Some(text::terms(&item.admitted.text.content, settings.language));
        }
        prepared
    };
    crunch(usize::MAX, index).await
}

fn report(records: &[Record], steps: &[Step], prepared: &[Option<Prepared>]) -> Vec<Restored> {
    let results = records
        .iter()
        .zip(steps)
        .zip(prepared)
        .map(|((record, step), prepared)| Restored {
            outcome: step.outcome,
            agent_id: step.agent_id.map(Into::into),
            private: record.actor_id().is_some(),
            quarantined: prepared
                .as_ref()
                .is_some_and(|item| item.admitted.quarantined),
            redactions: prepared
                .as_ref()
                .map(|item| redactions(&[], item.admitted.redactions))
                .unwrap_or_default(),
        });
    results.collect()
}
