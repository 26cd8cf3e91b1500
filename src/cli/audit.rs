//! `memward audit`.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::dev_file::read_json;
use super::target::Target;
use crate::audit::Checkpoint;
use crate::client::audit::{Verified, verify};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download the org's log, rebuild its tree, and hold it against the checkpoints. Needs audit:read
    Verify(Verify),
}

#[derive(clap::Args)]
pub struct Verify {
    /// A checkpoint saved earlier: the log must still begin with the entries that it covers
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// If the log is intact, save its newest checkpoint here. It may be the same file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(
    Command::Verify(Verify {
        checkpoint,
        save,
        target,
    }): Command,
) -> anyhow::Result<()> {
    let saved: Option<Checkpoint> = checkpoint
        .map(|path| read_json(&path)?.with_context(|| format!("{} does not exist", path.display())))
        .transpose()?;
    ensure!(
        saved.as_ref().is_none_or(Checkpoint::is_signed),
        "the saved checkpoint is damaged: its signature does not fit it"
    );
    let client = target.connect().await?;
    let Verified {
        newest,
        sealed,
        unsealed,
    } = verify(&client, saved.as_ref()).await?;
    println!(
        "The audit log is intact: {sealed} sealed entries verified, {unsealed}{} not yet sealed.",
        if unsealed == 100 { " or more" } else { "" }
    );
    match &saved {
        Some(saved) => println!(
            "It still begins with the {} entries of the checkpoint from {}.",
            saved.size,
            saved.at.to_rfc3339()
        ),
        None => println!(
            "To detect a log cut off together with its checkpoints, keep one with --save and give it as --checkpoint next time."
        ),
    }
    if let Some(path) = save {
        let newest = newest.context("nothing is sealed yet, so there is no checkpoint to save")?;
        let draft = path.with_added_extension("new");
        let write = std::fs::write(&draft, serde_json::to_vec_pretty(&newest)?)
            .and_then(|()| std::fs::rename(&draft, &path));
        write.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
