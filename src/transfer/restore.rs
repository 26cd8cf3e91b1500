//! Storing an export's records, all or nothing.

pub use super::plan::Outcome;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::plan::{Purpose, Step, plan};
use super::record::Record;
use crate::error::Result;
use crate::memory::row::Row;
use crate::memory::write::record_restored;
use crate::memory::write::{Entry, Fingerprints, Incoming, Target, Write, pipeline};
use crate::memory::{DOCUMENT, documents};
use crate::memory::{Memory, Status, audit_entry};
use crate::page::MAX_ITEMS;
use crate::pii::Admitted;
use crate::request::Caller;
use crate::tenant::{Fingerprinter, OrgSettings, Tx, WriteTx};
use crate::transfer::Restorer;
use crate::{audit, check};

/// What restoring one record did, or would do.
pub struct Restored {
    pub outcome: Outcome,
    /// For an agent: its id in this org.
    pub agent_id: Option<Uuid>,
    pub private: bool,
    pub quarantined: bool,
    /// What this org's policy redacted in it just now.
    pub redactions: Vec<String>,
}

impl Restorer {
    /// What [`Self::restore`] would do, if what the records refer to had been restored before.
    pub async fn preview(&self, records: Vec<Value>) -> Result<Vec<Restored>> {
        let preview = async {
            let write = Restore::new(&self.caller, records, Purpose::Preview).await?;
            Ok(pipeline::rehearse(&self.caller, &write).await?.1.results)
        };
        self.snapshot.in_own_transaction(preview).await
    }

    /// Stores each record that the org lacks, and returns the results in the order given.
    pub async fn restore(&self, records: Vec<Value>) -> Result<Vec<Restored>> {
        let write = Restore::new(&self.caller, records, Purpose::Read).await?;
        pipeline::run(&self.caller, &write).await
    }
}

struct Restore<'a> {
    caller: &'a Caller,
    records: Vec<Record>,
    purpose: Purpose,
}

struct Plan {
    steps: Vec<Step>,
    results: Vec<Restored>,
    fingerprinter: Fingerprinter,
}

impl<'a> Restore<'a> {
    async fn new(caller: &'a Caller, records: Vec<Value>, purpose: Purpose) -> Result<Self> {
        check::at_most("records", records.len(), MAX_ITEMS)?;
        let read = |(at, json)| {
            let checked =
                Record::from_json(json).and_then(|mut record| record.check().map(|()| record));
            checked.map_err(|error| error.at(at))
        };
        let all = move || {
            records
                .into_iter()
                .enumerate()
                .map(read)
                .collect::<Result<_>>()
        };
        Ok(Self {
            caller,
            records: spawn_blocking(all).await??,
            purpose,
        })
    }

    /// The records that the org lacks, each with its place in the batch.
    fn lacking(&self, plan: &Plan) -> Vec<(usize, &Record)> {
        let all = self.records.iter().enumerate();
        all.filter(|(at, _)| plan.steps[*at].outcome == Outcome::Stored)
            .collect()
    }

    /// Inserts the lacking records of one type, with a statement that reads them from `$2`.
    async fn insert(&self, plan: &Plan, tx: &WriteTx, kind: &str, statement: &str) -> Result<()> {
        let lacking = self
            .lacking(plan)
            .into_iter()
            .filter(|(_, record)| record.kind() == kind);
        let rows = Vec::from_iter(lacking.map(|(_, record)| json!(record)));
        if !rows.is_empty() {
            tx.sql(statement).bind(Value::from(rows)).execute().await?;
        }
        Ok(())
    }
}

impl Write for Restore<'_> {
    type Plan = Plan;
    type Output = Vec<Restored>;

    async fn read(&self, tx: &Tx) -> Result<Plan> {
        let steps = plan(tx, &self.records, self.purpose).await?;
        let result = |(record, step): (&Record, &Step)| Restored {
            outcome: step.outcome,
            agent_id: step.agent_id,
            private: record.actor_id().is_some(),
            quarantined: false,
            redactions: Vec::new(),
        };
        let results = self.records.iter().zip(&steps).map(result).collect();
        Ok(Plan {
            steps,
            results,
            fingerprinter: tx.fingerprinter().await?,
        })
    }

    async fn apply_policy(
        &self,
        plan: &mut Plan,
        settings: &Arc<OrgSettings>,
    ) -> Result<Vec<Entry>> {
        let lacking = self.lacking(plan).into_iter();
        let sent =
            Vec::from_iter(lacking.filter_map(|(item, record)| Some((item, record.to_memory()?))));
        let incoming = |(item, memory): &(usize, Memory)| Incoming {
            item: *item,
            text: memory.text.clone(),
            is_private: memory.actor_id.is_some(),
        };
        let admitted =
            pipeline::admit(self.caller, settings, sent.iter().map(incoming).collect()).await?;
        let entry = |((item, mut sent), admitted): ((usize, Memory), Admitted)| {
            let document = sent.passage.and(sent.text.metadata[DOCUMENT].as_str());
            sent.document_id = document.map(|name| {
                documents::id_of(
                    &plan.fingerprinter,
                    sent.agent_id,
                    sent.actor_id.as_deref(),
                    name,
                )
            });
            let fingerprints = Fingerprints::of_memory(&plan.fingerprinter, &sent);
            // One that left its org in quarantine, redacted, is still for a reviewer to release.
            let mut memory = sent.admitted(&admitted);
            let result = &mut plan.results[item];
            result.quarantined = memory.status == Status::Quarantined;
            result.redactions = admitted.redactions.names();
            if let Record::Revision(_) = self.records[item] {
                // A revision has no status to hold it, and the guard cannot see what the analyzer caught.
                memory.verdict.unchecked = admitted.quarantined;
                return Entry {
                    item: Some(item),
                    ..Entry::new(memory, Target::RestoredRevision)
                };
            }
            Entry {
                fingerprints,
                item: Some(item),
                ..Entry::new(memory, Target::Restored)
            }
        };
        Ok(sent.into_iter().zip(admitted).map(entry).collect())
    }

    fn owners(&self) -> Vec<(Uuid, Option<&str>)> {
        let owners = self.records.iter().filter_map(|record| match record {
            Record::Memory(memory) => Some((memory.agent_id, memory.actor_id.as_deref())),
            Record::Agent(agent) => Some((agent.id, None)),
            Record::Revision(_) | Record::Relationship(_) => None,
        });
        owners.collect()
    }

    async fn confirm(&self, planned: &mut Plan, tx: &WriteTx, _: &mut Vec<Entry>) -> Result<bool> {
        // Restores of one org take turns, or two could both find an id free.
        tx.sql(
            "SELECT true FROM pg_advisory_xact_lock(hashtextextended('restore ' || $1::uuid, 0))",
        )
        .execute()
        .await?;
        if plan(tx, &self.records, Purpose::Write).await? != planned.steps {
            return Ok(false);
        }
        // The memories need their agents to be there.
        let agents = r#"INSERT INTO agents (org_id, id, name, created_at, reads, retention_days, extract_facts)
            SELECT $1, id, name, "createdAt", coalesce(reads, '{}'), "retentionDays", coalesce("extractFacts", false)
            FROM jsonb_to_recordset($2) r (id uuid, name text, "createdAt" timestamptz, reads uuid[], "retentionDays" int, "extractFacts" boolean)"#;
        self.insert(planned, tx, "agent", agents)
            .await
            .map(|()| true)
    }

    fn audit(
        &self,
        plan: &Plan,
        entries: &[Entry],
    ) -> impl IntoIterator<Item = audit::Entry> + Send {
        let lacking = self.lacking(plan);
        let count = |kind| {
            lacking
                .iter()
                .filter(|(_, record)| record.kind() == kind)
                .count()
        };
        let counts = json!({
            "agents": count("agent"), "memories": count("memory"), "revisions": count("revision"), "relationships": count("relationship"),
        });
        let subjects =
            BTreeSet::from_iter(lacking.iter().flat_map(|(_, record)| record.subjects()));
        let memories = entries.iter().filter(|entry| !entry.is_past());
        let entry = audit_entry("memory.restore", memories.map(|entry| &entry.memory));
        (!lacking.is_empty()).then(|| entry.subjects(subjects).detail(counts))
    }

    async fn finish(&self, plan: Plan, tx: &WriteTx, _: Vec<Row>) -> Result<Vec<Restored>> {
        // `relate` does not wait for a restore, and may have just added the same edge.
        let edges = r#"INSERT INTO relationships (org_id, source_id, target_id, kind, created_at)
            SELECT $1, r.* FROM jsonb_to_recordset($2) r ("sourceId" uuid, "targetId" uuid, kind text, "createdAt" timestamptz)
            ON CONFLICT DO NOTHING"#;
        self.insert(&plan, tx, "relationship", edges).await?;
        let memories = Vec::from_iter(
            self.lacking(&plan)
                .into_iter()
                .filter_map(|(_, record)| record.to_memory()),
        );
        record_restored(tx, &plan.fingerprinter, &memories).await?;
        Ok(plan.results)
    }
}
