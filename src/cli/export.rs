//! `memward export`: writes what an org, an agent or an actor has stored to standard output.

use std::io::{BufWriter, IsTerminal};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use super::target::Target;
use crate::client::export::{self, Counts};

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

pub async fn run(args: Args) -> Result<()> {
    let client = args.target.connect().await?;
    let out = BufWriter::new(std::io::stdout());
    let bar = if out.get_ref().is_terminal() {
        ProgressBar::hidden()
    } else {
        ProgressBar::no_length()
    };
    let bar = bar.with_style(ProgressStyle::with_template("{spinner} {pos} records")?);
    let Counts {
        records,
        guarded,
        quarantined,
    } = export::write(&client, args.agent, args.actor, out, &bar).await?;
    bar.finish_and_clear();
    eprintln!(
        "{records} records exported, {} withheld",
        guarded + quarantined
    );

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
