//! The records of an export on their way back in. The gateway checks their contents.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use uuid::Uuid;

use super::fields::Fields;
use crate::transfer::record::VERSION;

/// What a record holds.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Agent,
    Memory,
    Revision,
    Relationship,
}

/// A record, with its fields as they were written.
pub struct Record {
    pub kind: Kind,
    pub fields: Fields,
}

/// Follows each export from its header to its end, to notice one that was cut or thinned.
#[derive(Default)]
pub struct Frame {
    /// The records since the header, if there has been one and no end yet.
    records: Option<u64>,
}

impl Frame {
    /// The record on this line. A header and an end are none.
    pub fn read(&mut self, mut fields: Fields) -> Result<Option<Record>> {
        if fields.take("version", "a whole number")? != Some(VERSION) {
            bail!("version: this memward reads exports of version {VERSION}");
        }
        let name = fields.text("type")?.unwrap_or_default();
        if name == "header" {
            self.finish()?;
            self.records = Some(0);
            return Ok(None);
        }
        let records = self.records.as_mut().context(
            "this record has no header before it, so the start of the export is missing",
        )?;
        if name == "end" {
            let written: u64 = fields
                .take("records", "a whole number")?
                .context("records: is missing")?;
            if written != *records {
                bail!("the export was written with {written} records, but holds {records}");
            }
            if let Some(withheld @ 1..) = fields.take::<u64>("withheld", "a whole number")? {
                eprintln!(
                    "note: {withheld} were withheld when this export was made, and are not in it"
                );
            }
            self.records = None;
            return Ok(None);
        }
        let kind = name
            .parse()
            .ok()
            .context("type: must be header, agent, memory, revision, relationship or end")?;
        *records += 1;
        fields.add("version", VERSION)?;
        fields.add("type", name)?;
        Ok(Some(Record { kind, fields }))
    }

    /// Fails if an export has begun and not ended.
    pub fn finish(&self) -> Result<()> {
        match self.records {
            Some(records) => bail!(
                "the export is truncated: it stops after {records} records, with no end record"
            ),
            None => Ok(()),
        }
    }
}

impl Record {
    /// The id that an agent's record gives it.
    pub fn id(&mut self) -> Result<Uuid> {
        let id = take_id(&mut self.fields, "id")?;
        self.fields.add("id", id).map(|()| id)
    }

    /// Moves the record to the agents that take the place of the exported ones.
    pub fn rehome(
        &mut self,
        everything_to: Option<Uuid>,
        agents: &HashMap<Uuid, Uuid>,
    ) -> Result<()> {
        let references: &[_] = match self.kind {
            Kind::Agent => &[],
            Kind::Memory => &[("id", "agentId")],
            Kind::Revision => &[("memoryId", "agentId")],
            Kind::Relationship => &[("sourceId", "sourceAgentId"), ("targetId", "targetAgentId")],
        };
        for (memory_field, agent_field) in references {
            let (memory, from) = (
                take_id(&mut self.fields, memory_field)?,
                take_id(&mut self.fields, agent_field)?,
            );
            let to = everything_to.or(agents.get(&from).copied()).unwrap_or(from);
            self.fields.add(memory_field, moved(memory, from, to))?;
            self.fields.add(agent_field, to)?;
        }
        Ok(())
    }
}

fn take_id(fields: &mut Fields, name: &str) -> Result<Uuid> {
    fields
        .take(name, "a UUID")?
        .with_context(|| format!("{name}: is missing"))
}

/// A memory's id under another agent, where the original may be in the same org. It is the same
/// on every run, with no table of ids. Only the random bits at the end change, because memories
/// that were written together are ordered by the bits before them.
fn moved(memory: Uuid, from: Uuid, to: Uuid) -> Uuid {
    let mark = |agent: Uuid| u128::from(crc32fast::hash(agent.as_bytes()));
    Uuid::from_u128(memory.as_u128() ^ mark(from) ^ mark(to))
}
