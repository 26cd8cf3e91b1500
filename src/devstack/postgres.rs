//! Creates the Postgres cluster on first use, and starts it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use tokio::net::TcpSocket;

use super::folder::{Endpoint, Folder, private_dir};
use super::process::{Process, Program};
use super::programs::Programs;
use super::system::what_to_install;

pub(super) const SUPERUSER: &str = "postgres";
pub(super) const DATABASE: &str = "memward";

const INITDB: Program = Program {
    name: "initdb",
    log: "initdb",
    stop: &[Signal::SIGTERM],
};

const SERVER: Program = Program {
    name: "Postgres",
    log: "postgres",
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
pub(super) async fn start(
    folder: &Folder,
    programs: &Programs,
    reserved: TcpSocket,
    durable: bool,
) -> Result<Process> {
    let cluster = folder.path.join("postgres");
    let is_new = !cluster.exists();
    if is_new {
        create_cluster(folder, programs, &cluster, durable).await?;
    }
    require_same_major(&cluster, programs)?;
    // No server of this folder is alive, but Postgres would refuse to start if the id in this
    // file now belonged to some other process.
    let _ = fs::remove_file(cluster.join("postmaster.pid"));

    let endpoint = &folder.endpoints.postgres;
    let extra = if durable { &[] } else { DISPOSABLE_SETTINGS };
    let executable = programs.postgres_dir.join("postgres");
    let _reserved = folder.hand_over(reserved);
    let mut server = SERVER.spawn(&executable, folder, |command| {
        command
            .arg("-D")
            .arg(&cluster)
            .args(["-p", &endpoint.port.to_string()])
            .args(SETTINGS.iter().chain(extra).flat_map(|s| ["-c", s]))
    })?;
    server.logged("is ready to accept connections").await?;
    let pgvector = prepare(endpoint).await.with_context(|| {
        format!(
            "cannot prepare the database. If the password of `{SUPERUSER}` has changed, put it in \
             endpoints.json in {}, or delete the data folder to start with no data",
            folder.path.display()
        )
    })?;
    let problem = match pgvector {
        Some(version) if is_recent_pgvector(&version) => return Ok(server),
        Some(version) => format!("has pgvector {version}, which is too old"),
        None => "has no pgvector".to_owned(),
    };
    if is_new {
        // It is empty, and would tie the data folder to this version of Postgres.
        drop(server);
        fs::remove_dir_all(&cluster)?;
    }
    let advice = what_to_install(Some(programs.postgres_major));
    bail!("{} {problem}. {advice}", executable.display())
}

fn is_recent_pgvector(version: &str) -> bool {
    let parts = version
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    parts.ge([0, 8])
}

fn require_same_major(cluster: &Path, programs: &Programs) -> Result<()> {
    let file = cluster.join("PG_VERSION");
    let made_by = fs::read_to_string(&file);
    let made_by = made_by.with_context(|| format!("cannot read {}", file.display()))?;
    let (made_by, major) = (made_by.trim(), programs.postgres_major);
    ensure!(
        made_by == major.to_string(),
        "the database in {} was made by Postgres {made_by}, and the one in {} is Postgres {major}. \
         The database is untouched. Put Postgres {made_by} first on PATH and set \
         MEMWARD_DEV_SERVERS=system, or set MEMWARD_DATA_DIR to another folder to start with no data",
        cluster.display(),
        programs.postgres_dir.display()
    );
    Ok(())
}

/// Builds the cluster aside and moves it into place, so that one that exists is whole.
async fn create_cluster(
    folder: &Folder,
    programs: &Programs,
    cluster: &Path,
    durable: bool,
) -> Result<()> {
    eprintln!("Creating the database in {}", cluster.display());
    let drafts = folder.path.join("initdb");
    // A name of its own keeps this attempt clear of a killed one's helper that is still ending.
    let _ = fs::remove_dir_all(&drafts);
    let draft = private_dir(&drafts.join(uuid::Uuid::new_v4().to_string()))?;
    folder.account.take(&draft)?;
    let password = folder.write("initdb/password", &folder.endpoints.postgres.password)?;

    let initdb = INITDB.spawn(&programs.postgres_dir.join("initdb"), folder, |command| {
        command
            .arg("--pgdata")
            .arg(&draft)
            .arg("--pwfile")
            .arg(&password)
            .args(["--username", SUPERUSER, "--auth=scram-sha-256"])
            .args(["--encoding=UTF8", "--locale=C", "--no-instructions"]);
        // Postgres 16 has no builtin provider, and no locale but C is on every system.
        if programs.postgres_major >= 17 {
            command.args(["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]);
        }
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

/// Creates the database if it is missing, and returns the version of pgvector that it can use.
async fn prepare(endpoint: &Endpoint) -> sqlx::Result<Option<String>> {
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
    let pgvector = "SELECT default_version FROM pg_available_extensions WHERE name = 'vector'";
    let pgvector = sqlx::query_scalar(pgvector)
        .fetch_optional(&mut connection)
        .await?;
    connection.close().await?;
    Ok(pgvector)
}
