//! `memward export`: writes what an org, an agent or an actor has stored to standard output.

use std::io::{BufWriter, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::client::{Client, Target};
use crate::memory::transfer::record::VERSION;

const EXPORT: &str = "query($agent: String, $actor: String, $after: String) { \
    result: export(agentName: $agent, actorId: $actor, after: $after) { \
    records withheld withheldInQuarantine nextCursor } }";
const CANNOT_WRITE: &str = "cannot write the export";

/// The arguments of `memward export`.
#[derive(clap::Args)]
pub struct Args {
    /// Only this agent's memories
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the memories that are private to this end user
    #[arg(long, value_name = "ID")]
    actor: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    records: Vec<Box<RawValue>>,
    withheld: u64,
    withheld_in_quarantine: u64,
    next_cursor: Option<String>,
}

/// Writes a header, the records, and an end that counts them. An export that fails has no end.
pub async fn run(args: Args) -> Result<()> {
    let client = Client::connect(args.target).await?;
    let mut variables = json!({ "agent": args.agent });
    // A null actor is refused, so that a missing id can never mean "everyone".
    if let Some(actor) = args.actor {
        variables["actor"] = actor.into();
    }
    let mut out = BufWriter::new(std::io::stdout());
    let bar = if out.get_ref().is_terminal() {
        ProgressBar::hidden()
    } else {
        ProgressBar::no_length()
    };
    let bar = bar.with_style(ProgressStyle::with_template("{spinner} {pos} records")?);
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
    bar.finish_and_clear();
    eprintln!("{records} records exported, {withheld} withheld");

    let causes = [
        (
            guarded,
            "withheld by the PII guard, for text that the org's policy does not allow",
        ),
        (
            quarantined,
            "withheld in quarantine, which needs the scope memory:review",
        ),
    ];
    let causes: Vec<_> = causes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, cause)| format!("{count} {cause}"))
        .collect();
    if !causes.is_empty() {
        bail!("the export is incomplete: {}", causes.join("; "));
    }
    Ok(())
}
