//! What MCP and mem0's API share with GraphQL. `tests/clients` runs their own clients.

mod mcp;
mod mem0;
mod mem0_filters;

use axum::http::Request;

use crate::support::{Answer, App, Client, Value, json};

/// A read through each face.
async fn both(client: &Client) -> [Answer; 2] {
    [
        client.rpc("tools/call", json!({"name": "recall"})).await,
        client
            .rest("POST /v3/memories/", json!({"filters": {"user_id": "ana"}}))
            .await,
    ]
}

#[tokio::test]
async fn a_missing_or_revoked_key_gets_a_401_whatever_it_asks() {
    let app = App::start().await;
    let org = app.org("org").await;
    let key = app.key(&org, &[], None, None).await;
    assert_eq!(both(&key).await.map(|answer| answer.status), [200, 200]);
    let id = memward::tenant::ApiKey::parse(&key.key).unwrap().id;
    org.ask(
        "mutation($id: ID!) { revokeApiKey(id: $id) }",
        json!({"id": id}),
    )
    .await;
    let mut answers = vec![
        key.rpc("tools/list", json!({})).await,
        key.rest("GET /v1/nothing/", Value::Null).await,
    ];
    answers.extend(
        both(&key)
            .await
            .into_iter()
            .chain(both(&app.client(org.org, "")).await),
    );
    for answer in answers {
        assert_eq!(
            (
                answer.status,
                answer.headers["www-authenticate"].to_str().unwrap()
            ),
            (401, "Bearer"),
            "{}",
            answer.body
        );
    }
}

#[tokio::test]
async fn scopes_hold_and_a_refusal_is_logged() {
    let app = App::start().await;
    let writer = app
        .key(&app.org("org").await, &["memory:write"], None, None)
        .await;
    let [tool, call] = both(&writer).await;
    assert!(
        tool.body
            .to_string()
            .contains("FORBIDDEN: this needs the scope memory:read"),
        "{}",
        tool.body
    );
    call.refuses(403, "memory:read");
    assert_eq!(
        app.value("SELECT count(*) FROM audit_entries WHERE action = 'request.refused'")
            .await,
        2
    );
}

#[tokio::test]
async fn a_key_that_cannot_read_gets_no_stored_text_back() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (id, writer) = (
        org.remember(&agent, "The vault code is swordfish").await,
        app.key(&org, &["memory:write"], None, None).await,
    );
    assert_eq!(
        writer
            .tool("update", json!({"id": id, "tags": ["a"]}))
            .await
            .unwrap(),
        json!({"quarantined": false})
    );
    assert_eq!(
        writer
            .rest(
                &format!("PUT /v1/memories/{id}/"),
                json!({"metadata": {"a": 1}})
            )
            .await
            .ok(),
        json!({"id": id})
    );
    writer
        .rest(&format!("GET /v1/event/{id}/"), Value::Null)
        .await
        .refuses(403, "memory:read");
}

#[tokio::test]
async fn an_orgs_rate_and_the_limit_on_a_body_hold() {
    let app = App::start().await;
    let org = app.org("org").await;
    for path in ["/mcp", "/v3/memories/add/"] {
        let request = Request::post(path).header("content-type", "application/json");
        assert_eq!(org.request(request, vec![b' '; 5 << 20]).await.status, 413);
    }
    app.sql(r#"UPDATE orgs SET settings = settings || '{"rates": {"org": 1}}'"#)
        .await;
    // The gateway learns the rate from the first of these.
    both(&org).await;
    let answers = futures::future::join_all((0..8).map(|_| both(&org))).await;
    for face in 0..2 {
        assert!(
            answers
                .iter()
                .any(|pair| pair[face].status == 429
                    && pair[face].headers.contains_key("retry-after"))
        );
    }
}

#[tokio::test]
async fn iso_3_1_the_guard_withholds_what_direct_sql_wrote() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let ana = org.acting_for("ana");
    let id = ana.remember(&agent, "Pays by card").await;
    app.sql("UPDATE memories SET content = 'Pays by card 4111 1111 1111 1111'")
        .await;
    let mut answers = Vec::from(both(&ana).await);
    answers.push(
        ana.rpc(
            "tools/call",
            json!({"name": "search", "arguments": {"query": "card"}}),
        )
        .await,
    );
    answers.push(
        ana.rest(
            "POST /v3/memories/search/",
            json!({"query": "card", "filters": {"user_id": "ana"}}),
        )
        .await,
    );
    assert!(
        answers
            .iter()
            .all(|answer| answer.status == 200 && !answer.body.to_string().contains("4111 "))
    );
    ana.rest(&format!("GET /v1/memories/{id}/"), Value::Null)
        .await
        .refuses(404, "no such memory");
}

#[tokio::test]
async fn an_error_never_repeats_a_value() {
    let app = App::start().await;
    let org = app.org("org").await;
    let tool = org
        .tool(
            "remember",
            json!({"content": "x", "tags": "swordfish, expected more"}),
        )
        .await
        .unwrap_err();
    assert_eq!(
        tool,
        "BAD_INPUT: tags: expected a sequence. Correct the arguments and call again."
    );
    let malformed = org.tool("remember", json!("swordfish")).await.unwrap_err();
    assert!(
        malformed.contains("arguments an object") && !malformed.contains("swordfish"),
        "{malformed}"
    );
    let call = org
        .rest(
            "POST /v3/memories/add/",
            json!({"user_id": "ana", "messages": [{"role": "swordfish"}]}),
        )
        .await;
    assert_eq!(
        call.body["detail"],
        "messages[0].role: expected one of `user`, `assistant`, `system`, `tool`"
    );
}
