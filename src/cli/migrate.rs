//! `memward migrate`.

use super::settings::{Database, Embedding};
use crate::admin::{self, migrate};
use crate::admin::{Logins, Migrated};

#[derive(clap::Args)]
#[command(
    after_help = "If the gateway's URL is given too, its login is made if it is missing, and admitted to this database's data."
)]
pub struct Args {
    /// Also admit this existing Postgres login, for another gateway
    #[arg(long, value_name = "LOGIN")]
    admit: Vec<String>,
    /// Stop admitting this login
    #[arg(long, value_name = "LOGIN")]
    dismiss: Vec<String>,
    /// Spread the tables over the workers of Citus, by org. This cannot be undone
    #[arg(long)]
    distribute: bool,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    embedding: Embedding,
}

pub(super) async fn run(
    Args {
        admit,
        dismiss,
        distribute,
        database,
        embedding,
    }: Args,
) -> anyhow::Result<()> {
    let logins = Logins {
        gateway_url: database.database_url.as_deref(),
        admit: &admit,
        dismiss: &dismiss,
    };
    let Migrated { model, logins } =
        migrate(&database.admin_url()?, &logins, &embedding.model()).await?;
    println!("The database is up to date. Its vectors come from {model}.");
    if distribute {
        let nodes = admin::distribute(&database.admin_url()?).await?;
        println!("It is distributed by org. Nodes that hold its shards: {nodes}.");
    }
    if logins.is_empty() {
        println!(
            "No gateway's login is admitted yet: set MEMWARD_DATABASE_URL, and run this again."
        );
    } else {
        println!(
            "Logins that may reach its data, beside the owner: {}.",
            logins.join(", ")
        );
    }
    Ok(())
}
