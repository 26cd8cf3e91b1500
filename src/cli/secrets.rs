//! `memward secrets`.

use anyhow::Context;
use serde_json::json;
use sqlx::Connection;
use uuid::Uuid;

use super::{logging, migrate::connect_admin, print_record, settings::Database};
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

/// Runs as the tables' owner, because the gateway's login may not change a stored secret.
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
    let mut admin = connect_admin(&database.admin_url()?).await?;
    let rows: Vec<(Uuid, String, Vec<u8>)> =
        sqlx::query_as("SELECT org_id, purpose, wrapped FROM org_secrets")
            .fetch_all(&mut admin)
            .await
            .context("cannot read the secrets; the admin login must own the tables")?;
    // Every secret is opened before any is changed, so a wrong list changes nothing.
    let (mut orgs, mut purposes, mut fresh) = (Vec::new(), Vec::new(), Vec::new());
    for (org, purpose, wrapped) in &rows {
        let rewrapped = keys.rewrap(*org, purpose, wrapped).ok().with_context(|| {
            format!("no key in MEMWARD_SECRET_KEYS opens the {purpose} secret of org {org}; list the older keys after the new one")
        })?;
        if let Some(rewrapped) = rewrapped {
            orgs.push(*org);
            purposes.push(purpose.clone());
            fresh.push(rewrapped);
        }
    }
    sqlx::query(
        "UPDATE org_secrets s SET wrapped = n.wrapped FROM unnest($1::uuid[], $2::text[], $3::bytea[]) n (org_id, purpose, wrapped)
         WHERE s.org_id = n.org_id AND s.purpose = n.purpose",
    )
    .bind(&orgs)
    .bind(&purposes)
    .bind(&fresh)
    .execute(&mut admin)
    .await?;
    admin.close().await?;
    print_record(
        &json!({"rewrapped": orgs.len(), "alreadyCurrent": rows.len() - orgs.len()}),
        json,
    )
}
