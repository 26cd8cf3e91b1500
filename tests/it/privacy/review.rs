use super::services::Services;
use super::*;
use crate::conflicts;

async fn quarantining(app: &App) -> (Client, String) {
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"email": "QUARANTINE", "ipAddress": "ALLOW"})).await;
    (org, agent)
}

async fn delete(reviewer: &Client, id: &str) -> Answer {
    reviewer
        .send(
            "mutation($id: ID!) { gone: deleteQuarantinedMemory(id: $id) }",
            json!({"id": id}),
        )
        .await
}

#[tokio::test]
async fn a_released_memory_is_served_and_found() {
    let (app, _services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let content = format!("invoices go to {EMAIL}");
    let id = hold(
        &org,
        &agent,
        json!({"content": content, "tags": ["203.0.113.9"]}),
    )
    .await;
    let shown = json!({"id": id, "content": "invoices go to [REDACTED-email]", "tags": ["[REDACTED-ip_address]"],
        "metadata": {}, "categories": ["email", "ip_address"]});
    assert_eq!(queue(&org).await, json!([shown]));

    for _retry in 0..2 {
        assert_eq!(
            release(&org, &id, false).await.data()["releaseMemory"]["content"],
            content
        );
    }
    set_policy(&org, json!({"phone": "REJECT"})).await;
    app.settle().await;
    assert_eq!(state(&app, &id).await, json!(["active", true, true]));
    assert_eq!(by_words(&org, &agent, "invoice").await, [content.as_str()]);
    let again = &org
        .try_remember(&agent, json!({"content": content}))
        .await
        .data()["remember"];
    assert_eq!(
        (&again["duplicate"], &again["quarantined"]),
        (&json!(true), &json!(false))
    );
}

#[tokio::test]
async fn releasing_redacted_leaves_the_data_nowhere() {
    let (app, services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let id = hold(
        &org,
        &agent,
        json!({"content": format!("{EMAIL} is at 203.0.113.9")}),
    )
    .await;
    let released = json!({"content": "[REDACTED-email] is at 203.0.113.9", "status": "ACTIVE", "redactions": ["email"]});
    assert_eq!(
        release(&org, &id, true).await.data()["releaseMemory"],
        released
    );
    assert!(
        app.tables_holding("quokka").await.is_empty() && !services.embedder.has_heard("quokka")
    );

    let colliding = hold(
        &org,
        &agent,
        json!({"content": EMAIL, "metadata": {EMAIL: 1, "ana@example.com": 2}}),
    )
    .await;
    let shown = &queue(&org).await[0];
    assert_eq!(
        (&shown["content"], &shown["metadata"], &shown["categories"]),
        (&json!("[REDACTED-email]"), &Value::Null, &json!(["email"]))
    );
    release(&org, &colliding, true)
        .await
        .fails("BAD_INPUT", "metadata");
}

#[tokio::test]
async fn an_edit_direct_sql_or_a_new_action_voids_an_approval() {
    let (app, _services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let id = hold(&org, &agent, json!({"content": EMAIL})).await;
    let held_again = async || {
        assert_eq!(org.memory(&id, "id").await, Value::Null);
        app.catch_up().await;
        assert_eq!(state(&app, &id).await, json!(["quarantined", false, false]));
        release(&org, &id, false).await.data();
    };
    release(&org, &id, false).await.data();
    let same_text = org
        .update(&id, json!({"content": EMAIL, "category": "EPISODIC"}))
        .await;
    assert_eq!(same_text.data()["updateMemory"]["content"], EMAIL);

    assert_eq!(
        org.update(&id, json!({"tags": ["new"]})).await.data()["updateMemory"],
        Value::Null
    );
    held_again().await;
    app.sql("UPDATE memories SET tags = '{newer}'").await;
    held_again().await;
    set_policy(&org, json!({"email": "ALLOW"})).await;
    set_policy(&org, json!({"email": "QUARANTINE"})).await;
    held_again().await;
    assert_eq!(
        org.update(&id, json!({"content": "clean"})).await.data()["updateMemory"]["content"],
        "clean"
    );
    // Only the revision that was released under today's action still has its approval.
    assert_eq!(
        org.memory(&id, "history { revision }").await["history"],
        json!([{"revision": 3}])
    );
}

#[tokio::test]
async fn an_update_takes_its_history_into_quarantine_and_back() {
    let (app, _services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let id = org.remember(&agent, "no address yet").await;
    org.update(&id, json!({"content": EMAIL})).await.data();
    let created = app.value("SELECT created_at FROM memories").await;
    let past = "query($id: ID!, $at: DateTime) { memory(id: $id, asOf: $at) { content } }";
    assert_eq!(
        org.ask(past, json!({"id": id, "at": created})).await["memory"],
        Value::Null
    );
    release(&org, &id, true).await.data();
    assert_eq!(
        org.memory(&id, "history { content }").await["history"],
        json!([{"content": "no address yet"}])
    );

    delete(&org, &id)
        .await
        .fails("CONFLICT", "not in quarantine");
    org.update(&id, json!({"content": EMAIL})).await.data();
    assert_eq!(delete(&org, &id).await.data()["gone"], true);
    assert!(
        app.tables_holding("quokka").await.is_empty()
            && app.tables_holding("no address").await.is_empty()
    );
}

#[tokio::test]
async fn a_reviewer_is_held_to_its_org_and_bindings() {
    let (app, _services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let private = hold(&org, &agent, json!({"content": EMAIL, "actorId": "ana"})).await;
    let shared = hold(&org, &agent, json!({"content": EMAIL})).await;
    let elsewhere = org.create_agent("elsewhere").await;
    let strangers = [
        (app.org("other").await, 0),
        (app.key(&org, &[], Some(&elsewhere), None).await, 0),
        (org.acting_for("bo"), 1),
    ];
    for (stranger, visible) in strangers {
        assert_eq!(held_ids(&stranger).await.len(), visible);
        release(&stranger, &private, false)
            .await
            .fails("NOT_FOUND", "id");
        assert_eq!(delete(&stranger, &private).await.data()["gone"], false);
    }
    let ana = org.acting_for("ana");
    release(&ana, &shared, false)
        .await
        .fails("FORBIDDEN", "shared");
    delete(&ana, &shared).await.fails("FORBIDDEN", "shared");

    let page = "query($after: String) { page: quarantinedMemories(first: 1, after: $after) { nodes { id } pageInfo { endCursor hasNextPage } } }";
    let first = ana.ask(page, json!({})).await["page"].clone();
    let second = ana
        .ask(page, json!({"after": first["pageInfo"]["endCursor"]}))
        .await["page"]
        .clone();
    assert_eq!(
        [&first, &second].map(|page| (
            page["nodes"][0]["id"].clone(),
            page["pageInfo"]["hasNextPage"].clone()
        )),
        [(json!(private), json!(true)), (json!(shared), json!(false))]
    );

    let blind = release(
        &app.key(&org, &["memory:review"], None, Some("ana")).await,
        &private,
        false,
    )
    .await;
    assert!(blind.code() == "FORBIDDEN" && !blind.body.to_string().contains("quokka"));
    assert_eq!(ana.list(&agent, json!({})).await, [EMAIL]);
}

/// Stores a memory while addresses are allowed, revises it, and has a stricter policy catch it.
async fn caught_later(app: &App, revisions: usize) -> (Client, String, String) {
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"email": "ALLOW"})).await;
    let id = org.remember(&agent, &format!("write to {EMAIL}")).await;
    for revision in 0..revisions {
        org.update(&id, json!({"tags": [format!("tag {revision}")]}))
            .await
            .data();
    }
    set_policy(&org, json!({"email": "REDACT"})).await;
    app.catch_up().await;
    assert_eq!(held_ids(&org).await, [id.as_str()]);
    (org, agent, id)
}

#[tokio::test]
async fn releasing_redacted_keeps_no_copy_in_a_history_of_any_length() {
    let (app, _services) = Services::start().await;
    for revisions in [1, 100, 101] {
        let (org, agent, id) = caught_later(&app, revisions).await;
        release(&org, &id, true).await.data();
        assert_eq!(app.tables_holding("quokka").await, [""; 0]);

        set_policy(&org, json!({"email": "ALLOW"})).await;
        app.catch_up().await;
        let memory = org
            .memory(&id, "createdAt history(first: 100) { content }")
            .await;
        let history = column(&memory["history"], "/content");
        assert_eq!(
            history,
            vec!["write to [REDACTED-email]"; revisions.min(100)]
        );
        let then =
            json!({"query": "write", "mode": "TEXT", "filter": {"asOf": memory["createdAt"]}});
        assert_eq!(org.search_with(&agent, then).await, history[..1]);
    }
}

#[tokio::test]
async fn a_memory_that_a_stricter_policy_has_quarantined_can_be_forgotten() {
    let (app, _services) = Services::start().await;
    let (org, _, id) = caught_later(&app, 1).await;
    assert_eq!(
        org.acting_for("ana").forget(&id).await.data()["forget"],
        false
    );
    assert_eq!(org.forget(&id).await.data()["forget"], true);
    release(&org, &id, false).await.fails("NOT_FOUND", "id");
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
}

#[tokio::test]
async fn a_reviewer_who_comes_second_is_told_that_nothing_was_done() {
    let (app, _services) = Services::start().await;
    let (org, agent) = quarantining(&app).await;
    let approved = hold(&org, &agent, json!({"content": EMAIL})).await;
    release(&org, &approved, false).await.data();
    release(&org, &approved, true)
        .await
        .fails("CONFLICT", "nothing was redacted");
    delete(&org, &approved)
        .await
        .fails("CONFLICT", "nothing was deleted");
    assert_eq!(org.list(&agent, json!({})).await, [EMAIL]);

    let redacted = hold(&org, &agent, json!({"content": format!("or {EMAIL}")})).await;
    for _retry in 0..2 {
        assert_eq!(
            release(&org, &redacted, true).await.data()["releaseMemory"]["content"],
            "or [REDACTED-email]"
        );
    }
}

#[tokio::test]
async fn a_release_opens_the_conflicts_that_a_write_would_and_none_twice() {
    let app = App::start().await;
    let (org, agent) = quarantining(&app).await;
    org.remember(&agent, "lives in Lisbon").await;
    let id = hold(
        &org,
        &agent,
        json!({"content": "lives in Porto", "tags": [EMAIL]}),
    )
    .await;
    assert_eq!(conflicts::open(&org).await, [""; 0]);
    release(&org, &id, false).await.data();
    assert_eq!(conflicts::open(&org).await, ["lives in Porto"]);

    let held_and_released = async || {
        set_policy(&org, json!({"email": "ALLOW"})).await;
        set_policy(&org, json!({"email": "QUARANTINE"})).await;
        app.catch_up().await;
        assert_eq!(held_ids(&org).await, [id.as_str()]);
        release(&org, &id, false).await.data();
        assert_eq!(app.value("SELECT count(*) FROM escalations").await, 1);
    };
    held_and_released().await;
    let conflict = app.value("SELECT id FROM escalations").await;
    conflicts::resolve(&org, json!({"id": conflict, "resolution": "DISMISS"}))
        .await
        .data();
    held_and_released().await;
}

#[tokio::test]
async fn a_release_can_redact_all_that_its_preview_masks() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"email": "ALLOW", "creditCard": "QUARANTINE"})).await;
    let id = hold(
        &org,
        &agent,
        json!({"content": format!("{EMAIL} pays with 4111 1111 1111 1111")}),
    )
    .await;
    let preview = queue(&org).await[0]["content"].clone();
    let released = org
        .ask(
            "mutation($id: ID!) { releaseMemory(id: $id, redactAll: true) { content } }",
            json!({"id": id}),
        )
        .await;
    assert_eq!(released["releaseMemory"]["content"], preview);
    assert!(!preview.to_string().contains(EMAIL));
}
