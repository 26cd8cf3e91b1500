//! Finds the Postgres and the Redis that the user has installed.

use std::env::{consts::OS, split_paths};
use std::ffi::OsStr;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, anyhow, bail};

use super::programs::{Programs, ask, major_version};

const OLDEST_POSTGRES: u32 = 16;
/// The first Valkey is 7.2.
const OLDEST_REDIS: u32 = 7;

/// Takes the first of each on `path` that is recent enough.
pub(super) async fn find(path: &OsStr) -> Result<Programs> {
    let mut servers = on_path(path, &["postgres"]);
    // Debian keeps the server's programs off PATH.
    for pg_config in on_path(path, &["pg_config"]) {
        if let Ok(folder) = ask(&pg_config, "--bindir").await {
            servers.push(Path::new(&folder).join("postgres"));
        }
    }
    servers.retain(|server| server.is_file() && server.with_file_name("initdb").is_file());
    let postgres = first_recent("Postgres", servers, OLDEST_POSTGRES).await;
    let servers = on_path(path, &["redis-server", "valkey-server"]);
    let redis = first_recent("Redis or Valkey", servers, OLDEST_REDIS).await;

    match (postgres, redis) {
        (Ok((postgres, postgres_major)), Ok((redis, _))) => {
            eprintln!("Using {} and {}", postgres.display(), redis.display());
            Ok(Programs {
                postgres_dir: postgres.parent().unwrap_or(&postgres).into(),
                postgres_major,
                redis,
            })
        }
        (postgres, redis) => {
            let problems = [postgres.err(), redis.err()].into_iter().flatten();
            let problems = Vec::from_iter(problems.map(|problem| format!("{problem:#}")));
            bail!("{}. {}", problems.join("; "), what_to_install(None))
        }
    }
}

/// Links are not followed: Debian's `redis-server` is one, to a program that goes by its name.
fn on_path(path: &OsStr, names: &[&str]) -> Vec<PathBuf> {
    let folders = split_paths(path).filter_map(|folder| absolute(folder).ok());
    let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    files.filter(|file| file.is_file()).collect()
}

/// A server and its major version, or what is wrong with the first one.
async fn first_recent(name: &str, servers: Vec<PathBuf>, oldest: u32) -> Result<(PathBuf, u32)> {
    let mut problem = None;
    for server in servers {
        let flaw = match major_version(&server).await {
            Ok(major) if major >= oldest => return Ok((server, major)),
            Ok(major) => anyhow!(
                "{} is version {major}, and {oldest} or later is needed",
                server.display()
            ),
            Err(error) => error,
        };
        problem.get_or_insert(flaw);
    }
    Err(problem.unwrap_or_else(|| anyhow!("there is no {name} server on PATH")))
}

/// The packages for this system, with this major version of Postgres if it matters.
pub(super) fn what_to_install(postgres_major: Option<u32>) -> String {
    let major = postgres_major.unwrap_or(18);
    let packages = if OS == "macos" {
        format!(
            "With Homebrew:\n  brew install postgresql@{major} pgvector redis\n  \
             export PATH=\"$(brew --prefix postgresql@{major})/bin:$PATH\""
        )
    } else {
        format!(
            "On Debian or Ubuntu, with the PostgreSQL project's apt repository:\n  \
             sudo apt install postgresql-{major} postgresql-{major}-pgvector redis-server\n  \
             export PATH=\"/usr/lib/postgresql/{major}/bin:$PATH\""
        )
    };
    format!(
        "memward needs Postgres {OLDEST_POSTGRES} or later with pgvector 0.8 or later, and Redis \
         {OLDEST_REDIS} or later or Valkey. {packages}"
    )
}
