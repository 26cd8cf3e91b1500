//! One Postgres and one Redis for the whole test run, and a database for each test.

use memward::admin::Logins;
use std::{
    any::Any,
    path::PathBuf,
    sync::{LazyLock, Mutex},
};
use url::Url;

use memward::{
    admin::{distribute, migrate},
    devstack::{Options, Stack},
    embed::Embedder,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use testcontainers::{
    GenericImage, ImageExt,
    core::{IntoContainerPort, WaitFor},
    runners::AsyncRunner,
};
use tokio::{runtime::Runtime, sync::OnceCell};
use uuid::Uuid;

/// Each test's own runtime ends with it, so what is shared lives on this one.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static BACKEND: OnceCell<Result<Backend, String>> = OnceCell::const_new();
static SERVERS: Mutex<Option<Box<dyn Any + Send>>> = Mutex::new(None);

const WORKERS: &str = "MEMWARD_TEST_CITUS_WORKERS";

struct Backend {
    superuser_url: String,
    redis_url: String,
    password: String,
}

pub fn cache_dir() -> PathBuf {
    std::env::var_os("MEMWARD_CACHE_DIR")
        .map_or_else(|| dirs::cache_dir().unwrap().join("memward"), PathBuf::from)
}

/// The built-in embedder, loaded once.
pub async fn embedder() -> Embedder {
    static EMBEDDER: OnceCell<Embedder> = OnceCell::const_new();
    let load = async || {
        Embedder::builtin(&cache_dir().join("models").join(Embedder::BUILTIN_MODEL))
            .await
            .unwrap()
    };
    EMBEDDER.get_or_init(load).await.clone()
}

async fn backend() -> &'static Backend {
    let start = async || {
        RUNTIME
            .spawn(start())
            .await
            .map_err(|error| error.to_string())
    };
    BACKEND
        .get_or_init(start)
        .await
        .as_ref()
        .expect("the servers start")
}

async fn start() -> Backend {
    let (superuser_url, redis_url, servers) = match std::env::var("MEMWARD_TEST_BACKEND").as_deref()
    {
        Err(_) => dev_stack().await,
        Ok("containers") => containers().await,
        Ok("external") => external(),
        Ok(other) => {
            panic!("MEMWARD_TEST_BACKEND is `containers`, `external` or unset, not `{other}`")
        }
    };
    *SERVERS.lock().unwrap() = Some(servers);
    stop_servers_at_exit();

    // The owner is no superuser, as on managed Postgres.
    let backend = Backend {
        superuser_url,
        redis_url,
        password: Uuid::new_v4().simple().to_string(),
    };
    let to_move_shards = if is_citus() { "BYPASSRLS" } else { "" };
    let role = format!(
        "CREATE ROLE owner LOGIN CREATEROLE {to_move_shards} PASSWORD '{}'",
        backend.password
    );
    run_everywhere(&backend.superuser_url, &role).await;
    let template = backend.create("migrated".into(), "template0").await;
    run_everywhere(&template.superuser_url, "CREATE EXTENSION vector").await;
    template.join_workers().await;
    let (owner_url, gateway_url, model) = (
        template.owner_url,
        template.gateway_url,
        embedder().await.model().clone(),
    );
    // The migration's future is not provably `Send`, so it gets a thread.
    let migrating = move || {
        RUNTIME.block_on(async {
            migrate(&owner_url, &Logins::of(&gateway_url), &model).await?;
            if is_citus() {
                distribute(&owner_url).await?;
            }
            anyhow::Ok(())
        })
    };
    tokio::task::spawn_blocking(migrating)
        .await
        .unwrap()
        .unwrap();
    if is_citus() {
        // Citus keeps a worker of its own in each database, and a template must be left alone.
        run_everywhere(
            &backend.superuser_url,
            "ALTER DATABASE migrated ALLOW_CONNECTIONS false",
        )
        .await;
        run_everywhere(
            &backend.superuser_url,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'migrated'",
        )
        .await;
    }
    backend
}

async fn dev_stack() -> (String, String, Box<dyn Any + Send>) {
    let folder = tempfile::tempdir().unwrap();
    let options = Options {
        data_dir: folder.path().into(),
        cache_dir: cache_dir(),
        durable: false,
    };
    let stack = Stack::start(&options).await.unwrap();
    (
        stack.admin_database_url(),
        stack.redis_url(),
        Box::new((stack, folder)),
    )
}

async fn containers() -> (String, String, Box<dyn Any + Send>) {
    let password = Uuid::new_v4().simple().to_string();
    let postgres = GenericImage::new("pgvector/pgvector", "0.8.6-pg16")
        .with_exposed_port(5432.tcp())
        // The image starts a server for its own set-up first, which listens on no TCP port.
        .with_wait_for(WaitFor::message_on_stdout(
            "PostgreSQL init process complete",
        ))
        .with_wait_for(WaitFor::message_on_stderr(
            "database system is ready to accept connections",
        ))
        .with_env_var("POSTGRES_PASSWORD", &password)
        .with_cmd(["postgres", "-c", "fsync=off", "-c", "max_connections=400"]);
    let redis = GenericImage::new("redis", "7.4.2")
        .with_exposed_port(6379.tcp())
        .with_wait_for(WaitFor::message_on_stdout("Ready to accept connections"));
    let (postgres, redis) = (
        postgres.start().await.unwrap(),
        redis.start().await.unwrap(),
    );
    let host = postgres.get_host().await.unwrap();
    (
        format!(
            "postgres://postgres:{password}@{host}:{}/postgres",
            postgres.get_host_port_ipv4(5432).await.unwrap()
        ),
        format!(
            "redis://{host}:{}",
            redis.get_host_port_ipv4(6379).await.unwrap()
        ),
        Box::new((postgres, redis)),
    )
}

/// Servers that somebody else started. The run leaves roles and databases, so it needs a new cluster.
fn external() -> (String, String, Box<dyn Any + Send>) {
    let url = |name| std::env::var(name).unwrap_or_else(|_| panic!("`external` needs {name}"));
    (
        url("MEMWARD_TEST_POSTGRES_URL"),
        url("MEMWARD_TEST_REDIS_URL"),
        Box::new(()),
    )
}

/// Statics are never dropped, and the test harness has no hook for the end of a run.
#[allow(unsafe_code)]
fn stop_servers_at_exit() {
    extern "C" fn stop() {
        let servers = SERVERS.lock().ok().and_then(|mut servers| servers.take());
        // The exiting thread has already lost its thread-locals.
        let _ = std::thread::spawn(|| RUNTIME.block_on(async { drop(servers) })).join();
    }
    // SAFETY: `stop` takes nothing, cannot unwind, and lives as long as the process.
    assert_eq!(unsafe { nix::libc::atexit(stop) }, 0);
}

/// Whether the run is against a coordinator of Citus and its workers.
pub fn is_citus() -> bool {
    std::env::var_os(WORKERS).is_some()
}

/// This URL, and then the same for each worker.
pub fn nodes(url: &str) -> Vec<String> {
    let workers = std::env::var(WORKERS).unwrap_or_default();
    let at = |worker: &str| {
        let (host, port) = worker.rsplit_once(':').expect("a worker is HOST:PORT");
        let mut url = Url::parse(url).unwrap();
        url.set_host(Some(host)).unwrap();
        url.set_port(Some(port.parse().unwrap())).unwrap();
        url.to_string()
    };
    [url.to_owned()]
        .into_iter()
        .chain(workers.split_terminator(',').map(at))
        .collect()
}

pub async fn run(url: &str, statements: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statements))
        .execute(&mut connection)
        .await
        .unwrap();
    connection.close().await.unwrap();
}

pub async fn run_everywhere(url: &str, statements: &str) {
    for node in nodes(url) {
        run(&node, statements).await;
    }
}

/// The ways into one test's database.
#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub superuser_url: String,
    pub owner_url: String,
    /// A login that can do nothing but become `app_user`.
    pub gateway_url: String,
    pub redis_url: String,
}

impl Backend {
    async fn create(&self, name: String, template: &str) -> Database {
        run_everywhere(
            &self.superuser_url,
            &format!("CREATE DATABASE {name} TEMPLATE {template} OWNER owner"),
        )
        .await;
        if is_citus() && template == "migrated" {
            // A copy does not have its template's rights.
            run_everywhere(&self.superuser_url, &format!("REVOKE CONNECT ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO app_user, gateway")).await;
        }
        let url = |login: Option<&str>| {
            let mut url = Url::parse(&self.superuser_url).unwrap();
            url.set_path(&name);
            if let Some(login) = login {
                url.set_username(login)
                    .and_then(|()| url.set_password(Some(&self.password)))
                    .unwrap();
            }
            url.to_string()
        };
        Database {
            superuser_url: url(None),
            owner_url: url(Some("owner")),
            gateway_url: url(Some("gateway")),
            redis_url: self.redis_url.clone(),
            name,
        }
    }
}

impl Database {
    /// A copy of the migrated database.
    pub async fn migrated() -> Self {
        backend()
            .await
            .create(format!("test_{}", Uuid::new_v4().simple()), "migrated")
            .await
            .pooled()
    }

    /// Puts a pooler on the same host, if one is named, before both logins that a gateway may use.
    fn pooled(mut self) -> Self {
        if let Ok(port) = std::env::var("MEMWARD_TEST_POOLER_PORT") {
            let port = port.parse().expect("MEMWARD_TEST_POOLER_PORT is a port");
            for direct in [&mut self.gateway_url, &mut self.superuser_url] {
                let mut url = Url::parse(direct).unwrap();
                url.set_port(Some(port)).unwrap();
                *direct = url.into();
            }
        }
        self
    }

    /// A database with nothing in it, not even pgvector.
    pub async fn empty() -> Self {
        backend()
            .await
            .create(format!("test_{}", Uuid::new_v4().simple()), "template0")
            .await
    }

    /// Installs Citus on every node and gives the coordinator its workers, if the run has any.
    pub async fn join_workers(&self) {
        if is_citus() {
            run_everywhere(&self.superuser_url, "CREATE EXTENSION citus").await;
            for (nth, node) in nodes(&self.superuser_url).iter().enumerate() {
                let (node, add) = (
                    Url::parse(node).unwrap(),
                    if nth == 0 {
                        "citus_set_coordinator_host"
                    } else {
                        "citus_add_node"
                    },
                );
                run(
                    &self.superuser_url,
                    &format!(
                        "SELECT {add}('{}', {})",
                        node.host_str().unwrap(),
                        node.port().unwrap()
                    ),
                )
                .await;
            }
        }
    }

    /// Frees its disk space in the background.
    pub fn discard(&self) {
        let drop = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        RUNTIME.spawn(async move {
            for node in nodes(&backend().await.superuser_url) {
                if let Ok(mut connection) = PgConnection::connect(&node).await {
                    // The run may end first, and then the whole folder goes.
                    let _ = sqlx::query(AssertSqlSafe(drop.as_str()))
                        .execute(&mut connection)
                        .await;
                }
            }
        });
    }
}
