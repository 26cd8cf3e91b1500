//! Switching models, as an owner who is no superuser.

use axum::http::StatusCode;
use memward::{embed::Embedder, gateway::Gateway, tenant::TenancySettings};

use super::{Service, reembed};
use crate::support::{App, Options, Value, embedder, json, vector};

async fn refusal_to_start(app: &App, embedder: Embedder) -> String {
    let settings = TenancySettings {
        search_memory_mb: 0,
        database_url: app.database.gateway_url.clone(),
        pool_size: 1,
        access: Default::default(),
        redis_url: None,
        secret_keys: App::SECRET_KEYS.parse().unwrap(),
    };
    Gateway::open(settings, embedder, Default::default(), None)
        .await
        .err()
        .unwrap()
        .to_string()
}

/// Everything stored about memories but their cache tokens and the columns named.
async fn stored(app: &App, but: &str) -> Value {
    app.value(&format!(
        "SELECT jsonb_agg(row - '{{cache_token, {but}}}'::text[] ORDER BY row ->> 'content')
         FROM (SELECT to_jsonb(m) FROM memories m UNION ALL SELECT to_jsonb(r) FROM memory_revisions r) rows (row)"
    ))
    .await
}

#[tokio::test]
async fn a_switch_that_stops_goes_on_where_it_was_and_loses_nothing() {
    let (app, service) = (App::start().await, Service::start(32).await);
    let (org, agent) = app.org_with_agent().await;
    for batch in [0..100, 100..200] {
        let notes = batch.map(|n| json!({"content": format!("note {n}"), "embedding": vector(n)}));
        org.remember_many(&agent, notes).await;
    }
    let id = org.acting_for("ana").remember(&agent, "xxx").await;
    org.update(&id, json!({"content": "zzz"})).await.data();
    app.sql("UPDATE memories SET indexed = true WHERE content = 'note 1'")
        .await;
    let before = stored(&app, "embedding").await;

    service.log().poison = Some(("zzz", StatusCode::UNAUTHORIZED));
    assert!(
        service
            .reembed(&app.database)
            .await
            .unwrap_err()
            .contains("run the same command")
    );
    for embedder in [embedder().await, service.embedder()] {
        assert!(
            refusal_to_start(&app, embedder)
                .await
                .contains("unfinished")
        );
    }
    let write = org.try_remember(&agent, json!({"content": "midway"})).await;
    write.fails("UNAVAILABLE", "embedding model");
    assert_eq!(org.search(&agent, "zzz").await[0], "zzz");
    assert!(
        reembed(&app.database.owner_url, &[])
            .await
            .unwrap_err()
            .contains("--abandon")
    );

    service.log().poison = None;
    assert!(
        service
            .reembed(&app.database)
            .await
            .unwrap()
            .contains("in this run: 74.")
    );
    assert_eq!(stored(&app, "embedding").await, before);
    let sized = "SELECT count(*) FROM (SELECT embedding FROM memories UNION ALL SELECT embedding FROM memory_revisions) v
        WHERE vector_dims(embedding) = 32";
    assert_eq!(app.value(sized).await, 202);
    let told = "SELECT count(*) FROM audit_entries WHERE action = 'org.reembed' AND detail LIKE '%letters%'";
    assert_eq!(app.value(told).await, 2, "one for each run");
    assert!(
        refusal_to_start(&app, embedder().await)
            .await
            .contains("letters")
    );
    let embedder = Some(service.embedder());
    let switched = app
        .replica(Options {
            embedder,
            ..Options::default()
        })
        .await;
    let nearest = json!({"query": "z", "mode": "VECTOR", "first": 1});
    assert_eq!(
        switched
            .client(org.org, &org.key)
            .search_with(&agent, nearest)
            .await,
        ["zzz"]
    );
}

#[tokio::test]
async fn a_gateway_left_running_is_refused_even_when_the_dimension_is_the_same() {
    let (app, service) = (App::start().await, Service::start(384).await);
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "before").await;
    let old_vector = app.value("SELECT embedding::text FROM memories").await;
    service.reembed(&app.database).await.unwrap();
    assert_ne!(
        app.value("SELECT embedding::text FROM memories").await,
        old_vector
    );
    for answer in [
        org.try_remember(&agent, json!({"content": "after"})).await,
        org.update(&id, json!({"content": "after"})).await,
    ] {
        answer.fails("UNAVAILABLE", "restarted");
    }
    assert_eq!(app.tables_holding("after").await, [""; 0]);
    assert!(app.gateway.tenancy.ping().await.is_err());
}

#[tokio::test]
async fn quarantined_and_withheld_text_is_never_sent_and_can_be_filled_in_later() {
    let (app, service) = (App::start().await, Service::start(32).await);
    let (org, agent) = app.org_with_agent().await;
    for (first, second) in [
        ("held once", "held"),
        ("leaky once", "leaky"),
        ("plain once", "plain"),
    ] {
        let id = org.remember(&agent, first).await;
        org.update(&id, json!({"content": second})).await.data();
    }
    app.sql(
        "UPDATE memories SET status = 'quarantined' WHERE content = 'held';
         UPDATE memories SET tags = '{ana@example.com}' WHERE content = 'leaky';
         UPDATE memory_revisions SET content = 'rui@example.com' WHERE content = 'leaky once'",
    )
    .await;
    assert!(
        service
            .reembed(&app.database)
            .await
            .unwrap()
            .contains("without one: 4.")
    );
    assert_eq!(service.log().received, ["memward", "plain", "plain once"]);

    app.sql("UPDATE memories SET tags = '{}'").await;
    service.reembed(&app.database).await.unwrap();
    assert_eq!(service.log().received[3..], ["memward", "leaky"]);
    assert_eq!(app.value("SELECT count(embedding) FROM memories").await, 2);
}

#[tokio::test]
async fn a_switch_that_cannot_begin_or_is_abandoned_changes_nothing() {
    let (app, service) = (App::start().await, Service::start(32).await);
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "kept").await;
    let before = stored(&app, "hot_rank").await;
    assert!(
        reembed(&app.database.gateway_url, &[])
            .await
            .unwrap_err()
            .contains("owner")
    );
    service.log().poison = Some(("memward", StatusCode::UNAUTHORIZED));
    assert!(
        service
            .reembed(&app.database)
            .await
            .unwrap_err()
            .contains("nothing was changed")
    );
    assert_eq!(stored(&app, "hot_rank").await, before);
    service.log().poison = Some(("kept", StatusCode::UNAUTHORIZED));
    service.reembed(&app.database).await.unwrap_err();
    reembed(&app.database.owner_url, &["--abandon"])
        .await
        .unwrap();
    assert_eq!(stored(&app, "hot_rank").await, before);
    org.remember(&agent, "and writes work again").await;
}

#[tokio::test]
async fn a_switch_waits_as_long_as_it_is_told_and_names_the_row_that_is_refused() {
    let (app, service) = (App::start().await, Service::start(32).await);
    let (org, agent) = app.org_with_agent().await;
    let ids = org
        .remember_many(
            &agent,
            ["odd", "even"].map(|content| json!({"content": content})),
        )
        .await;
    *service.log() = super::Log {
        poison: Some(("odd", StatusCode::BAD_REQUEST)),
        refusals: vec![StatusCode::TOO_MANY_REQUESTS],
        retry_after: 6,
        received: Vec::new(),
    };
    let said = service.reembed(&app.database).await.unwrap();
    for part in [
        "Waiting 6 seconds",
        &format!("refuses memory {}", ids[0]),
        "in this run: 1.",
        "words alone: 1.",
    ] {
        assert!(said.contains(part), "{said}");
    }
}
