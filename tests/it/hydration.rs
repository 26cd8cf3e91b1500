//! DataLoaders and the cache of bodies.

use memward::org::rates;
use redis::AsyncCommands;

use crate::support::Options;
use crate::support::text;
use crate::support::{App, json, vector};

#[tokio::test]
async fn a_page_of_100_costs_no_more_statements_than_a_page_of_2() {
    let app = App::start().await;
    let org = app.org("org").await;
    let mut targets = Vec::new();
    // The first 20 lie beyond either page, so both must fetch the far ends of their edges.
    for batch in 0..6 {
        let agent = org.create_agent(&format!("agent {batch}")).await;
        let ids = org
            .remember_many(
                &agent,
                (0..20).map(|at| json!({"content": format!("note {at}"), "embedding": vector(at)})),
            )
            .await;
        if batch == 0 {
            targets = ids;
            continue;
        }
        for (source, target) in ids.iter().zip(&targets) {
            org.relate(source, target).await.data();
        }
    }
    let page =
        "query($first: Int) { memories(first: $first) { nodes { content agent { name memoryCount }
        relationships(first: 5) { source { content } target { content agent { name } } } } } }";
    let statements = &app.gateway.services.metrics.statements;
    let mut costs = Vec::new();
    for first in [2, 100] {
        let before = statements.get();
        let nodes = &org.ask(page, json!({"first": first})).await["memories"]["nodes"];
        assert_eq!(
            nodes[first - 1]["relationships"][0]["target"]["agent"]["name"],
            "agent 0"
        );
        costs.push(statements.get() - before);
    }
    assert_eq!(costs, [7, 7]);
}

#[tokio::test]
async fn a_cached_body_counts_only_for_its_own_org_id_and_token() {
    let app = App::start().await;
    let ((a, agent), (b, other)) = (app.org_with_agent().await, app.org_with_agent().await);
    let (own, sibling, foreign) = (
        a.remember(&agent, "own").await,
        a.remember(&agent, "sibling").await,
        b.remember(&other, "foreign").await,
    );
    a.hot(&agent, 10).await;
    b.hot(&other, 10).await;
    let (mut redis, hits) = (app.redis().await, &app.gateway.services.metrics.cache_hits);
    let key = format!("{{{}}}:memory:{own}", a.org);
    let stale: Vec<u8> = redis.get(&key).await.unwrap();
    assert!((1..=600).contains(&redis.ttl::<_, i64>(&key).await.unwrap()));
    assert_eq!(
        (a.memory(&own, "content").await, hits.get()),
        (json!({"content": "own"}), 1)
    );

    app.sql(&format!(
        "UPDATE memories SET content = 'changed by SQL' WHERE id = '{own}'"
    ))
    .await;
    let of_sibling: Vec<u8> = redis
        .get(format!("{{{}}}:memory:{sibling}", a.org))
        .await
        .unwrap();
    let of_foreign: Vec<u8> = redis
        .get(format!("{{{}}}:memory:{foreign}", b.org))
        .await
        .unwrap();
    assert_eq!(a.memory(&own, "content").await["content"], "changed by SQL");
    let mut altered: Vec<u8> = redis.get(&key).await.unwrap();
    altered[100] ^= 1;
    for planted in [stale, of_sibling, of_foreign, altered, "rubbish".into()] {
        redis.set::<_, _, ()>(&key, planted).await.unwrap();
        assert_eq!(a.memory(&own, "content").await["content"], "changed by SQL");
    }
    assert_eq!(hits.get(), 1);
    let other_secret = Options {
        secret_keys: Some("the secret of another deployment altogether".into()),
        ..Options::default()
    };
    let token = format!("SELECT cache_token FROM memories WHERE id = '{own}'");
    let wanted = [(
        own.parse().unwrap(),
        text(&app.value(&token).await).parse().unwrap(),
    )];
    let stranger = App::with(other_secret).await.gateway.tenancy.system(a.org);
    assert_eq!(stranger.cache().bodies(&wanted).await, [None]);

    assert!(app.cached(a.org).await.contains("changed by SQL"));
    app.sql(&format!("DELETE FROM memories WHERE id = '{own}'"))
        .await;
    assert_eq!(a.memory(&own, "content").await, json!(null));
}

#[tokio::test]
async fn the_outbox_job_evicts_and_later_empties_the_outbox() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "quokka").await;
    org.memory(&id, "content").await;
    assert!(app.cached(org.org).await.contains("quokka"));
    app.sql("DELETE FROM memories").await;
    app.catch_up().await;
    assert_eq!(app.cached(org.org).await, "");
    app.settle().await;
    assert_eq!(app.value("SELECT count(*) FROM memory_events").await, 0);
}

#[tokio::test]
async fn a_redis_error_for_one_org_costs_another_no_hit() {
    let app = App::start().await;
    let ((broken, _), (org, agent)) = (app.org_with_agent().await, app.org_with_agent().await);
    let id = org.remember(&agent, "cached").await;
    org.memory(&id, "content").await;
    // The rate's counter is of the wrong type, so Redis refuses each of this org's requests.
    rates::set(&app.gateway.tenancy.system(broken.org), None, Some(1000))
        .await
        .unwrap();
    broken.ask("{ __typename }", json!({})).await;
    let counter = format!("{{{0}}}:requests:{0}", broken.org);
    app.redis()
        .await
        .set_ex::<_, _, ()>(counter, "no number", 600)
        .await
        .unwrap();

    let metrics = &app.gateway.services.metrics;
    for count in 1..=5 {
        broken.ask("{ __typename }", json!({})).await;
        org.memory(&id, "content").await;
        assert_eq!(
            (metrics.redis_failures.get(), metrics.cache_hits.get()),
            (count, count)
        );
    }
}
