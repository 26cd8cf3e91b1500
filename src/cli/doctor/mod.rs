//! `memward doctor`.

mod postgres;
mod redis;

use anyhow::{Context, ensure};

use super::{dev_file::DevFile, settings::Database};

#[derive(clap::Args)]
#[command(
    after_help = "Give it the gateway's own settings. It changes nothing, and exits with 1 if a check fails."
)]
pub struct Args {
    /// redis:// or, for TLS, rediss:// URL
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

pub async fn run(
    Args {
        redis_url,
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
    let mut report = Report::default();
    if let Err(error) = postgres::check(&database_url, &mut report).await {
        report.fail(
            &format!("Postgres could not be checked: {error:#}"),
            "mend anything above, check MEMWARD_DATABASE_URL and that it names the primary, and run this again",
        );
    }
    match redis_url {
        None => report.warn("Redis was not checked", "set MEMWARD_REDIS_URL"),
        Some(url) => match redis::check(&url).await {
            Ok(()) => report.pass("Redis stores and returns a value"),
            Err(error) => report.fail(
                &format!("Redis cannot be used: {error:#}"),
                "check MEMWARD_REDIS_URL, and that it names a running primary; for a private CA add ?sslrootcert=FILE",
            ),
        },
    }
    ensure!(
        report.failures == 0,
        "{} of the checks failed",
        report.failures
    );
    Ok(())
}

/// Prints each finding as it is made.
#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn pass(&self, what: &str) {
        println!("ok    {what}");
    }

    fn warn(&self, problem: &str, mend: &str) {
        println!("warn  {problem}\n      mend: {mend}");
    }

    fn fail(&mut self, problem: &str, mend: &str) {
        self.failures += 1;
        println!("FAIL  {problem}\n      mend: {mend}");
    }
}
