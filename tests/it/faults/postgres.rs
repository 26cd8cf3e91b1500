//! Postgres crashes, or the network to it fails.

use futures::future::join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sqlx::AssertSqlSafe;
use url::Url;

use super::{
    load::{Batch, Load, REMEMBER},
    site::{SHARE, Server, Site, own_servers, succeeds, superuser},
    tenant::code,
};
use crate::support::{Database, eventually, json, memward};

const READ: &str = "{ agents { nodes { id } } }";

/// The gateway is alive and not ready, and says why to readers and writers.
async fn is_unavailable(site: &Site, server: &Server) {
    assert_eq!(server.status("/readyz").await, 503);
    assert_eq!(server.status("/healthz").await, 200);
    let refusals = site.tenants.iter().map(|tenant| async move {
        let write = Batch::new().variables(tenant);
        for (query, variables) in [(READ, json!({})), (REMEMBER, write)] {
            let answer = tenant.send(query, &variables).await.unwrap();
            assert_eq!(code(&answer), "UNAVAILABLE", "{answer}");
        }
    });
    join_all(refusals).await;
}

/// Migrates the database of a new cluster.
async fn migrate(superuser_url: String, redis_url: String) -> Database {
    let mut url = Url::parse(&superuser_url).unwrap();
    // Stretching adds nothing to a random password, and is slow in a debug build.
    let cheap_logins = format!(
        "SET scram_iterations = 1; ALTER ROLE postgres PASSWORD '{0}';
         CREATE ROLE gateway LOGIN NOINHERIT PASSWORD '{0}'",
        url.password().unwrap()
    );
    let statements = sqlx::raw_sql(AssertSqlSafe(cheap_logins));
    statements
        .execute(&superuser(&superuser_url))
        .await
        .unwrap();
    url.set_username("gateway").unwrap();
    let mut migrate = memward(&["migrate", "--admin-database-url", &superuser_url]);
    succeeds(migrate.args(["--database-url", url.as_str()])).await;
    Database {
        name: "memward".into(),
        owner_url: superuser_url.clone(),
        superuser_url,
        gateway_url: url.into(),
        redis_url,
    }
}

#[tokio::test]
async fn a_postgres_crash_loses_no_acknowledged_write() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| std::fs::read_to_string(folder.path().join("stack").join(name)).unwrap();
    let mut servers = own_servers(&folder, true).await;
    // The shared Redis stays up, with all that it cached before the crash.
    let shared = Database::empty().await;
    shared.discard();
    let database = migrate(servers.admin_database_url(), shared.redis_url).await;
    let (mut site, server) = Site::on(database, false).await;
    let load = Load::start(&site).await;

    // This signal ends every process of the server at once, with nothing flushed or checkpointed.
    let postmaster = read("postgres/postmaster.pid");
    let postmaster = postmaster.lines().next().unwrap().parse().unwrap();
    kill(Pid::from_raw(postmaster), Signal::SIGQUIT).unwrap();
    servers.exited().await;
    site.postgres.cut();
    is_unavailable(&site, &server).await;

    drop(servers);
    let servers = own_servers(&folder, true).await;
    assert!(read("postgres.log").contains("automatic recovery in progress"));
    site.admin = superuser(&servers.admin_database_url());
    site.postgres.move_to(&servers.admin_database_url());
    site.postgres.restore();
    server.until_ready().await;
    let ledgers = load.finish().await;
    site.check(&ledgers, &[&server]).await;
    site.until_evicted(&ledgers).await;
}

#[tokio::test]
async fn a_cut_in_the_middle_of_writes_leaves_no_half_batch() {
    let (site, server) = Site::start().await;
    let load = Load::start(&site).await;
    let hold = site.hold_writes().await;
    load.keep_busy();
    site.until_a_write_is_held().await;
    site.postgres.cut();
    is_unavailable(&site, &server).await;
    hold.rollback().await.unwrap();

    site.postgres.restore();
    server.until_ready().await;
    site.check(&load.finish().await, &[&server]).await;
}

#[tokio::test]
async fn callers_do_not_each_wait_for_a_postgres_that_is_silent() {
    const CALLERS: usize = 10 * SHARE;
    let (site, server) = Site::start().await;
    let load = Load::start(&site).await;
    let waits = || {
        let log = server.process.output();
        let is_wait =
            |line: &&str| line.contains("connect to Postgres") && line.contains("no answer");
        log.lines().filter(is_wait).count()
    };
    let earlier = waits();
    site.postgres.hang();
    assert_eq!(server.status("/readyz").await, 503);
    eventually("the gateway has noticed", async || waits() > earlier).await;

    let (before, none) = (waits(), json!({}));
    let callers = (0..CALLERS).map(|_| site.tenants[0].send(READ, &none));
    for answer in join_all(callers).await {
        assert_eq!(code(&answer.unwrap()), "UNAVAILABLE");
    }
    let waited = waits() - before;
    assert!(waited < CALLERS / 2, "{waited} waited out the timeout");
    is_unavailable(&site, &server).await;

    site.postgres.restore();
    server.until_ready().await;
    site.check(&load.finish().await, &[&server]).await;
}
