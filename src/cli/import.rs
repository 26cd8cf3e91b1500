//! `memward import`.

use std::io::Write;
use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, anyhow, bail};
use indicatif::ProgressBar;

use super::target::Target;
use crate::client::import::Document;
use crate::client::import::{self, Lines, Options, Upload};

/// The arguments of `memward import`.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines of RememberInput, OpenAI-style messages, a .md or .txt document, a memward export or mem0's get_all output; - for standard input
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    target: Target,
}

/// Runs the import and prints its account, whether or not it reached the end.
pub async fn run(args: Args) -> Result<()> {
    if let Some(document) = Document::read(&args.file)? {
        let account = document
            .put(&args.target.connect().await?, &args.options)
            .await?;
        return Ok(writeln!(std::io::stdout(), "{account}")?);
    }
    let (lines, bar) = import::open(&args.file)?;
    let client = args
        .target
        .connect()
        .await
        .inspect_err(|_| bar.finish_and_clear())?;
    let mut upload = Upload::new(client, args.options)?;
    let read = pump(lines, &mut upload, &bar).await;
    // What still waits came before whatever ended the reading, so its error is the first.
    let outcome = upload.flush().await.and(read);
    bar.finish_and_clear();
    let account = &upload.account;
    let printed = writeln!(std::io::stdout(), "{account}");
    outcome.map_err(|error| anyhow!("{error:#}\n{}", account.extent()))?;
    if account.unowned > 0 {
        bail!(
            "rows with no user_id were skipped, because every user of the agent would see them. To import them, add --share-unowned"
        );
    }
    Ok(printed?)
}

async fn pump(mut lines: Lines, upload: &mut Upload, bar: &ProgressBar) -> Result<()> {
    // Heard only between requests, so that the batch in flight is accounted for.
    let mut interrupt = pin!(tokio::signal::ctrl_c());
    tokio::spawn(leave_at_second_interrupt());
    let mut shown = (0, 0);
    loop {
        let next = tokio::select! {
            biased;
            _ = &mut interrupt => bail!("interrupted"),
            next = lines.recv() => next,
        };
        let Some(line) = next else { return Ok(()) };
        upload.push(line?).await?;
        let counts @ (stored, repeated) = (upload.account.stored, upload.account.repeated);
        if std::mem::replace(&mut shown, counts) != counts {
            bar.set_message(format!("{stored} stored, {repeated} repeated"));
        }
    }
}

/// The way out when the gateway has stopped answering.
async fn leave_at_second_interrupt() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await?;
    eprintln!("\nFinishing the batch under way. Press Ctrl-C again to leave without an account.");
    tokio::signal::ctrl_c().await?;
    std::process::exit(130)
}
