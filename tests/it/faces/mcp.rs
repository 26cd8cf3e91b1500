//! The tools.

use crate::support::{App, Client, Options, column, json};

#[tokio::test]
async fn text_alone_is_enough_to_remember_and_recall() {
    let app = App::start().await;
    let ana = app.org("org").await.acting_for("ana");
    let stored = ana
        .tool(
            "remember",
            json!({"content": "Is allergic to shellfish, says ana@example.com"}),
        )
        .await
        .unwrap();
    assert_eq!(
        (&stored["redactions"], &stored["shared"]),
        (&json!(["email"]), &json!(false))
    );
    let recalled = ana
        .rpc(
            "tools/call",
            json!({"name": "recall", "arguments": {"query": "allergic to what?"}}),
        )
        .await
        .body;
    let text = &recalled["result"]["content"][0]["text"];
    assert!(
        text.as_str()
            .unwrap()
            .contains("shellfish, says [REDACTED-email]"),
        "{recalled}"
    );
    assert_eq!(text, &recalled["result"]["structuredContent"]["text"]);
}

#[tokio::test]
async fn a_memory_is_found_corrected_and_forgotten_and_each_step_can_be_repeated() {
    let app = App::start().await;
    let ana = app.org("org").await.acting_for("ana");
    let new = json!({"content": "Prefers tea", "category": "preference", "tags": ["drinks"]});
    let id = ana.tool("remember", new.clone()).await.unwrap()["id"].clone();
    assert_eq!(ana.tool("remember", new).await.unwrap()["duplicate"], true);
    ana.tool("remember", json!({"content": "Sells tea"}))
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            ana.tool("update", json!({"id": id, "content": "Prefers green tea"}))
                .await
                .unwrap()["content"],
            "Prefers green tea"
        );
    }
    assert_eq!(
        ana.memory(id.as_str().unwrap(), "revision").await["revision"],
        2
    );
    for narrow in [
        json!({"query": "tea", "tags": ["drinks"]}),
        json!({"query": "tea", "category": "preference"}),
    ] {
        assert_eq!(
            column(
                &ana.tool("search", narrow).await.unwrap()["memories"],
                "/content"
            ),
            ["Prefers green tea"]
        );
    }
    for existed in [true, false] {
        assert_eq!(
            ana.tool("forget", json!({"id": id})).await.unwrap()["forgotten"],
            existed
        );
    }
    let gone = ana
        .tool("update", json!({"id": id, "content": "x"}))
        .await
        .unwrap_err();
    assert_eq!(
        gone,
        "NOT_FOUND: id: no such memory. Call search for the id of the current memory."
    );
}

async fn listed(client: &Client) -> Vec<String> {
    column(
        &client.rpc("tools/list", json!({})).await.body["result"]["tools"],
        "/name",
    )
}

#[tokio::test]
async fn a_credential_is_shown_only_the_tools_that_it_may_use() {
    let app = App::start().await;
    let org = app.org("org").await;
    for (scope, tools) in [
        ("memory:read", &["recall", "search"][..]),
        ("memory:write", &["remember", "update"]),
        ("memory:delete", &["forget"]),
        ("audit:read", &[]),
    ] {
        assert_eq!(
            listed(&app.key(&org, &[scope], None, None).await).await,
            tools
        );
    }
    let all = org.rpc("tools/list", json!({})).await.body;
    let hinted = |hint: &str| {
        Vec::from_iter(
            all["result"]["tools"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|tool| tool["annotations"][hint] == true)
                .map(|tool| tool["name"].clone()),
        )
    };
    assert_eq!(hinted("readOnlyHint"), ["recall", "search"]);
    assert_eq!(hinted("destructiveHint"), ["update", "forget"]);
}

#[tokio::test]
async fn a_connection_for_nobody_has_shared_memories_until_there_are_private_ones() {
    let app = App::start().await;
    let org = app.org("org").await;
    let shared = org
        .tool("remember", json!({"content": "The office opens at nine"}))
        .await
        .unwrap();
    assert_eq!(shared["shared"], true);
    org.acting_for("ana")
        .tool("remember", json!({"content": "Starts at ten"}))
        .await
        .unwrap();
    for (name, arguments) in [
        ("recall", json!({})),
        ("search", json!({"query": "starts"})),
        ("remember", json!({"content": "Starts at six"})),
        (
            "remember",
            json!({"content": "Starts at six", "agent": "new"}),
        ),
    ] {
        let refused = org.tool(name, arguments).await.unwrap_err();
        assert!(
            refused.starts_with("ACTOR_REQUIRED") && refused.contains("Memward-Actor"),
            "{refused}"
        );
    }
    assert_eq!(
        org.tool("forget", json!({"id": shared["id"]}))
            .await
            .unwrap()["forgotten"],
        true
    );
}

#[tokio::test]
async fn only_a_listed_origin_may_call() {
    let http = memward::http::Settings {
        cors_origins: vec!["https://app.example.com".parse().unwrap()],
        ..Default::default()
    };
    let app = App::with(Options {
        http,
        ..Options::default()
    })
    .await;
    let org = app.org("org").await;
    // The last is what a page sends that has rebound its own name to the gateway.
    for (origin, status) in [
        ("https://app.example.com", 200),
        ("https://app.example.com:8443", 403),
        ("null", 403),
        ("http://localhost", 403),
        ("http://memory.example.com", 403),
    ] {
        assert_eq!(
            org.with_header("origin", origin)
                .rpc("tools/list", json!({}))
                .await
                .status,
            status,
            "{origin}"
        );
    }
}
