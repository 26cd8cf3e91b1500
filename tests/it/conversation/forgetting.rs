//! Forgetting many, retention, and the filters that say which.

use super::listed;
use crate::support::{Answer, App, Client, Value, json};

async fn forget_many(client: &Client, variables: Value) -> Answer {
    client.send("mutation($ids: [ID!], $filter: MemoryFilter, $dry: Boolean) { forgetMany(ids: $ids, filter: $filter, dryRun: $dry) }", variables).await
}

#[tokio::test]
async fn filters_combine_and_reach_into_metadata() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, [
json!({"content": "a", "tags": ["x"], "metadata": {"user": {"plan": "pro", "seats": 5}, "langs": ["en", "pt"]}}),
json!({"content": "b", "sessionId": "s", "metadata": {"user": {"plan": "free"}, "langs": "en"}}),
json!({"content": "c", "actorId": "ana", "metadata": {"user": "pro", "langs": [["en"]]}}),
]).await;
    let pro = json!({"metadata": [{"key": "user", "path": ["plan"], "eq": "pro"}]});
    for (filter, expected) in [
        (pro.clone(), "a"),
        (json!({"not": pro}), "bc"),
        (json!({"not": {"sessionId": "s"}}), "ac"),
        (
            json!({"metadata": [{"key": "user", "path": ["plan"], "gte": "g"}]}),
            "a",
        ),
        (
            json!({"metadata": [{"key": "user", "path": ["seats"], "in": [4, 5]}]}),
            "a",
        ),
        (
            json!({"metadata": [{"key": "langs", "contains": "en"}]}),
            "a",
        ),
        (
            json!({"not": {"metadata": [{"key": "langs", "contains": "en"}]}}),
            "bc",
        ),
        (json!({"anyOf": [{"tags": ["x"]}, {"shared": false}]}), "ac"),
        (
            json!({"shared": true, "not": {"anyOf": [{"tags": ["x"]}, {"key": "k"}]}}),
            "b",
        ),
    ] {
        assert_eq!(
            listed(&org, filter.clone()).await.concat(),
            expected,
            "{filter}"
        );
        let mut found = org
            .search_with(&agent, json!({"query": "anything", "filter": filter}))
            .await;
        found.sort();
        assert_eq!(found.concat(), expected, "{filter}");
        assert_eq!(
            forget_many(&org, json!({"filter": filter, "dry": true}))
                .await
                .data()["forgetMany"],
            expected.len()
        );
    }
}

#[tokio::test]
async fn forgetting_many_never_means_all_nor_what_is_only_read() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let note =
        |content: &str, actor: &str| json!({"content": content, "tags": ["old"], "actorId": actor});
    let ids = org
        .remember_many(
            &agent,
            [
                note("ana 1", "ana"),
                note("ana 2", "ana"),
                note("ben", "ben"),
                json!({"content": "shared", "tags": ["old"]}),
            ],
        )
        .await;
    for filter in [
        json!(null),
        json!({}),
        json!({"tags": []}),
        json!({"metadata": []}),
        json!({"statuses": ["ACTIVE"]}),
        json!({"anyOf": []}),
        json!({"anyOf": [{}]}),
        json!({"not": {}}),
        json!({"not": {"categories": []}}),
        json!({"not": {"metadata": [{"key": "a", "in": []}]}}),
        json!({"sessionId": null}),
        json!({"asOf": "2999-01-01"}),
    ] {
        forget_many(&org, json!({"filter": filter, "ids": []}))
            .await
            .fails("BAD_INPUT", "filter");
    }
    let old = json!({"filter": {"tags": ["old"]}});
    forget_many(
        &app.key(&org, &["memory:delete"], None, None).await,
        old.clone(),
    )
    .await
    .fails("FORBIDDEN", "memory:read");
    let ana = org.acting_for("ana");
    assert_eq!(
        forget_many(&ana, json!({"ids": &ids[1..]})).await.data()["forgetMany"],
        1
    );
    assert_eq!(forget_many(&ana, old).await.data()["forgetMany"], 1);
    assert_eq!(listed(&org, json!({})).await, ["ben", "shared"]);
}

#[tokio::test]
async fn retention_reaches_stored_memories_and_a_repeat_renews_it() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, [json!({"content": "aged"}), json!({"content": "ancient"}), json!({"content": "own", "expiresAt": chrono::Utc::now() + chrono::TimeDelta::days(50)})]).await;
    app.sql("UPDATE memories SET updated_at = now() - interval '20 days' WHERE content = 'aged'; UPDATE memories SET updated_at = now() - interval '1 year' WHERE content = 'ancient'").await;
    let days_left = async || {
        app.value("SELECT jsonb_object_agg(content, round(extract(epoch FROM expires_at - now()) / 86400)::int) FROM memories").await
    };
    org.update_agent(json!({"id": agent, "retentionDays": 0}))
        .await
        .fails("BAD_INPUT", "retentionDays");
    org.update_agent(json!({"id": agent, "retentionDays": 30}))
        .await
        .data();
    org.remember(&agent, "new").await;
    app.catch_up().await;
    assert_eq!(days_left().await, json!({"aged": 10, "own": 30, "new": 30}));
    for content in ["aged", "new"] {
        assert_eq!(
            org.try_remember(&agent, json!({"content": content}))
                .await
                .data()["remember"]["duplicate"],
            true
        );
    }
    assert_eq!(days_left().await, json!({"aged": 30, "own": 30, "new": 30}));
    org.update_agent(json!({"id": agent, "retentionDays": null}))
        .await
        .data();
    app.catch_up().await;
    assert_eq!(
        days_left().await,
        json!({"aged": null, "own": 50, "new": null})
    );
}

#[tokio::test]
async fn a_filter_forgets_nothing_of_another_org_or_agent() {
    let app = App::start().await;
    let ((org, agent), (stranger, _)) = (app.org_with_agent().await, app.org_with_agent().await);
    org.remember_with(&agent, json!({"content": "kept", "tags": ["old"]}))
        .await;
    let other = org.create_agent("other").await;
    org.update_agent(json!({"id": other, "reads": [agent]}))
        .await
        .data();
    for caller in [stranger, app.key(&org, &[], Some(&other), None).await] {
        for dry in [true, false] {
            assert_eq!(
                forget_many(&caller, json!({"filter": {"tags": ["old"]}, "dry": dry}))
                    .await
                    .data()["forgetMany"],
                0
            );
        }
    }
    assert_eq!(listed(&org, json!({})).await, ["kept"]);
}
