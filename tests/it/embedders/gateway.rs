//! What a gateway sends to a remote embedder, and what it stores when that fails.

use axum::http::StatusCode;

use super::Service;
use crate::support::{App, Options, eventually, json};

/// A gateway that uses the service, and the one whose database it shares.
async fn start() -> (Service, App, App) {
    let (service, first) = (Service::start(32).await, App::start().await);
    service.reembed(&first.database).await.unwrap();
    service.log().received.clear();
    let embedder = Some(service.embedder());
    let app = first
        .replica(Options {
            embedder,
            ..Options::default()
        })
        .await;
    (service, app, first)
}

#[tokio::test]
async fn each_text_gets_its_own_vector_through_throttling_and_reordering() {
    let (service, app, _database) = start().await;
    let (org, agent) = app.org_with_agent().await;
    service.log().refusals = vec![StatusCode::TOO_MANY_REQUESTS, StatusCode::BAD_GATEWAY];
    let words = ["aaa", "bbb", "ccc"];
    org.remember_many(&agent, words.map(|word| json!({"content": word})))
        .await;
    for word in words {
        let nearest = json!({"query": &word[..1], "mode": "VECTOR", "first": 1});
        assert_eq!(org.search_with(&agent, nearest).await, [word]);
    }
    let wrong_size = json!({"content": "ddd", "embedding": [1, 2]});
    org.try_remember(&agent, wrong_size)
        .await
        .fails("BAD_INPUT", "32 are expected");
}

#[tokio::test]
async fn what_is_redacted_never_reaches_the_service() {
    let (service, app, _database) = start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "write to ana@example.com").await;
    org.update(&id, json!({"content": "or to rui@example.com"}))
        .await
        .data();
    assert_eq!(
        service.log().received,
        ["write to [REDACTED-email]", "or to [REDACTED-email]"]
    );
    org.search(&agent, "who is eva@example.com").await;
    assert_eq!(service.log().received[2..], ["who is [REDACTED-email]"]);
}

#[tokio::test]
async fn a_failure_stores_nothing() {
    let (service, app, _database) = start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "kept").await;
    service.log().poison = Some(("zanzibar 99", StatusCode::BAD_REQUEST));
    let batch = || {
        (0..100)
            .map(|n| json!({"content": format!("zanzibar {n}"), "idempotencyKey": n.to_string()}))
    };
    org.try_remember_many(&agent, batch()).await.fails(
        "BAD_INPUT",
        "inputs[99].content: the embedding service refuses",
    );
    org.update(&id, json!({"content": "zanzibar 99"}))
        .await
        .fails("BAD_INPUT", "refuses");
    service.log().poison = Some(("zanzibar 99", StatusCode::UNAUTHORIZED));
    org.try_remember_many(&agent, batch())
        .await
        .fails("INTERNAL", "HTTP 401");
    assert_eq!(app.tables_holding("zanzibar").await, [""; 0]);
    assert_eq!(org.memory(&id, "revision").await["revision"], 1);
    service.log().poison = None;
    assert_eq!(org.remember_many(&agent, batch()).await.len(), 100);
}

#[tokio::test]
async fn a_request_holds_no_connection_while_one_of_its_fields_waits_for_the_embedder() {
    let (service, _, first) = start().await;
    let app = first
        .replica(Options {
            embedder: Some(service.embedder()),
            pool_size: Some(1),
            ..Options::default()
        })
        .await;
    let ((org, agent), other) = (app.org_with_agent().await, app.org("other").await);
    let search = "search(input: {agentId: $agent, query: \"slow\"}) { score }";
    let agents = "agents { nodes { name } }";
    for fields in [[agents, search], [search, agents]] {
        service.log().received.clear();
        let paused = service.pause.lock().await;
        let query = format!("query($agent: ID!) {{ {} }}", fields.join(" "));
        let meanwhile = async {
            eventually("the embedder is asked", async || {
                !service.log().received.is_empty()
            })
            .await;
            other.ask("{ viewer { org { name } } }", json!({})).await;
            drop(paused);
        };
        let (answer, ()) = tokio::join!(org.ask(&query, json!({"agent": agent})), meanwhile);
        assert_eq!(
            answer,
            json!({"agents": {"nodes": [{"name": "agent"}]}, "search": []})
        );
    }
}

#[tokio::test]
async fn a_stored_text_that_is_refused_holds_up_no_background_work() {
    let (service, app, _database) = start().await;
    let (org, agent) = app.org_with_agent().await;
    service.log().poison = Some(("odd", StatusCode::BAD_REQUEST));
    app.sql(&format!("INSERT INTO memories (org_id, agent_id, content) SELECT '{}', '{agent}', unnest('{{odd, even}}'::text[])", org.org)).await;
    app.catch_up().await;
    assert_eq!(
        app.value("SELECT ARRAY[count(embedding), count(*) FILTER (WHERE pending)] FROM memories")
            .await,
        json!([1, 0])
    );
    assert_eq!(
        org.search_with(&agent, json!({"query": "odd", "mode": "TEXT"}))
            .await,
        ["odd"]
    );
}
