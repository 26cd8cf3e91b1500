//! `memward reembed`.

use super::settings::{Database, Embedding};
use crate::admin::reembed::Switch;

#[derive(clap::Args)]
#[command(
    after_help = "Give the new model's settings. With those of the current model, it only fills in vectors that are missing."
)]
pub struct Args {
    /// Give up an unfinished switch, and keep the current model
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    embedding: Embedding,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let switch = Switch::open(&args.database.admin_url()?).await?;
    if args.abandon {
        println!(
            "The switch is abandoned. The vectors come from {}.",
            switch.abandon().await?
        );
        return Ok(());
    }
    let embedder = args.embedding.embedder().await?;
    let done = switch.to(&embedder).await?;
    println!(
        "The vectors come from {}. Embedded in this run: {}. Quarantined or withheld, and left without one: {}.",
        embedder.model(),
        done.embedded,
        done.withheld
    );
    if done.refused > 0 {
        println!(
            "Refused by the model, and found by their words alone: {}.",
            done.refused
        );
    }
    Ok(())
}
