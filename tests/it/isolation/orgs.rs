//! Two orgs, or two agents, side by side.

use redis::AsyncCommands;

use crate::support::{App, Client, json};

matrix!(
    iso_1_1_a_search_never_returns_another_orgs_memory,
    iso_1_2_another_orgs_agent_is_as_unknown_as_any,
    iso_1_6_orgs_with_the_same_agent_id_have_separate_hot_sets,
    iso_1_8_agents_of_one_org_have_separate_hot_sets,
    iso_2_1_forgetting_removes_everything_derived,
);

/// Two orgs whose agents have one id, so that only the org tells their rows apart.
async fn twins(app: &App) -> (Client, Client, String) {
    let ((a, agent), b) = (app.org_with_agent().await, app.org("b").await);
    app.sql(&format!(
        "INSERT INTO agents (org_id, id, name) VALUES ('{}', '{agent}', 'twin')",
        b.org
    ))
    .await;
    (a, b, agent)
}

async fn hot_set(app: &App, org: &Client, agent: &str) -> Vec<String> {
    app.redis()
        .await
        // The lowest member vouches for the rest.
        .zrange(format!("{{{}}}:hot_memories:{agent}", org.org), 1, -1)
        .await
        .unwrap()
}

async fn iso_1_1_a_search_never_returns_another_orgs_memory(app: App) {
    let (a, b, agent) = twins(&app).await;
    a.remember(&agent, "the vault code is in the blue folder")
        .await;
    b.remember(&agent, "the vault is empty").await;
    for mode in ["HYBRID", "VECTOR", "TEXT"] {
        let search = json!({"query": "the vault code is in the blue folder", "mode": mode});
        assert_eq!(
            a.search_with(&agent, search.clone()).await,
            ["the vault code is in the blue folder"]
        );
        assert_eq!(b.search_with(&agent, search).await, ["the vault is empty"]);
    }
}

async fn iso_1_2_another_orgs_agent_is_as_unknown_as_any(app: App) {
    let ((_, agent), b) = (app.org_with_agent().await, app.org("b").await);
    for operation in [
        "query($a: ID!) { search(input: {agentId: $a, query: \"x\"}) { score } }",
        "query($a: ID!) { memories(agentId: $a) { totalCount } }",
        "query($a: ID!) { hotMemories(agentId: $a) { id } }",
        "mutation($a: ID!) { remember(input: {agentId: $a, content: \"x\"}) { duplicate } }",
    ] {
        let answer = b.send(operation, json!({"a": agent})).await;
        answer.fails("AGENT_NOT_AUTHORIZED", "agentId");
        assert_eq!(
            answer.body,
            b.send(operation, json!({"a": uuid::Uuid::new_v4()}))
                .await
                .body
        );
    }
}

async fn iso_1_6_orgs_with_the_same_agent_id_have_separate_hot_sets(app: App) {
    let (a, b, agent) = twins(&app).await;
    let (of_a, of_b) = (
        a.remember(&agent, "of a").await,
        b.remember(&agent, "of b").await,
    );
    assert_eq!(
        (a.hot(&agent, 10).await, b.hot(&agent, 10).await),
        (vec!["of a".into()], vec!["of b".into()])
    );
    assert_eq!(
        (
            hot_set(&app, &a, &agent).await,
            hot_set(&app, &b, &agent).await
        ),
        (vec![of_a], vec![of_b])
    );
}

async fn iso_1_8_agents_of_one_org_have_separate_hot_sets(app: App) {
    let (org, first) = app.org_with_agent().await;
    let second = org.create_agent("second").await;
    let ids = (
        vec![org.remember(&first, "first").await],
        vec![org.remember(&second, "second").await],
    );
    assert_eq!(
        (org.hot(&first, 10).await, org.hot(&second, 10).await),
        (vec!["first".into()], vec!["second".into()])
    );
    assert_eq!(
        (
            hot_set(&app, &org, &first).await,
            hot_set(&app, &org, &second).await
        ),
        ids
    );
}

async fn iso_2_1_forgetting_removes_everything_derived(app: App) {
    let (org, agent) = app.org_with_agent().await;
    let labels = json!([{"category": "FACTUAL", "confidence": 0.5}, {"category": "EPISODIC", "confidence": 0.4}]);
    let id = org
        .remember_with(
            &agent,
            json!({"content": "a quokka lives here", "labels": labels, "idempotencyKey": "once"}),
        )
        .await;
    org.update(&id, json!({"content": "a quokka lived here"}))
        .await
        .data();
    let neighbour = org.remember(&agent, "something else").await;
    org.relate(&id, &neighbour).await.data();
    org.relate(&neighbour, &id).await.data();
    app.index_everything().await;
    org.hot(&agent, 10).await;
    assert_eq!(
        app.tables_holding("quokka").await,
        ["memories", "memory_revisions", "memory_terms"]
    );
    assert!(app.cached(org.org).await.contains("quokka"));

    assert_eq!(org.forget(&id).await.data()["forget"], true);
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
    assert_eq!(
        app.tables_holding(&id).await,
        ["audit_entries", "memory_events"]
    );
    app.settle().await;
    assert!(!app.cached(org.org).await.contains(&id));
    assert_eq!(app.tables_holding(&id).await, ["audit_entries"]);
    assert_eq!(org.forget(&id).await.data()["forget"], false);
    assert_eq!(
        org.memory(&neighbour, "relationships { kind }").await,
        json!({"relationships": []})
    );
}
