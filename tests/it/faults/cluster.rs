//! Redis is a cluster, which is resharded and loses nodes. The answers stay the same.

use std::ops::Range;

use nix::sys::signal::Signal;

use super::{
    load::Load,
    nodes::{Cluster, Node},
    redis::until_the_cache_is_used,
    site::{Server, Site, succeeds},
    tenant::{Tenant, code},
};
use crate::{
    doctor::doctor,
    support::{App, Database, Options, Uuid, eventually, json, memward},
};

/// The gateway is given one node's URL.
async fn site_on(cluster: &Cluster) -> (Site, Server) {
    let database = Database {
        redis_url: cluster.nodes[0].url(),
        ..Database::migrated().await
    };
    Site::on(database, true).await
}

/// Puts an org on the first primary and another on the second.
async fn two_apart<'a>(cluster: &Cluster, site: &'a Site) -> [&'a Tenant; 2] {
    let [first, second, third] = &site.tenants[..] else {
        panic!("a site has three orgs");
    };
    let is_apart = cluster.slot_of(&first.org).await != cluster.slot_of(&second.org).await;
    let second = if is_apart { second } else { third };
    cluster.place(&first.org, 0).await;
    cluster.place(&second.org, 1).await;
    [first, second]
}

async fn app_on(urls: String) -> App {
    App::with(Options {
        redis_url: Some(urls),
        ..Options::default()
    })
    .await
}

/// Caches a body under each of these ids, in one call, until `node` has that many keys of the org.
async fn store(app: &App, org: Uuid, ids: Range<u128>, node: &Node) {
    let (tenant, ids) = (app.gateway.tenancy.system(org), ids.map(Uuid::from_u128));
    eventually("the bodies are stored", async || {
        let bodies = ids.clone().map(|id| (id, id, b"body".to_vec()));
        tenant.cache().store_bodies(bodies).await;
        node.keys_of(&org.to_string()).await.len() == ids.clone().count()
    })
    .await;
}

#[tokio::test]
async fn a_cluster_that_comes_up_late_or_elsewhere_is_found_from_one_url() {
    let (cluster, elsewhere) = tokio::join!(Cluster::start(), Cluster::start());
    let (site, mut first) = site_on(&cluster).await;
    let tenants = two_apart(&cluster, &site).await;
    first.kill().await;
    site.redis.cut();
    let server = site.serve().await;
    let load = Load::start(&site).await;
    assert_eq!(server.counter("cache_hits").await, 0);

    site.redis.restore();
    for (tenant, node) in tenants.iter().zip(&cluster.nodes) {
        until_the_cache_is_used(tenant, &server).await;
        assert!(!node.keys_of(&tenant.org).await.is_empty());
    }
    let ledgers = load.finish().await;

    site.redis.move_to(&elsewhere.nodes[0].url());
    drop(cluster);
    until_the_cache_is_used(tenants[0], &server).await;
    site.check(&ledgers, &[&server]).await;
    let log = server.process.output();
    assert!(
        log.contains("cannot reach Redis") && !log.contains("hunter"),
        "{log}"
    );
}

#[tokio::test]
async fn gateways_share_a_rate_through_the_cluster() {
    let cluster = Cluster::start().await;
    let (site, _first) = site_on(&cluster).await;
    let _second = site.serve().await;
    let [_, tenant] = two_apart(&cluster, &site).await;
    let mut rate = memward(&["org", "rate", &tenant.org, "--per-second", "5"]);
    succeeds(rate.args(["--admin-database-url", &site.database.owner_url])).await;

    // Each gateway alone would allow five. A round in which Redis was slow is made again.
    let long_window = format!("SET {{{0}}}:requests:{0} 0 EX 600", tenant.org);
    eventually("five of ten requests are served", async || {
        cluster.nodes[1].run::<()>(&long_window).await;
        let mut codes = Vec::new();
        for _ in 0..10 {
            let answer = tenant.send("{ __typename }", &json!({})).await.unwrap();
            codes.push(code(&answer).to_owned());
        }
        let counted: u32 = cluster.nodes[1]
            .run(&format!("GET {{{0}}}:requests:{0}", tenant.org))
            .await;
        counted == 10 && codes == [["none"; 5], ["RATE_LIMITED"; 5]].concat()
    })
    .await;
}

#[tokio::test]
async fn an_org_is_resharded_under_load_and_then_erased() {
    let cluster = Cluster::start().await;
    let (site, server) = site_on(&cluster).await;
    let [tenant, other] = two_apart(&cluster, &site).await;
    let load = Load::start(&site).await;
    until_the_cache_is_used(tenant, &server).await;

    let moving = cluster.begin_move(&tenant.org, 0, 1).await;
    load.advance(2).await;
    moving.carry(2).await;
    load.advance(2).await;
    load.keep_busy();
    moving.finish().await;
    site.check(&load.finish().await, &[&server]).await;
    until_the_cache_is_used(tenant, &server).await;
    until_the_cache_is_used(other, &server).await;

    let node = &cluster.nodes[1];
    assert!(!node.keys_of(&tenant.org).await.is_empty());
    site.operate(&[
        "org",
        "erase",
        &tenant.org,
        "--yes",
        "--redis-url",
        &node.url(),
    ])
    .await;
    assert_eq!(node.keys_of(&tenant.org).await, [""; 0]);
    assert!(!node.keys_of(&other.org).await.is_empty());
}

#[tokio::test]
async fn a_slot_in_mid_move_takes_batches_and_transactions_and_can_be_cleared() {
    let cluster = Cluster::start().await;
    let app = app_on(cluster.nodes[0].url()).await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "hot").await;
    let (id, tenant) = (org.org.to_string(), app.gateway.tenancy.system(org.org));
    let [first, second, third] = &cluster.nodes[..] else {
        panic!("a cluster has three primaries");
    };
    cluster.place(&id, 0).await;
    store(&app, org.org, 1..9, first).await;

    // The gateway has not heard of this move when it clears the org.
    cluster.begin_move(&id, 0, 1).await.finish().await;
    let moving = cluster.begin_move(&id, 1, 2).await;
    moving.carry(4).await;
    assert_eq!(second.keys_of(&id).await.len(), 4);
    tenant.cache().clear().await;
    for node in [second, third] {
        assert_eq!(node.keys_of(&id).await, [""; 0]);
    }

    store(&app, org.org, 1..9, third).await;
    let wanted = Vec::from_iter((1..9).map(Uuid::from_u128).map(|id| (id, id)));
    eventually("the bodies are read back", async || {
        tenant.cache().bodies(&wanted).await == vec![Some(b"body".to_vec()); 8]
    })
    .await;
    eventually("the hot set is stored", async || {
        assert_eq!(org.hot(&agent, 5).await, ["hot"]);
        third.keys_of(&id).await.concat().contains("hot_memories")
    })
    .await;
}

#[tokio::test]
async fn a_primary_that_hangs_and_dies_costs_only_its_own_orgs_their_cache() {
    const READS: u64 = 40;
    let mut cluster = Cluster::start().await;
    let (site, server) = site_on(&cluster).await;
    let [lost, spared] = two_apart(&cluster, &site).await;
    let of_lost = lost.remember_aside("on the lost node").await;
    let of_spared = spared.remember_aside("on another node").await;
    until_the_cache_is_used(lost, &server).await;

    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        cluster.nodes[0].process.signal(signal);
        let failures = server.counter("redis_failures").await;
        let hits = server.counter("cache_hits").await;
        for _ in 0..READS {
            assert_eq!(lost.content(&of_lost).await, "on the lost node");
            assert_eq!(spared.content(&of_spared).await, "on another node");
        }
        let failures = server.counter("redis_failures").await - failures;
        assert!(failures < READS / 2, "{failures} calls waited for Redis");
        let hits = server.counter("cache_hits").await - hits;
        assert!(hits > READS / 2, "only {hits} bodies came from Redis");
    }
    cluster.nodes[0].process.wait().await;
    site.check(&Load::start(&site).await.finish().await, &[&server])
        .await;

    // A new gateway needs only one of the nodes that it is given.
    let urls = Vec::from_iter(cluster.nodes.iter().map(Node::url)).join(",");
    let app = app_on(urls).await;
    cluster.nodes[1].run::<()>("FLUSHALL").await;
    store(&app, spared.org.parse().unwrap(), 1..3, &cluster.nodes[1]).await;
}

#[tokio::test]
async fn a_replica_that_takes_over_is_found_though_the_only_url_was_its_primarys() {
    let mut cluster = Cluster::start().await;
    let (site, server) = site_on(&cluster).await;
    let [tenant, _] = two_apart(&cluster, &site).await;
    until_the_cache_is_used(tenant, &server).await;
    cluster.add_replica().await;
    let (passed, said) = doctor(&site.database.gateway_url, &cluster.nodes[3].url()).await;
    assert!(passed, "{said}");

    let load = Load::start(&site).await;
    cluster.nodes[0].process.signal(Signal::SIGKILL);
    load.advance(2).await;
    let ledgers = load.finish().await;
    until_the_cache_is_used(tenant, &server).await;
    site.check(&ledgers, &[&server]).await;
}

#[tokio::test]
async fn every_node_is_reached_over_tls_and_checked_by_doctor() {
    let cluster = Cluster::start().await;
    cluster
        .configure("cluster-preferred-endpoint-type hostname")
        .await;
    let [first, _, last] = &cluster.nodes[..] else {
        panic!("a cluster has three primaries");
    };
    let url = first.url().replace("redis:", "rediss:").replace(
        &format!("127.0.0.1:{}", first.port),
        &format!(
            "localhost:{}?sslrootcert={}",
            first.tls_port,
            cluster.ca.path.display()
        ),
    );
    let (app, org) = (app_on(url.clone()).await, Uuid::new_v4());
    cluster.place(&org.to_string(), 2).await;
    store(&app, org, 1..3, last).await;

    let postgres = &app.database.gateway_url;
    let (passed, said) = doctor(postgres, &url).await;
    assert!(
        passed && said.contains("Redis takes") && !said.contains("coverage"),
        "{said}"
    );

    cluster.configure("cluster-require-full-coverage yes").await;
    last.run::<()>("ACL SETUSER gateway +config|get").await;
    let (passed, said) = doctor(postgres, &url).await;
    assert!(
        passed && said.contains("cluster-require-full-coverage no"),
        "{said}"
    );

    last.run::<()>("ACL SETUSER gateway -mget").await;
    let (passed, said) = doctor(postgres, &url).await;
    let finding = format!("at localhost:{}: it refuses MGET", last.tls_port);
    assert!(
        !passed && said.contains(&finding) && !said.contains("hunter"),
        "{said}"
    );

    let (passed, said) = doctor(postgres, &format!("{0},{0}", app.database.redis_url)).await;
    assert!(
        !passed && said.contains("nodes of one Redis Cluster"),
        "{said}"
    );
}
