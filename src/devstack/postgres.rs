//! Creates the Postgres cluster on first use, and starts it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

use super::folder::{Endpoint, private_dir};
use super::process::{Launcher, Process, Program};

pub(super) const SUPERUSER: &str = "postgres";
pub(super) const DATABASE: &str = "memward";

const INITDB: Program = Program {
    name: "initdb",
    file: "initdb",
    stop: &[Signal::SIGTERM],
};

const SERVER: Program = Program {
    name: "Postgres",
    file: "postgres",
    // TERM alone waits for clients to leave. INT does not, but a background job starts with it
    // ignored, so alone it could be lost before Postgres has set its handlers.
    stop: &[Signal::SIGTERM, Signal::SIGINT],
};

const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=256MB",
    "work_mem=16MB",
    "maintenance_work_mem=256MB",
    "random_page_cost=1.1",
    "jit=off",
    // Not /dev/shm: a container has only 64 MB there, and `nobody` is not ours alone.
    "dynamic_shared_memory_type=mmap",
    // Statements and error details can quote passwords and stored text.
    "log_min_error_statement=panic",
    "log_error_verbosity=terse",
];

const DISPOSABLE_SETTINGS: &[&str] = &[
    "fsync=off",
    "synchronous_commit=off",
    "full_page_writes=off",
    "max_connections=400",
];

/// Starts the server and waits until the database `memward` accepts connections.
pub(super) async fn start(launcher: &Launcher<'_>, durable: bool) -> Result<Process> {
    let folder = launcher.folder;
    let cluster = folder.path.join("postgres");
    if !cluster.exists() {
        create_cluster(launcher, &cluster, durable).await?;
    }
    // No server of this folder is alive, but Postgres would refuse to start if the id in this
    // file now belonged to some other process.
    let _ = fs::remove_file(cluster.join("postmaster.pid"));

    let endpoint = &folder.endpoints.postgres;
    let extra = if durable { &[] } else { DISPOSABLE_SETTINGS };
    let mut server = launcher.spawn(&SERVER, |command| {
        command
            .arg("-D")
            .arg(&cluster)
            .args(["-p", &endpoint.port.to_string()])
            .args(SETTINGS.iter().chain(extra).flat_map(|s| ["-c", s]))
    })?;
    server.logged("is ready to accept connections").await?;
    create_database(endpoint).await.with_context(|| {
        format!(
            "cannot prepare the database. If the password of `{SUPERUSER}` has changed, put it in \
             endpoints.json in {}, or delete the data folder to start with no data",
            folder.path.display()
        )
    })?;
    Ok(server)
}

/// Builds the cluster aside and moves it into place, so that one that exists is whole.
async fn create_cluster(launcher: &Launcher<'_>, cluster: &Path, durable: bool) -> Result<()> {
    let folder = launcher.folder;
    eprintln!("Creating the database in {}", cluster.display());
    let drafts = folder.path.join("initdb");
    // A name of its own keeps this attempt clear of a killed one's helper that is still ending.
    let _ = fs::remove_dir_all(&drafts);
    let draft = private_dir(&drafts.join(uuid::Uuid::new_v4().to_string()))?;
    folder.account.take(&draft)?;
    let password = folder.write("initdb/password", &folder.endpoints.postgres.password)?;

    let initdb = launcher.spawn(&INITDB, |command| {
        command
            .arg("--pgdata")
            .arg(&draft)
            .arg("--pwfile")
            .arg(&password)
            .args(["--username", SUPERUSER, "--auth=scram-sha-256"])
            .args(["--encoding=UTF8", "--locale=C", "--no-instructions"])
            .args(["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]);
        if !durable {
            // Stretching adds nothing to a random password, and slows each test's connections.
            command.args(["--no-sync", "--set=scram_iterations=1"]);
        }
        command
    })?;
    initdb.finished().await?;
    fs::rename(&draft, cluster)?;
    let _ = fs::remove_dir_all(&drafts);
    Ok(())
}

async fn create_database(endpoint: &Endpoint) -> sqlx::Result<()> {
    let mut connection = PgConnectOptions::new_without_pgpass()
        .host("127.0.0.1")
        .port(endpoint.port)
        .ssl_mode(PgSslMode::Disable)
        .username(SUPERUSER)
        .password(&endpoint.password)
        .database("postgres")
        .connect()
        .await?;
    let found = sqlx::query("SELECT FROM pg_database WHERE datname = $1")
        .bind(DATABASE)
        .fetch_optional(&mut connection)
        .await?;
    if found.is_none() {
        let create = AssertSqlSafe(format!("CREATE DATABASE {DATABASE}"));
        sqlx::query(create).execute(&mut connection).await?;
    }
    connection.close().await
}
