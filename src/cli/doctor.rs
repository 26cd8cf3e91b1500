//! `memward doctor`.

use anyhow::{Context, ensure};

use super::{dev_file::DevFile, settings::Database};
use crate::admin::doctor::{self, Finding};

#[derive(clap::Args)]
#[command(
    after_help = "Give it the gateway's own settings. It changes nothing, and exits with 1 if a check fails."
)]
pub struct Args {
    /// redis:// or, for TLS, rediss:// URL; for a Redis Cluster, that of one node or of several with commas between
    #[arg(
        long,
        env = "MEMWARD_REDIS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    redis_url: Option<String>,
    /// The gateway's secret keys, to check that they are the database's
    #[arg(
        long,
        env = "MEMWARD_SECRET_KEYS",
        hide_env_values = true,
        value_name = "KEYS"
    )]
    secret_keys: Option<String>,
    #[command(flatten)]
    database: Database,
}

pub async fn run(
    Args {
        redis_url,
        secret_keys,
        database,
    }: Args,
) -> anyhow::Result<()> {
    let (database_url, redis_url) = match (
        database.database_url.or(database.admin_database_url),
        redis_url,
    ) {
        (Some(url), redis_url) => (url, redis_url),
        (None, redis_url) => {
            let dev = DevFile::read()?.filter(|_| redis_url.is_none());
            let dev = dev.context(
                "no database to check: set MEMWARD_DATABASE_URL, or start `memward dev`",
            )?;
            (dev.database_url, Some(dev.redis_url))
        }
    };
    let keys = secret_keys.map(|keys| keys.parse()).transpose()?;
    let failures = doctor::check(&database_url, redis_url.as_deref(), keys.as_ref(), print).await;
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

fn print(finding: Finding) {
    match finding {
        Finding::Pass(what) => println!("ok    {what}"),
        Finding::Warning(problem, mend) => println!("warn  {problem}\n      mend: {mend}"),
        Finding::Failure(problem, mend) => println!("FAIL  {problem}\n      mend: {mend}"),
    }
}
