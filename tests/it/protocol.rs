//! What GraphQL clients and browsers expect beyond plain POST.

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::Request;

use crate::support::{App, Client, Options, json};

#[tokio::test]
async fn a_persisted_query_is_known_only_to_its_own_org_and_bindings() {
    let app = App::start().await;
    let (a, b) = (app.org("a").await, app.org("b").await);
    let query = "{ viewer { org { name } } }";
    let extensions = json!({"persistedQuery": {"version": 1, "sha256Hash": hex::encode(digest(&SHA256, query.as_bytes()))}});
    let by_hash = async |caller: &Client| {
        let parameters = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("extensions", &extensions.to_string())
            .finish();
        caller
            .request(Request::get(format!("/graphql?{parameters}")), "")
            .await
    };
    let miss = by_hash(&a).await;
    assert_eq!(
        (miss.status, miss.code(), miss.message()),
        (200, "PERSISTED_QUERY_NOT_FOUND", "PersistedQueryNotFound")
    );
    a.post(json!({"query": "{ __typename }", "extensions": extensions}).to_string())
        .await
        .fails("BAD_INPUT", "not the hash");
    a.post(json!({"query": query, "extensions": extensions}).to_string())
        .await
        .data();
    assert_eq!(by_hash(&a).await.data()["viewer"]["org"]["name"], "a");
    let with_null = a.post(json!({"query": null, "extensions": extensions}).to_string());
    assert_eq!(with_null.await.data()["viewer"]["org"]["name"], "a");
    for other in [&b, &a.acting_for("ana")] {
        by_hash(other).await.fails("PERSISTED_QUERY_NOT_FOUND", "");
    }

    // Another org's flood fills only its own room, which keeps no more than it has space for.
    let flood: Vec<_> = (0..40)
        .map(|at| format!("{{ __typename }} # {at} {}", "x".repeat(16_000)))
        .collect();
    let named = |query: &str| json!({"persistedQuery": {"version": 1, "sha256Hash": hex::encode(digest(&SHA256, query.as_bytes()))}});
    for query in &flood {
        b.post(json!({"query": query, "extensions": named(query)}).to_string())
            .await
            .data();
    }
    let mut kept = 0;
    for query in &flood {
        kept += usize::from(
            b.post(json!({"extensions": named(query)}).to_string())
                .await
                .code()
                == "none",
        );
    }
    assert!((1..=16).contains(&kept), "{kept}");
    by_hash(&a).await.data();
}

#[tokio::test]
async fn only_listed_origins_may_call_from_a_browser() {
    let closed = App::start().await;
    let http = memward::http::Settings {
        cors_origins: vec![memward::http::parse_origin("https://App.example.com:443/").unwrap()],
        ..Default::default()
    };
    let open = closed
        .replica(Options {
            http,
            ..Options::default()
        })
        .await;
    let org = closed.org("org").await;
    for (app, origin, is_allowed) in [
        (&closed, "https://app.example.com", false),
        (&open, "https://app.example.com", true),
        (&open, "https://app.example.com.test", false),
    ] {
        let caller = app.client(org.org, &org.key).with_header("origin", origin);
        let preflight = Request::options("/graphql")
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization");
        for answer in [
            caller.request(preflight, "").await,
            caller.send("{ __typename }", json!({})).await,
        ] {
            assert_eq!(
                answer
                    .headers
                    .get("access-control-allow-origin")
                    .map(|value| value.to_str().unwrap()),
                is_allowed.then_some(origin)
            );
        }
    }
    assert!(
        [
            "*",
            "null",
            "https://*.example.com",
            "https://example.com/app"
        ]
        .iter()
        .all(|origin| memward::http::parse_origin(origin).is_err())
    );
}

#[tokio::test]
async fn a_large_answer_is_compressed_for_a_client_that_asks() {
    let app = App::start().await;
    let org = app.org("org").await;
    let (large, asks) = (
        "{ __schema { types { name description } } }",
        org.with_header("accept-encoding", "gzip"),
    );
    assert_eq!(
        asks.send(large, json!({})).await.headers["content-encoding"],
        "gzip"
    );
    for plain in [
        org.send(large, json!({})).await,
        asks.send("{ __typename }", json!({})).await,
    ] {
        assert!(!plain.headers.contains_key("content-encoding") && plain.data().is_object());
    }
}

#[tokio::test]
async fn node_finds_agents_and_memories() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let memory = org.remember(&agent, "found").await;
    let node = "query($id: ID!) { node(id: $id) { __typename id ... on Agent { name } ... on Memory { content } } }";
    assert_eq!(
        org.ask(node, json!({"id": agent})).await["node"],
        json!({"__typename": "Agent", "id": agent, "name": "agent"})
    );
    assert_eq!(
        org.ask(node, json!({"id": memory})).await["node"],
        json!({"__typename": "Memory", "id": memory, "content": "found"})
    );
    assert_eq!(
        app.key(&org, &["agent:manage"], None, None)
            .await
            .ask(node, json!({"id": memory}))
            .await["node"],
        json!(null)
    );
}
