//! A deployment: a database and a Redis behind proxies, three orgs, and gateway processes.

use std::{
    process::ExitStatus,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, extract::State, http::HeaderMap, routing::post};
use memward::{
    devstack::{Options, Stack},
    embed::Embedder,
};
use nix::sys::signal::Signal;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction, postgres::PgPoolOptions};
use tempfile::TempDir;
use tokio::{net::TcpListener, process::Command, sync::watch};
use uuid::Uuid;

use super::tenant::{Balancer, Tenant};
use crate::support::{
    App, Database, Proxy, Running, Value, cache_dir, eventually, json, memward, text, vector,
};

/// How many connections of a gateway's pool one org may hold.
pub const SHARE: usize = 3;

pub struct Site {
    pub postgres: Proxy,
    pub redis: Proxy,
    pub tenants: Vec<Tenant>,
    pub balancer: Balancer,
    pub embedder: Arc<EmbeddingService>,
    /// Connected as a superuser, and not through the proxy.
    pub admin: PgPool,
    pub database: Database,
    /// Whether the database is on the server that all tests share.
    is_shared: bool,
}

impl Site {
    /// A site on the shared servers, and its first gateway.
    pub async fn start() -> (Self, Server) {
        Self::on(Database::migrated().await, true).await
    }

    pub async fn on(database: Database, is_shared: bool) -> (Self, Server) {
        let mut site = Self {
            postgres: Proxy::to(&database.gateway_url).await,
            redis: Proxy::to(&database.redis_url).await,
            tenants: Vec::new(),
            balancer: Balancer::new(),
            embedder: EmbeddingService::start().await,
            admin: superuser(&database.superuser_url),
            database,
            is_shared,
        };
        let server = site.serve().await;
        for name in ["a", "b", "c"] {
            let org = site.operate(&["org", "create", name]).await;
            let mut tenant = Tenant {
                org: text(&org["id"]),
                key: text(&org["apiKey"]),
                agent: String::new(),
                balancer: site.balancer.clone(),
            };
            tenant.agent = tenant.create_agent().await;
            site.tenants.push(tenant);
        }
        (site, server)
    }

    /// Runs an operator's command, and returns what it printed.
    pub async fn operate(&self, args: &[&str]) -> Value {
        let mut command = memward(args);
        command.args(["--json", "--admin-database-url", &self.database.owner_url]);
        serde_json::from_slice(&succeeds(&mut command).await).unwrap()
    }

    /// Starts one more gateway, and gives it its turn of the requests.
    pub async fn serve(&self) -> Server {
        let mut command = memward(&["serve"]);
        command.envs([
            ("MEMWARD_LISTEN", "127.0.0.1:0"),
            ("MEMWARD_METRICS_LISTEN", "127.0.0.1:0"),
            ("MEMWARD_DATABASE_URL", self.postgres.url.as_str()),
            ("MEMWARD_REDIS_URL", self.redis.url.as_str()),
            ("MEMWARD_SECRET_KEYS", App::SECRET_KEYS),
            ("MEMWARD_POOL_SIZE", (2 * SHARE).to_string().as_str()),
            ("MEMWARD_EMBEDDING_URL", self.embedder.url.as_str()),
            ("MEMWARD_EMBEDDING_MODEL", Embedder::BUILTIN_MODEL),
            ("MEMWARD_EMBEDDING_DIMENSION", "384"),
            ("MEMWARD_EMBEDDING_TIMEOUT", "600"),
            // Tells the gateways apart.
            ("MEMWARD_EMBEDDING_KEY", Uuid::new_v4().to_string().as_str()),
        ]);
        let mut process = Running::spawn(&mut command);
        let listening: Value = serde_json::from_str(&process.line_with("listening").await).unwrap();
        let address = text(&listening["address"]);
        self.balancer.add(&address);
        Server {
            process,
            address,
            metrics: text(&listening["metrics"]),
            balancer: self.balancer.clone(),
        }
    }

    /// The number that a query gives a superuser.
    pub async fn count(&self, query: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(query));
        query.fetch_one(&self.admin).await.unwrap()
    }

    /// Until this ends, a write stops at its audit entry: with its rows written, and not committed.
    pub async fn hold_writes(&self) -> Transaction<'static, Postgres> {
        let mut hold = self.admin.begin().await.unwrap();
        let lock = sqlx::raw_sql("LOCK audit_entries IN SHARE MODE");
        lock.execute(&mut *hold).await.unwrap();
        hold
    }

    pub async fn until_a_write_is_held(&self) {
        let held = "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
                    WHERE datname = current_database() AND relation = 'audit_entries'::regclass AND NOT granted";
        eventually("a write is held", async || self.count(held).await > 0).await;
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.is_shared {
            self.database.discard();
        }
    }
}

pub fn superuser(url: &str) -> PgPool {
    let options = PgPoolOptions::new().max_connections(3);
    options.connect_lazy(url).unwrap()
}

pub async fn succeeds(command: &mut Command) -> Vec<u8> {
    let output = command.output().await.unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    output.stdout
}

/// A Postgres and a Redis that no other test uses. They may get other ports at each start.
pub async fn own_servers(folder: &TempDir, durable: bool) -> Stack {
    let options = Options {
        data_dir: folder.path().into(),
        cache_dir: cache_dir(),
        durable,
    };
    Stack::start(&options).await.unwrap()
}

/// One `memward serve`.
pub struct Server {
    pub process: Running,
    pub address: String,
    metrics: String,
    balancer: Balancer,
}

impl Server {
    pub async fn status(&self, path: &str) -> u16 {
        let request = self
            .balancer
            .http
            .get(format!("http://{}{path}", self.address));
        request.send().await.unwrap().status().as_u16()
    }

    pub async fn until_ready(&self) {
        eventually("it is ready", async || self.status("/readyz").await == 200).await;
    }

    pub async fn counter(&self, name: &str) -> u64 {
        let request = self
            .balancer
            .http
            .get(format!("http://{}/metrics", self.metrics));
        let page = request.send().await.unwrap().text().await.unwrap();
        let prefix = format!("memward_{name}_total ");
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap().parse().unwrap()
    }

    pub async fn kill(&mut self) {
        self.process.signal(Signal::SIGKILL);
        self.ended().await;
    }

    pub async fn ended(&mut self) -> ExitStatus {
        let status = self.process.wait().await;
        self.balancer.remove(&self.address);
        status
    }
}

/// Stands in for the model, which the gateways then need not load. Writers bring their own vectors.
pub struct EmbeddingService {
    url: String,
    /// Each text that was sent, with the key of the gateway that sent it.
    pub received: Mutex<Vec<(String, String)>>,
    /// While this is true, no request is answered.
    pub is_paused: watch::Sender<bool>,
}

impl EmbeddingService {
    async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service = Arc::new(Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            received: Mutex::default(),
            is_paused: watch::Sender::new(false),
        });
        let router = Router::new().route("/v1/embeddings", post(embed));
        tokio::spawn(axum::serve(listener, router.with_state(service.clone())).into_future());
        service
    }
}

async fn embed(
    State(service): State<Arc<EmbeddingService>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Json<Value> {
    let gateway = headers["authorization"].to_str().unwrap();
    let texts = body["input"].as_array().unwrap();
    let sent = texts.iter().map(|sent| (text(sent), gateway.to_owned()));
    service.received.lock().unwrap().extend(sent);
    let mut is_paused = service.is_paused.subscribe();
    is_paused.wait_for(|is_paused| !is_paused).await.unwrap();
    let item = |index| json!({"index": index, "embedding": vector(fastrand::u64(..))});
    Json(json!({"data": (0..texts.len()).map(item).collect::<Vec<_>>()}))
}
