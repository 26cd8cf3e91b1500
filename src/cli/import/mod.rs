//! `memward import`: streams a file of memories to a gateway.
//!
//! Batches go one at a time and the first bad line ends the run, so what is stored is always an
//! unbroken start of the input.

mod account;
mod fields;
mod input;
mod rehearsal;
mod source;
mod time;
mod upload;

use std::{io::Write, path::PathBuf, pin::pin};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;

use self::{source::Lines, upload::Upload};
use super::client::{Client, Target};
use crate::page::MAX_ITEMS;

/// A batch is closed at this much text, which the built-in embedder needs a few seconds for.
const BATCH_TEXT_BYTES: usize = 48 * 1024;
/// With one more line of the greatest length, this is still well within the limit on a body.
const BATCH_BYTES: usize = 1 << 20;

/// The arguments of `memward import`.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines with one RememberInput a line, or - for standard input
    file: PathBuf,
    /// The agent that gets the memories, created if missing. Without it, each line needs an agentId
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Check every line and give the counts, but write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
}

/// Runs the import and prints its account, whether or not it reached the end.
pub async fn run(args: Args) -> Result<()> {
    let client = Client::connect(args.target).await?;
    let mut upload = Upload::begin(client, args.agent, args.dry_run).await?;
    let (lines, bar) = source::open(&args.file)?;
    let outcome = pump(lines, &mut upload, &bar).await;
    bar.finish_and_clear();
    let printed = writeln!(std::io::stdout(), "{}", upload.account);
    outcome.map_err(|error| anyhow!("{error:#}\n{}", upload.account.extent()))?;
    Ok(printed?)
}

async fn pump(mut lines: Lines, upload: &mut Upload, bar: &ProgressBar) -> Result<()> {
    // Heard only between requests, so that the batch in flight is accounted for.
    let mut interrupt = pin!(tokio::signal::ctrl_c());
    let (mut batch, mut text, mut bytes) = (Vec::new(), 0, 0);
    let end = loop {
        let next = tokio::select! {
            biased;
            _ = &mut interrupt => return Err(anyhow!("interrupted")),
            next = lines.recv() => next,
        };
        let line = match next {
            Some(Ok(line)) => upload.complete(line).await,
            Some(Err(error)) => Err(error),
            None => break Ok(()),
        };
        let line = match line {
            Ok(line) => line,
            Err(error) => break Err(error),
        };
        text += line.input.content.len();
        bytes += line.bytes;
        batch.push(line);
        if batch.len() >= MAX_ITEMS || text >= BATCH_TEXT_BYTES || bytes >= BATCH_BYTES {
            upload.send(&mut batch).await?;
            bar.set_message(format!(
                "{} stored, {} repeated",
                upload.account.stored, upload.account.repeated
            ));
            batch.clear();
            (text, bytes) = (0, 0);
        }
    };
    upload.send(&mut batch).await?;
    end
}
