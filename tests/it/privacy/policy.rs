use super::{services::Services, *};

#[tokio::test]
async fn the_detector_is_a_service_with_offsets_in_code_points() {
    let app = App::start().await;
    let org = app.org("org").await;
    let both = "query($text: String!) { detectPii(text: $text) { detected categories riskScore matches { category start end } }
        redactPii(text: $text) { text categories } }";
    let data = org
        .ask(
            both,
            json!({"text": "🦘é ana@example.com, SSN 536-22-8147"}),
        )
        .await;
    let matches = json!([{"category": "email", "start": 3, "end": 18}, {"category": "ssn", "start": 24, "end": 35}]);
    assert_eq!(
        data["detectPii"],
        json!({"detected": true, "categories": ["ssn", "email"], "riskScore": 0.95, "matches": matches})
    );
    assert_eq!(
        data["redactPii"]["text"],
        "🦘é [REDACTED-email], SSN [REDACTED-ssn]"
    );
    org.send(both, json!({"text": "a".repeat(256 * 1024 + 1)}))
        .await
        .fails("LIMIT_EXCEEDED", "text");
}

#[tokio::test]
async fn only_an_unbound_caller_manages_the_policy_and_other_settings_survive() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for bound in [
        org.acting_for("ana"),
        app.key(&org, &[], Some(&agent), None).await,
    ] {
        try_policy(&bound, json!({"email": "ALLOW"}))
            .await
            .fails("FORBIDDEN", "bound");
        bound
            .send("{ orgPolicy { language } }", json!({}))
            .await
            .fails("FORBIDDEN", "bound");
        bound
            .send(
                "mutation { setLanguage(language: \"german\") { language } }",
                json!({}),
            )
            .await
            .fails("FORBIDDEN", "bound");
    }
    app.sql("UPDATE orgs SET settings = settings || '{\"from_a_later_version\": 1}'")
        .await;
    set_policy(&org, json!({"email": "ALLOW"})).await;
    let changed = try_policy(&org, json!({"phone": "REJECT"})).await.data();
    assert_eq!(
        changed["setPiiPolicy"],
        json!({"reprocessing": true, "pii": {"email": "ALLOW", "phone": "REJECT", "secondTier": false}})
    );
    assert_eq!(
        app.value("SELECT settings -> 'from_a_later_version' FROM orgs")
            .await,
        1
    );
    org.send(
        "mutation { setLanguage(language: \"klingon\") { language } }",
        json!({}),
    )
    .await
    .fails("BAD_INPUT", "german");
    let other = app
        .org("other")
        .await
        .ask("{ orgPolicy { reprocessing pii { email } } }", json!({}))
        .await;
    assert_eq!(
        other["orgPolicy"],
        json!({"reprocessing": false, "pii": {"email": "REDACT"}})
    );
}

#[tokio::test]
async fn a_change_holds_at_once_on_a_replica_with_a_warm_cache() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let replica = app.replica(services.options()).await;
    let there = replica.client(org.org, &org.key);
    set_policy(&org, json!({"email": "ALLOW"})).await;
    let shared = there.remember(&agent, EMAIL).await;
    let private = there
        .remember_with(&agent, json!({"content": EMAIL, "actorId": "ana"}))
        .await;
    assert_eq!(there.hot(&agent, 5).await, [EMAIL, EMAIL]);

    set_policy(&org, json!({"email": "ALLOW_PRIVATE"})).await;
    assert_eq!(there.memory(&shared, "content").await, Value::Null);
    assert_eq!(there.memory(&private, "content").await["content"], EMAIL);
    // Sent again, it is no repeat of the row that is now withheld.
    let again = &there
        .try_remember(&agent, json!({"content": EMAIL}))
        .await
        .data()["remember"];
    assert_eq!(
        (&again["duplicate"], &again["memory"]["content"]),
        (&json!(false), &json!("[REDACTED-email]"))
    );

    set_policy(&org, json!({"email": "REJECT"})).await;
    there
        .try_remember(&agent, json!({"content": EMAIL}))
        .await
        .fails("PII_REJECTED", "email");
    assert_eq!(there.list(&agent, json!({})).await, ["[REDACTED-email]"]);
}

#[tokio::test]
async fn what_is_caught_reaches_no_table_cache_index_or_embedder() {
    let (app, services) = Services::start().await;
    for (action, tables) in [
        ("REDACT", vec![]),
        ("REJECT", vec![]),
        ("QUARANTINE", vec!["memories"]),
    ] {
        let (org, agent) = app.org_with_agent().await;
        set_policy(&org, json!({"email": action})).await;
        let (first, second) = (
            org.remember(&agent, "first").await,
            org.remember(&agent, "second").await,
        );
        let input = json!({"content": format!("write to {EMAIL}"), "tags": [EMAIL], "metadata": {EMAIL: [EMAIL]}});
        let mut whole = input.clone();
        whole["agentId"] = json!(agent);
        whole["sessionId"] = json!("another");
        let supersede = "mutation($id: ID!, $input: RememberInput!) { supersede(id: $id, input: $input) { quarantined } }";
        for answer in [
            org.try_remember(&agent, input.clone()).await,
            org.update(&first, input.clone()).await,
            org.send(supersede, json!({"id": second, "input": whole}))
                .await,
        ] {
            assert_eq!(
                answer.code(),
                if action == "REJECT" {
                    "PII_REJECTED"
                } else {
                    "none"
                }
            );
            assert!(!answer.body.to_string().contains("quokka"));
        }
        org.hot(&agent, 10).await;
        queue(&org).await;
        app.settle().await;
        assert_eq!(app.tables_holding("quokka").await, tables, "{action}");
        assert!(
            !app.cached(org.org).await.contains("quokka") && !services.embedder.has_heard("quokka")
        );
    }
    let indexed = "SELECT count(*) FROM memories WHERE status = 'quarantined' AND (embedding IS NOT NULL OR term_count > 0)";
    assert_eq!(app.value(indexed).await, 0);
}

#[tokio::test]
async fn a_policy_can_be_tried_before_it_is_set() {
    let app = App::start().await;
    let org = app.org("org").await;
    let tried = async |policy: Value| {
        org.send("query($text: String!, $policy: PiiPolicyInput) { tryPiiPolicy(text: $text, policy: $policy) { text quarantined } }", json!({"text": EMAIL, "policy": policy})).await
    };
    assert_eq!(
        tried(json!({"email": "ALLOW"})).await.data()["tryPiiPolicy"],
        json!({"text": EMAIL, "quarantined": false})
    );
    assert_eq!(
        tried(json!({"email": "QUARANTINE"})).await.data()["tryPiiPolicy"]["quarantined"],
        true
    );
    tried(json!({"email": "REJECT"}))
        .await
        .fails("PII_REJECTED", "email");
    assert_eq!(
        tried(json!(null)).await.data()["tryPiiPolicy"]["text"],
        "[REDACTED-email]"
    );
}
