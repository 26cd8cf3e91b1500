//! Writes out what an org, an agent or an actor has stored.

use std::io::Write;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Client;
use crate::transfer::record::VERSION;

const EXPORT: &str = "query($agent: String, $actor: String, $after: String) { \
    result: export(agentName: $agent, actorId: $actor, after: $after) { \
    records withheld withheldInQuarantine nextCursor } }";
const CANNOT_WRITE: &str = "cannot write the export";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    records: Vec<Box<RawValue>>,
    withheld: u64,
    withheld_in_quarantine: u64,
    next_cursor: Option<String>,
}

/// How many records were written, and how many were withheld by the guard and in quarantine.
pub struct Counts {
    pub records: u64,
    pub guarded: u64,
    pub quarantined: u64,
}

/// Writes a header, the records, and an end that counts them. An export that fails has no end.
pub async fn write(
    client: &Client,
    agent: Option<String>,
    actor: Option<String>,
    mut out: impl Write,
    bar: &ProgressBar,
) -> Result<Counts> {
    let mut variables = json!({ "agent": agent });
    // A null actor is refused, so that a missing id can never mean "everyone".
    if let Some(actor) = actor {
        variables["actor"] = actor.into();
    }
    let mut header =
        Some(json!({ "version": VERSION, "type": "header", "exportedAt": chrono::Utc::now() }));
    let (mut records, mut guarded, mut quarantined) = (0, 0, 0);
    loop {
        let page: Page = client
            .call(EXPORT, &variables)
            .await?
            .context("the gateway sent no page")?;
        if let Some(header) = header.take() {
            writeln!(out, "{header}").context(CANNOT_WRITE)?;
        }
        for record in &page.records {
            writeln!(out, "{record}").context(CANNOT_WRITE)?;
        }
        records += page.records.len() as u64;
        guarded += page.withheld;
        quarantined += page.withheld_in_quarantine;
        bar.set_position(records);
        match page.next_cursor {
            Some(cursor) => variables["after"] = cursor.into(),
            None => break,
        }
    }
    let withheld = guarded + quarantined;
    let end =
        json!({ "version": VERSION, "type": "end", "records": records, "withheld": withheld });
    writeln!(out, "{end}")
        .and_then(|()| out.flush())
        .context(CANNOT_WRITE)?;
    Ok(Counts {
        records,
        guarded,
        quarantined,
    })
}
