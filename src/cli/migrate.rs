//! `memward migrate`.

use super::settings::{Database, Embedding};
use crate::admin::migrate;

#[derive(clap::Args)]
#[command(
    after_help = "If the gateway's URL is given too, its login is made if it is missing, and allowed to become app_user."
)]
pub struct Args {
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    embedding: Embedding,
}

pub(super) async fn run(
    Args {
        database,
        embedding,
    }: Args,
) -> anyhow::Result<()> {
    let recorded = migrate(
        &database.admin_url()?,
        database.database_url.as_deref(),
        &embedding.model(),
    )
    .await?;
    println!(
        "The database is up to date. Its vectors come from {} ({} dimensions).",
        recorded.name, recorded.dimension
    );
    Ok(())
}
