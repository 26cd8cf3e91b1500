//! A gateway on a database of its own, and the back doors that tests inspect it through.

use axum::Router;
use memward::{
    access::{
        keys::{self, NewKey},
        operators, orgs,
    },
    embed::Embedder,
    gateway::Gateway,
    tenant::{
        AccessSettings, ActorId, Binding, OPERATORS, OrgSettings, Reach, Scopes, TenancySettings,
    },
};
use redis::{AsyncCommands, aio::MultiplexedConnection};
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgPool, postgres::PgPoolOptions};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Client, Database, embedder, is_citus};

/// Who the gateway logs in to Postgres as.
#[derive(Clone, Copy, Default)]
pub enum Login {
    #[default]
    Unprivileged,
    Superuser,
}

/// How a test's gateway differs from the usual one.
#[derive(Default)]
pub struct Options {
    pub login: Login,
    pub pool_size: Option<usize>,
    pub search_memory_mb: Option<u32>,
    pub redis_url: Option<String>,
    pub embedder: Option<Embedder>,
    pub analyzer: memward::pii::Analyzer,
    pub llm: Option<memward::llm::Llm>,
    pub http: memward::http::Settings,
    pub access: AccessSettings,
    pub secret_keys: Option<String>,
}

/// Background jobs run only when a test asks, so that it can look between the steps.
pub struct App {
    pub gateway: Gateway,
    pub database: Database,
    /// Connected as a superuser, which row-level security does not stop.
    pub admin: PgPool,
    router: Router,
    is_replica: bool,
    /// Each cache token that [`Self::cached`] has ever seen, with its memory.
    tokens: std::sync::Mutex<std::collections::HashSet<(Uuid, Uuid)>>,
}

impl App {
    pub const SECRET_KEYS: &str = "a secret for tests that has 32 characters or more";

    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        Self::on(Database::migrated().await, options).await
    }

    pub async fn on(database: Database, options: Options) -> Self {
        Self::open(database, options, false).await
    }

    /// Another gateway on the same database.
    pub async fn replica(&self, options: Options) -> Self {
        Self::open(self.database.clone(), options, true).await
    }

    async fn open(database: Database, options: Options, is_replica: bool) -> Self {
        let settings = TenancySettings {
            database_url: match options.login {
                Login::Unprivileged => database.gateway_url.clone(),
                Login::Superuser => database.superuser_url.clone(),
            },
            pool_size: options.pool_size.unwrap_or(8),
            redis_url: Some(
                options
                    .redis_url
                    .unwrap_or_else(|| database.redis_url.clone()),
            ),
            secret_keys: options
                .secret_keys
                .as_deref()
                .unwrap_or(Self::SECRET_KEYS)
                .parse()
                .unwrap(),
            access: options.access,
            search_memory_mb: options
                .search_memory_mb
                .unwrap_or(memward::tenant::DEFAULT_SEARCH_MEMORY_MB),
        };
        // The gateway's errors show beside a failing test. Only the first call takes effect.
        let _ = tracing_subscriber::fmt()
            .with_env_filter("memward=warn")
            .with_test_writer()
            .try_init();
        let mut gateway = Gateway::open(
            settings,
            options.embedder.unwrap_or(embedder().await),
            options.analyzer,
            options.llm,
        )
        .await
        .unwrap();
        gateway.http = options.http;
        let admin = PgPoolOptions::new()
            .max_connections(3)
            // Citus then takes the tests' own triggers, and their joins across orgs.
.after_connect(|connection, _| Box::pin(async {
  let set = "SET citus.enable_unsafe_triggers = on; SET citus.enable_repartition_joins = on";
  sqlx::raw_sql(set).execute(connection).await.map(drop) }))
.connect_lazy(&database.superuser_url)
            .unwrap();
        Self {
            router: gateway.router(),
            gateway,
            database,
            admin,
            is_replica,
            tokens: Default::default(),
        }
    }

    /// A new org, as the holder of its first key.
    pub async fn org(&self, name: &str) -> Client {
        let key = orgs::create(
            &self.gateway.tenancy.system(Uuid::new_v4()),
            name,
            &OrgSettings::default(),
        )
        .await
        .unwrap();
        self.client(key.org, &key.reveal())
    }

    /// A new org and an agent in it.
    pub async fn org_with_agent(&self) -> (Client, String) {
        let org = self.org("org").await;
        let agent = org.create_agent("agent").await;
        (org, agent)
    }

    /// Another key of an org. No scopes means all of them.
    pub async fn key(
        &self,
        of: &Client,
        scopes: &[&str],
        agent: Option<&str>,
        actor: Option<&str>,
    ) -> Client {
        let names: Vec<String> = scopes.iter().map(|&scope| scope.into()).collect();
        let new = NewKey {
            name: "test".into(),
            reach: Reach {
                scopes: if scopes.is_empty() {
                    Scopes::of_an_org()
                } else {
                    Scopes::parse(&names).unwrap()
                },
                binding: Binding {
                    agent: agent.map(|id| id.parse().unwrap()),
                    actor: actor.map(|id| ActorId::parse("actor", id).unwrap()),
                },
                ..Reach::default()
            },
        };
        Client {
            is_bound: actor.is_some(),
            ..self.client(
                of.org,
                &keys::create(&self.gateway.tenancy.system(of.org), &new)
                    .await
                    .unwrap()
                    .secret
                    .reveal(),
            )
        }
    }

    /// An operator's key for `person`.
    pub async fn operator(&self, person: &str, scopes: &[&str]) -> Client {
        let names: Vec<String> = scopes.iter().map(|&scope| scope.into()).collect();
        let new = NewKey {
            name: "test".into(),
            reach: Reach::of(Scopes::of_operators().pick(&names).unwrap()),
        };
        let made =
            operators::create_key(&self.gateway.tenancy.system(OPERATORS), person, &new).await;
        self.client(OPERATORS, &made.unwrap().secret.reveal())
    }

    /// A caller of this gateway with any credential.
    pub fn client(&self, org: Uuid, key: &str) -> Client {
        Client {
            router: self.router.clone(),
            org,
            key: key.into(),
            is_bound: false,
            headers: Vec::new(),
            peer: None,
        }
    }

    /// Serves on loopback until the test ends, and returns the URL of `/graphql`.
    pub async fn listen(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/graphql", listener.local_addr().unwrap());
        tokio::spawn(memward::http::serve(
            listener,
            self.router.clone(),
            CancellationToken::new(),
        ));
        url
    }

    /// Runs statements as a superuser.
    pub async fn sql(&self, statements: &str) {
        // Citus takes several changes of the schema in one message only inside a block.
        let is_ddl = ["ALTER ", "CREATE ", "DROP "]
            .iter()
            .any(|word| statements.starts_with(word));
        let statements = if is_ddl && is_citus() {
            format!("DO $block$ BEGIN {statements}; END $block$")
        } else {
            statements.to_owned()
        };
        sqlx::raw_sql(AssertSqlSafe(statements))
            .execute(&self.admin)
            .await
            .unwrap();
    }

    /// The one value that a query gives a superuser.
    pub async fn value(&self, query: &str) -> Value {
        let query = AssertSqlSafe(format!("SELECT coalesce(to_jsonb(({query})), 'null')"));
        sqlx::query_scalar(query)
            .fetch_one(&self.admin)
            .await
            .unwrap()
    }

    /// The names of the tables that hold tenant data.
    pub async fn tenant_tables(&self) -> Vec<String> {
        let tables = "SELECT array_agg(table_name ORDER BY table_name) FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'org_id'";
        serde_json::from_value(self.value(tables).await).unwrap()
    }

    /// The tables in which some row holds `needle`, in any column.
    pub async fn tables_holding(&self, needle: &str) -> Vec<String> {
        let mut holding = Vec::new();
        for table in self.tenant_tables().await {
            let query = AssertSqlSafe(format!(
                "SELECT count(*) > 0 FROM {table} t WHERE strpos(lower(t::text), lower($1)) > 0"
            ));
            if sqlx::query_scalar(query)
                .bind(needle)
                .fetch_one(&self.admin)
                .await
                .unwrap()
            {
                holding.push(table);
            }
        }
        holding
    }

    pub async fn redis(&self) -> MultiplexedConnection {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        redis::Client::open(self.database.redis_url.as_str())
            .unwrap()
            .get_multiplexed_async_connection_with_config(&config)
            .await
            .unwrap()
    }

    /// Every key that Redis has for an org, and every body there that a token ever seen by this call
    /// opens, as one text. All tests share that Redis.
    pub async fn cached(&self, org: Uuid) -> String {
        let live = sqlx::query_as("SELECT id, cache_token FROM memories").fetch_all(&self.admin);
        let live: Vec<(Uuid, Uuid)> = live.await.unwrap();
        self.tokens.lock().unwrap().extend(live);
        let tokens = Vec::from_iter(self.tokens.lock().unwrap().clone());
        let (mut redis, mut all) = (self.redis().await, Vec::new());
        for key in redis
            .keys::<_, Vec<String>>(format!("*{org}*"))
            .await
            .unwrap()
        {
            if key.contains(":hot_memories:") {
                all.extend(redis.zrange::<_, Vec<String>>(&key, 0, -1).await.unwrap());
            }
            all.push(key);
        }
        if !tokens.is_empty() {
            let bodies = self
                .gateway
                .tenancy
                .system(org)
                .cache()
                .bodies(&tokens)
                .await;
            all.extend(
                bodies
                    .into_iter()
                    .flatten()
                    .map(|body| String::from_utf8(body).unwrap()),
            );
        }
        all.join("\n")
    }

    /// Gives every memory postings, as those of a very large agent have.
    pub async fn index_everything(&self) {
        self.sql("UPDATE memories SET indexed = true").await;
    }

    /// One of the rounds in which a gateway checks its working sets.
    pub async fn check_working_sets(&self) {
        memward::memory::search::check_working_sets(
            &self.gateway.tenancy,
            &self.gateway.services.metrics,
        )
        .await;
    }

    /// Runs the background jobs that are due.
    pub async fn catch_up(&self) {
        self.gateway.jobs().catch_up().await.unwrap();
    }

    /// Runs the background jobs as if minutes passed, until the outbox is empty.
    pub async fn settle(&self) {
        for _ in 0..4 {
            self.sql("UPDATE memory_events SET due_at = now()").await;
            self.catch_up().await;
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if !self.is_replica {
            self.database.discard();
        }
    }
}
