//! Installs or finds, and runs, Postgres, pgvector and Redis for `memward dev` and the tests.
//!
//! Needs no package manager, container engine or privileges. See `docs/dev-stack.md`.

mod account;
mod download;
mod folder;
mod install;
mod pins;
mod postgres;
mod process;
mod programs;
mod redis;
mod survivors;
mod system;

use std::path::{Path, PathBuf};

use self::account::Account;
use self::folder::{Endpoint, Folder};
use self::process::Process;
pub use self::programs::Programs;
use self::programs::Source;

/// Where the stack keeps its files, and how it treats them.
#[derive(Clone, Debug)]
pub struct Options {
    /// Holds the database, the passwords and the logs. Serves one stack at a time.
    pub data_dir: PathBuf,
    /// Holds the installed programs. Any number of stacks may share it at once.
    pub cache_dir: PathBuf,
    /// False for tests: gives up safety against power loss for speed, and allows more connections.
    pub durable: bool,
}

/// A running Postgres and Redis, and the lock on their data folder.
///
/// The servers stop when this is dropped, or when the process ends in any way. They do not depend
/// on the thread or the runtime that started them.
pub struct Stack {
    // Fields drop in this order: the folder stays locked until both servers are gone.
    redis: Process,
    postgres: Process,
    folder: Folder,
    programs: Programs,
}

impl Stack {
    /// Installs what is missing, starts both servers and waits until they accept connections.
    ///
    /// Progress goes to standard error. Dropping the future stops whatever it has started.
    pub async fn start(options: &Options) -> anyhow::Result<Stack> {
        let source = Source::chosen()?;
        let account = Account::for_servers()?;
        let mut folder = Folder::lock(&options.data_dir, account, source).await?;
        let programs = Programs::from(source, &options.cache_dir).await?;
        let [postgres_port, redis_port] = folder.choose_ports()?;

        let postgres = postgres::start(&folder, &programs, postgres_port, options.durable).await?;
        let redis = redis::start(&folder, &programs, redis_port).await?;
        Ok(Stack {
            redis,
            postgres,
            folder,
            programs,
        })
    }

    /// The superuser's URL for the database `memward`, password included.
    pub fn admin_database_url(&self) -> String {
        let Endpoint { port, password } = &self.folder.endpoints.postgres;
        let (user, database) = (postgres::SUPERUSER, postgres::DATABASE);
        format!("postgres://{user}:{password}@127.0.0.1:{port}/{database}")
    }

    /// The URL of Redis, password included.
    pub fn redis_url(&self) -> String {
        let Endpoint { port, password } = &self.folder.endpoints.redis;
        format!("redis://default:{password}@127.0.0.1:{port}")
    }

    /// The folder of `psql`, `pg_dump` and Postgres's other programs.
    pub fn bin_dir(&self) -> &Path {
        &self.programs.postgres_dir
    }

    /// Resolves if a server ends by itself, with an error that names it and its log. Cancel safe.
    pub async fn exited(&mut self) -> anyhow::Error {
        tokio::select! {
            error = self.postgres.exited() => error,
            error = self.redis.exited() => error,
        }
    }

    /// Shuts the servers down cleanly and blocks until they are gone, as dropping does.
    pub fn stop(self) {}
}
