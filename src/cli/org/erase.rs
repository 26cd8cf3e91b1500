//! `memward org erase`, and the two commands that carry erasures across a restore.

use std::collections::BTreeMap;
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use uuid::Uuid;

use crate::admin;
use crate::cli::dev_file::DevFile;
use crate::cli::print_record;
use crate::cli::settings::Database;
use crate::erasure::{self, Past};
use crate::error::Code;
use crate::request::current_org;
use crate::tenant::{SecretKeys, Tenancy};

#[derive(clap::Args)]
pub struct Erase {
    /// The org's id, as `memward org list` shows it
    id: Uuid,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    stores: Stores,
}

#[derive(clap::Args)]
pub struct Receipts {
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Repeat {
    /// Receipts as JSON Lines, each with `org`, `id`, `kind` and `subject`
    file: PathBuf,
    /// The gateway's secret keys, without which a receipt names nobody
    #[arg(
        long,
        env = "MEMWARD_SECRET_KEYS",
        hide_env_values = true,
        value_name = "KEYS"
    )]
    secret_keys: String,
    #[command(flatten)]
    stores: Stores,
}

#[derive(clap::Args)]
struct Stores {
    /// The gateway's Redis [default: that of `memward dev`, if no URL is given]
    #[arg(
        long,
        env = "MEMWARD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    redis_url: Option<String>,
    #[command(flatten)]
    database: Database,
}

impl Stores {
    async fn open(&self, secret_keys: SecretKeys) -> anyhow::Result<Tenancy> {
        let database = &self.database;
        let is_dev = database.admin_database_url.is_none() && database.database_url.is_none();
        let redis_url = match &self.redis_url {
            None if is_dev => DevFile::read()?.map(|dev| dev.redis_url),
            given => given.clone(),
        };
        database.tenancy_with(redis_url, secret_keys).await
    }
}

pub async fn erase(args: Erase) -> anyhow::Result<()> {
    let tenancy = args.stores.open(SecretKeys::default()).await?;
    let tenant = tenancy.system(args.id);
    let found = current_org(&tenant.read()).await;
    match found {
        Ok(org) if !args.yes => confirm(&org.name)?,
        Err(error) if error.code != Code::NotFound => return Err(error.into()),
        // One that is gone may still have a receipt to show.
        _ => {}
    }
    let receipt = erasure::org(&tenant).await?;
    tenancy.close().await;
    print_record(&serde_json::to_value(&receipt)?, args.json)
}

fn confirm(name: &str) -> anyhow::Result<()> {
    ensure!(
        stdin().is_terminal(),
        "erasing {name:?} cannot be undone; pass --yes to confirm"
    );
    eprint!("Erasing {name:?} cannot be undone. Type its name to go on: ");
    let mut typed = String::new();
    stdin().read_line(&mut typed)?;
    ensure!(
        typed.trim() == name.trim(),
        "that is not its name; nothing was erased"
    );
    Ok(())
}

pub async fn receipts(Receipts { database }: Receipts) -> anyhow::Result<()> {
    for receipt in admin::receipts(&database.admin_url()?).await? {
        print_record(&serde_json::to_value(receipt)?, true)?;
    }
    Ok(())
}

pub async fn repeat(args: Repeat) -> anyhow::Result<()> {
    let file = args.file.display();
    let lines =
        std::fs::read_to_string(&args.file).with_context(|| format!("cannot read {file}"))?;
    let mut by_org = BTreeMap::<Uuid, Vec<Past>>::new();
    for past in serde_json::Deserializer::from_str(&lines).into_iter::<Past>() {
        let past =
            past.with_context(|| format!("{file} is not a file of receipts; nothing was erased"))?;
        by_org.entry(past.org).or_default().push(past);
    }

    let tenancy = args.stores.open(args.secret_keys.parse()?).await?;

    for (org, past) in by_org {
        let repeated = erasure::repeat(&tenancy.system(org), &past).await;
        for receipt in
            repeated.with_context(|| format!("cannot repeat the erasures of org {org}"))?
        {
            print_record(&serde_json::to_value(receipt)?, true)?;
        }
    }
    tenancy.close().await;

    Ok(())
}
