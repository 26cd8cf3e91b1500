//! Rows that exist and must not come back.

use crate::support::{App, Client, json};

matrix!(
    iso_3_1_pii_put_in_by_sql_is_never_returned,
    iso_3_2_a_quarantined_memory_never_comes_back
);

/// Everything that ordinary reads say about an agent with the memories `bad` and `good`.
async fn every_read(org: &Client, agent: &str, bad: &str, good: &str) -> String {
    let reads = "query($agent: ID!, $bad: ID!, $good: ID!) {
        bad: memory(id: $bad) { id }
        past: memory(id: $bad, asOf: \"2999-01-01T00:00:00Z\") { id }
        good: memory(id: $good) { relationships(first: 1) { source { id } target { id } } }
        memories(first: 2) { nodes { id } }
        all: memories(filter: {statuses: [ACTIVE, SUPERSEDED]}) { nodes { id } }
        hotMemories(agentId: $agent, first: 2) { id }
        search(input: {agentId: $agent, query: \"the newest note\", first: 2}) { memory { id } }
    }";
    let data = org
        .ask(reads, json!({"agent": agent, "bad": bad, "good": good}))
        .await;
    let sizes = [
        &data["memories"]["nodes"],
        &data["hotMemories"],
        &data["search"],
        &data["good"]["relationships"],
    ];
    assert_eq!(
        sizes.map(|page| page.as_array().unwrap().len()),
        [2, 2, 2, 1],
        "pages are still full: {data}"
    );
    data.to_string()
}

/// An agent whose newest, hottest and best matching memory is the first id returned.
async fn arrange(app: &App) -> (Client, String, String, String) {
    let (org, agent) = app.org_with_agent().await;
    let (old, good) = (
        org.remember(&agent, "an old note").await,
        org.remember(&agent, "a later note").await,
    );
    let bad = org.remember(&agent, "the newest note").await;
    org.relate(&good, &old).await.data();
    org.relate(&good, &bad).await.data();
    assert!(every_read(&org, &agent, &bad, &good).await.contains(&bad));
    (org, agent, bad, good)
}

async fn iso_3_1_pii_put_in_by_sql_is_never_returned(app: App) {
    let (org, agent, bad, good) = arrange(&app).await;
    for change in [
        "content = 'my SSN is 536-22-8147'",
        "content = 'mail [REDACTED-email] or ana@example.com'",
        "tags = '{ana@example.com}'",
        "metadata = '{\"deep\": [{\"card\": \"4111 1111 1111 1111\"}]}'",
        "metadata = '{\"card\": 4111111111111111}'",
        "metadata = '{\"ana@example.com\": 1}'",
        "metadata = '{\"unreadable\": 1e999}'",
    ] {
        let counted = app.gateway.services.metrics.pii_reconfirm.get();
        let reset = "content = 'the newest note', tags = '{}', metadata = '{}'";
        app.sql(&format!("UPDATE memories SET {reset} WHERE id = '{bad}'; UPDATE memories SET {change} WHERE id = '{bad}'")).await;
        assert!(
            !every_read(&org, &agent, &bad, &good).await.contains(&bad),
            "{change}"
        );
        assert!(
            app.gateway.services.metrics.pii_reconfirm.get() > counted,
            "{change}"
        );
        org.update(&bad, json!({"category": "EPISODIC"}))
            .await
            .fails("NOT_FOUND", "id");
        org.relate(&bad, &good).await.fails("NOT_FOUND", "sourceId");
        assert!(!app.cached(org.org).await.contains("example.com"));
    }
}

async fn iso_3_2_a_quarantined_memory_never_comes_back(app: App) {
    let (org, agent, bad, good) = arrange(&app).await;
    app.sql(&format!(
        "UPDATE memories SET status = 'quarantined' WHERE id = '{bad}'"
    ))
    .await;
    assert!(!every_read(&org, &agent, &bad, &good).await.contains(&bad));
    let counts = org
        .ask(
            "{ memories { totalCount } agents { nodes { memoryCount } } }",
            json!({}),
        )
        .await;
    assert_eq!(
        counts,
        json!({"memories": {"totalCount": 2}, "agents": {"nodes": [{"memoryCount": 2}]}})
    );
    org.send(
        "{ memories(filter: {statuses: [QUARANTINED]}) { totalCount } }",
        json!({}),
    )
    .await
    .fails("BAD_INPUT", "statuses");
}
