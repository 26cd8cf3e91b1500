//! One Postgres and one Redis for the whole test run, and a database for each test.

use memward::admin::Logins;
use std::{
    any::Any,
    path::PathBuf,
    sync::{LazyLock, Mutex},
};

use memward::{
    admin::migrate,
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
    run(
        &backend.superuser_url,
        format!(
            "CREATE ROLE owner LOGIN CREATEROLE PASSWORD '{}'",
            backend.password
        ),
    )
    .await;
    let template = backend.create("migrated".into(), "template0").await;
    run(&template.superuser_url, "CREATE EXTENSION vector".into()).await;
    let (owner_url, gateway_url, model) = (
        template.owner_url,
        template.gateway_url,
        embedder().await.model().clone(),
    );
    // The migration's future is not provably `Send`, so it gets a thread.
    let migrating =
        move || RUNTIME.block_on(migrate(&owner_url, &Logins::of(&gateway_url), &model));
    tokio::task::spawn_blocking(migrating)
        .await
        .unwrap()
        .unwrap();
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

async fn run(url: &str, statement: String) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::query(AssertSqlSafe(statement))
        .execute(&mut connection)
        .await
        .unwrap();
    connection.close().await.unwrap();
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
        run(
            &self.superuser_url,
            format!("CREATE DATABASE {name} TEMPLATE {template} OWNER owner"),
        )
        .await;
        let url = |login: Option<&str>| {
            let mut url = url::Url::parse(&self.superuser_url).unwrap();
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
                let mut url = url::Url::parse(direct).unwrap();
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

    /// Frees its disk space in the background.
    pub fn discard(&self) {
        let drop = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        RUNTIME.spawn(async move {
            if let Ok(mut connection) = PgConnection::connect(&backend().await.superuser_url).await
            {
                // The run may end first, and then the whole folder goes.
                let _ = sqlx::query(AssertSqlSafe(drop))
                    .execute(&mut connection)
                    .await;
            }
        });
    }
}
