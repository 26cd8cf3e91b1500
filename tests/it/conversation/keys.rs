//! Memories with keys.

use super::listed;
use crate::support::{App, Value, column, json, vector};

fn keyed(content: &str) -> Value {
    json!({"key": "city", "content": content})
}

#[tokio::test]
async fn twenty_writes_at_once_leave_one_with_a_whole_lineage() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (ana, ben) = (org.acting_for("ana"), org.acting_for("ben"));
    ben.remember_with(&agent, keyed("ben's")).await;
    org.remember_with(&agent, keyed("shared")).await;
    let write = |n| {
        ana.remember_with(
            &agent,
            json!({"key": "city", "content": format!("value {n}"), "embedding": vector(n)}),
        )
    };
    futures::future::join_all((0..20).map(write)).await;
    assert_eq!(listed(&org, json!({"key": "city"})).await.len(), 3);
    let last = &ana
        .ask(
            "{ memories(filter: {shared: false}) { nodes { id key } } }",
            json!({}),
        )
        .await["memories"]["nodes"][0];
    assert_eq!(
        app.value("SELECT count(DISTINCT target_id) FROM relationships WHERE kind = 'supersedes'")
            .await,
        19
    );
    ana.ask(
        "mutation($id: ID!) { forget(id: $id, lineage: true) }",
        json!({"id": last["id"]}),
    )
    .await;
    assert_eq!(
        listed(&org, json!({"statuses": ["ACTIVE", "SUPERSEDED"]})).await,
        ["ben's", "shared"]
    );
}

#[tokio::test]
async fn the_last_value_holds_however_it_is_written() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "Lisbon").await;
    let active = async || listed(&org, json!({"key": "city"})).await;
    for (batch, repeats) in [
        (&["Lisbon"][..], &["false"][..]),
        (&["Lisbon"], &["true"]),
        (&["Porto", "Lisbon", "Lisbon"], &["false", "false", "true"]),
        (&["Faro", "Braga", "Faro"], &["false"; 3]),
    ] {
        let results = org
            .try_remember_many(&agent, batch.iter().map(|city| keyed(city)))
            .await
            .data();
        assert_eq!(column(&results["rememberMany"], "/duplicate"), repeats);
        assert_eq!(active().await, [batch[batch.len() - 1]]);
    }
    let holder = app
        .value("SELECT id FROM memories WHERE key = 'city' AND status = 'active'")
        .await;
    org.ask(
        "mutation($id: ID!) { supersede(id: $id, input: {content: \"Coimbra\"}) { duplicate } }",
        json!({"id": holder}),
    )
    .await;
    assert_eq!(active().await, ["Coimbra"]);

    // What waits for review replaces nothing, and once released it loses to a later value.
    org.ask(
        "mutation { setPiiPolicy(input: {email: QUARANTINE}) { language } }",
        json!({}),
    )
    .await;
    for (later, holds) in [(None, "at a@example.com"), (Some("Evora"), "Evora")] {
        let before = active().await;
        org.try_remember(
            &agent,
            keyed(if later.is_some() {
                "at b@example.com"
            } else {
                holds
            }),
        )
        .await
        .data();
        assert_eq!(active().await, before);
        if let Some(city) = later {
            org.remember_with(&agent, keyed(city)).await;
        }
        let held = app
            .value("SELECT id FROM memories WHERE status = 'quarantined'")
            .await;
        org.ask(
            "mutation($id: ID!) { releaseMemory(id: $id) { id } }",
            json!({"id": held}),
        )
        .await;
        assert_eq!(active().await, [holds]);
    }
}
