//! Redis is down, hung, flushed, or back with old contents. The answers stay the same.

use redis::cmd;
use url::Url;

use super::{
    checks::command,
    load::Load,
    site::{Server, Site, own_servers},
    tenant::Tenant,
};
use crate::support::{Database, Value, eventually, json, vector};

pub async fn until_the_cache_is_used(tenant: &Tenant, server: &Server) {
    let id = tenant.remember_aside("worth caching").await;
    let before = server.counter("cache_hits").await;
    eventually("a body comes from Redis", async || {
        assert_eq!(tenant.content(&id).await, "worth caching");
        server.counter("cache_hits").await > before
    })
    .await;
}

#[tokio::test]
async fn with_redis_down_the_gateway_starts_and_serves() {
    let (site, mut first) = Site::start().await;
    let load = Load::start(&site).await;
    site.redis.cut();
    load.advance(2).await;
    first.until_ready().await;

    first.kill().await;
    let second = site.serve().await;
    second.until_ready().await;
    let ledgers = load.finish().await;
    site.check(&ledgers, &[&first, &second]).await;

    site.redis.restore();

    until_the_cache_is_used(&site.tenants[0], &second).await;
}

#[tokio::test]
async fn a_hung_redis_does_not_add_its_timeout_to_every_request() {
    const READS: u64 = 40;
    let (site, server) = Site::start().await;
    let tenant = &site.tenants[0];
    let id = tenant.remember_aside("read often").await;
    let load = Load::start(&site).await;
    site.redis.hang();
    let timeouts = server.counter("redis_failures").await;
    let misses = server.counter("cache_misses").await;
    for _ in 0..READS {
        assert_eq!(tenant.content(&id).await, "read often");
    }
    load.advance(2).await;
    server.until_ready().await;
    assert!(server.counter("cache_misses").await - misses >= READS);
    // Only calls made before the first timeout wait: at most a few for each writer and job.
    let timeouts = server.counter("redis_failures").await - timeouts;
    assert!(timeouts < READS / 2, "{timeouts} calls waited for Redis");

    site.redis.restore();
    let ledgers = load.finish().await;
    site.check(&ledgers, &[&server]).await;

    until_the_cache_is_used(&site.tenants[0], &server).await;
}

#[tokio::test]
async fn a_flushed_redis_or_an_old_snapshot_brings_back_no_text() {
    let folder = tempfile::tempdir().unwrap();
    let servers = own_servers(&folder, false).await;
    let url = servers.redis_url();
    let database = Database {
        redis_url: url.clone(),
        ..Database::migrated().await
    };
    let (site, server) = Site::on(database, true).await;
    let load = Load::start(&site).await;
    command::<()>(&url, &cmd("FLUSHALL")).await;
    load.advance(2).await;

    let tenant = &site.tenants[0];
    let forgotten = tenant.remember_aside("old secret").await;
    let revised = tenant.remember_aside("old address").await;
    let mut both_cached = cmd("EXISTS");
    both_cached.arg(tenant.cache_key(&forgotten));
    both_cached.arg(tenant.cache_key(&revised));
    eventually("both are cached", async || {
        tokio::join!(tenant.content(&forgotten), tenant.content(&revised));
        command::<usize>(&url, &both_cached).await == 2
    })
    .await;
    command::<()>(&url, &cmd("SAVE")).await;

    let change = "mutation($id: ID!, $input: UpdateMemoryInput!) { forget(id: $id) updateMemory(input: $input) { id } }";
    let input = json!({"id": revised, "content": "new address", "embedding": vector(1)});
    tenant
        .ask(change, json!({"id": forgotten, "input": input}))
        .await;
    load.advance(2).await;
    let unswept = format!(
        "SELECT count(*) FROM memory_events WHERE sweeps < 2 AND memory_id IN ('{forgotten}', '{revised}')"
    );
    eventually("no eviction is left to hide a fault", async || {
        site.count(&unswept).await == 0
    })
    .await;

    // Redis saves nothing as it stops, and loads the snapshot as it starts.
    site.redis.cut();
    drop(servers);
    let servers = own_servers(&folder, false).await;
    assert_eq!(
        command::<usize>(&servers.redis_url(), &both_cached).await,
        2
    );
    let password = Url::parse(&url).unwrap().password().unwrap().to_owned();
    let mut same_password = cmd("CONFIG");
    same_password.arg(&["SET", "requirepass", &password]);
    command::<()>(&servers.redis_url(), &same_password).await;
    site.redis.move_to(&servers.redis_url());
    site.redis.restore();

    until_the_cache_is_used(&site.tenants[0], &server).await;
    assert_eq!(tenant.content(&forgotten).await, Value::Null);
    assert_eq!(tenant.content(&revised).await, "new address");
    site.check(&load.finish().await, &[&server]).await;
}
