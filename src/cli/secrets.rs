//! `memward secrets`.

use serde_json::json;

use super::settings::Database;
use super::{logging, print_record};
use crate::admin;
use crate::tenant::SecretKeys;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Wrap every stored key under the first of MEMWARD_SECRET_KEYS, so that the others can be dropped
    Rewrap {
        /// The new secret, then the older ones, with commas between
        #[arg(
            long,
            env = "MEMWARD_SECRET_KEYS",
            hide_env_values = true,
            value_name = "KEYS"
        )]
        secret_keys: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        database: Database,
    },
}

pub async fn run(
    Command::Rewrap {
        secret_keys,
        json,
        database,
    }: Command,
) -> anyhow::Result<()> {
    logging::start(
        tracing::level_filters::LevelFilter::OFF,
        logging::Format::Text,
    );
    let keys: SecretKeys = secret_keys.parse()?;
    let (rewrapped, current) = admin::rewrap(&database.admin_url()?, &keys).await?;
    print_record(
        &json!({"rewrapped": rewrapped, "alreadyCurrent": current}),
        json,
    )
}
