//! Revising, superseding, expiring and retrying.

use futures::future::join_all;

use crate::support::{Answer, App, Client, Value, column, json, text};

async fn supersede(org: &Client, agent: &str, id: &str, mut input: Value) -> Answer {
    input["agentId"] = agent.into();
    let supersede = "mutation($id: ID!, $input: RememberInput!) { supersede(id: $id, input: $input) { duplicate memory { id actorId } } }";
    org.send(supersede, json!({"id": id, "input": input})).await
}

async fn now(app: &App) -> Value {
    app.value("SELECT clock_timestamp()").await
}

#[tokio::test]
async fn an_update_keeps_what_it_was_not_given_and_is_indexed_again() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org
        .remember_with(
            &agent,
            json!({"content": "drives a scooter", "tags": ["a@example.com"], "metadata": {"k": 1}}),
        )
        .await;
    org.remember(&agent, "rides a moped").await;
    org.memory(&id, "content").await;

    let updated = org
        .update(&id, json!({"content": "bakes sourdough"}))
        .await
        .data()["updateMemory"]
        .clone();
    let expected = json!({"content": "bakes sourdough", "tags": ["[REDACTED-email]"], "metadata": {"k": 1}, "redactions": ["email"], "revision": 2, "expiresAt": null});
    assert_eq!(updated, expected);
    assert_eq!(
        org.memory(&id, "content").await["content"],
        "bakes sourdough"
    );
    assert_eq!(
        org.search_with(&agent, json!({"query": "scooter", "mode": "TEXT"}))
            .await,
        [""; 0]
    );
    assert_eq!(
        org.search_with(&agent, json!({"query": "sourdough", "mode": "TEXT"}))
            .await,
        ["bakes sourdough"]
    );
    assert_eq!(
        org.search_with(
            &agent,
            json!({"query": "drives a scooter", "mode": "VECTOR"})
        )
        .await[0],
        "rides a moped"
    );
    assert_eq!(org.remember(&agent, "bakes sourdough").await, id);
    assert_ne!(org.remember(&agent, "drives a scooter").await, id);

    let untagged = org.update(&id, json!({"tags": []})).await.data()["updateMemory"].clone();
    assert_eq!(
        (&untagged["redactions"], &untagged["revision"]),
        (&json!([]), &json!(3))
    );
    assert_eq!(
        org.update(&id, json!({"tags": []})).await.data()["updateMemory"]["revision"],
        3
    );
    let history = org.memory(&id, "history { revision content tags } older: history(first: 1, beforeRevision: 2) { revision }").await;
    let tags = json!(["[REDACTED-email]"]);
    assert_eq!(
        history["history"],
        json!([{"revision": 2, "content": "bakes sourdough", "tags": tags}, {"revision": 1, "content": "drives a scooter", "tags": tags}])
    );
    assert_eq!(history["older"], json!([{"revision": 1}]));
}

#[tokio::test]
async fn a_revision_with_personal_data_is_withheld_from_history() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "one").await;
    for content in ["two", "three"] {
        org.update(&id, json!({"content": content})).await.data();
    }
    app.sql("UPDATE memory_revisions SET content = 'ana@example.com' WHERE revision = 2")
        .await;
    assert_eq!(
        org.memory(&id, "history(first: 1) { content }").await,
        json!({"history": [{"content": "one"}]})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_at_once_lose_nothing_and_an_expected_revision_lets_one_win() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "contested").await;
    let racing = join_all(
        (0..10).map(|at| org.update(&id, json!({"metadata": {"by": at}, "expectedRevision": 1}))),
    )
    .await;
    let mut codes: Vec<_> = racing.iter().map(Answer::code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [vec!["CONFLICT"; 9], vec!["none"]].concat());

    for answer in
        join_all((0..10).map(|at| org.update(&id, json!({"tags": [format!("t{at}")]})))).await
    {
        answer.data();
    }
    let memory = org.memory(&id, "revision history { revision }").await;
    assert_eq!(
        (
            &memory["revision"],
            column(&memory["history"], "/revision").len()
        ),
        (&json!(12), 11)
    );
}

#[tokio::test]
async fn lisbon_then_porto_then_lisbon_again_is_a_new_memory() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let before = now(&app).await;
    let lisbon = org
        .acting_for("ana")
        .remember(&agent, "lives in Lisbon")
        .await;
    let in_lisbon = now(&app).await;
    let porto = supersede(&org, &agent, &lisbon, json!({"content": "lives in Porto"}))
        .await
        .data()["supersede"]["memory"]
        .clone();
    assert_eq!(porto["actorId"], "ana", "the replacement stays private");
    let in_porto = now(&app).await;

    assert_eq!(org.list(&agent, json!({})).await, ["lives in Porto"]);
    assert_eq!(org.search(&agent, "Lisbon").await, ["lives in Porto"]);
    assert_eq!(org.hot(&agent, 10).await, ["lives in Porto"]);
    assert_eq!(
        org.list(&agent, json!({"statuses": ["SUPERSEDED"]})).await,
        ["lives in Lisbon"]
    );
    let lineage = org
        .memory(
            &text(&porto["id"]),
            "relationships { kind target { content status } }",
        )
        .await;
    assert_eq!(
        lineage["relationships"],
        json!([{"kind": "SUPERSEDES", "target": {"content": "lives in Lisbon", "status": "SUPERSEDED"}}])
    );
    supersede(&org, &agent, &lisbon, json!({"content": "lives in Faro"}))
        .await
        .fails("CONFLICT", "already");
    org.update(&lisbon, json!({"content": "lives in Faro"}))
        .await
        .fails("CONFLICT", "superseded");
    supersede(
        &org,
        &agent,
        &text(&porto["id"]),
        json!({"content": "x", "actorId": "bo"}),
    )
    .await
    .fails("BAD_INPUT", "actorId");

    let again = supersede(
        &org,
        &agent,
        &text(&porto["id"]),
        json!({"content": "lives in Lisbon"}),
    )
    .await
    .data()["supersede"]
        .clone();
    assert!(again["duplicate"] == false && again["memory"]["id"] != lisbon.as_str());
    for (time, held) in [
        (before, &[][..]),
        (in_lisbon, &["lives in Lisbon"]),
        (in_porto, &["lives in Porto"]),
        (now(&app).await, &["lives in Lisbon"]),
    ] {
        assert_eq!(org.list(&agent, json!({"asOf": time})).await, held);
        assert_eq!(
            org.search_with(&agent, json!({"query": "where", "filter": {"asOf": time}}))
                .await,
            held
        );
    }
    assert_eq!(app.value("SELECT count(*) FROM memories").await, 3);
}

#[tokio::test]
async fn as_of_reads_filters_and_searches_the_revision_of_that_time() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org
        .remember_with(&agent, json!({"content": "plays violin", "tags": ["then"]}))
        .await;
    let then = now(&app).await;
    org.update(&id, json!({"content": "plays cello", "tags": ["between"]}))
        .await
        .data();
    org.update(&id, json!({"content": "plays drums", "tags": ["now"]}))
        .await
        .data();

    assert_eq!(
        org.list(&agent, json!({"asOf": then, "tags": ["then"]}))
            .await,
        ["plays violin"]
    );
    assert_eq!(
        org.list(&agent, json!({"asOf": then, "tags": ["now"]}))
            .await,
        [""; 0]
    );
    for (word, found) in [("violin", &["plays violin"][..]), ("drums", &[])] {
        assert_eq!(
            org.search_with(
                &agent,
                json!({"query": word, "mode": "TEXT", "filter": {"asOf": then}})
            )
            .await,
            found
        );
    }
    let both = "query($id: ID!, $t: DateTime) { then: memory(id: $id, asOf: $t) { content revision } now: memory(id: $id) { content } }";
    assert_eq!(
        org.ask(both, json!({"id": id, "t": then})).await,
        json!({"then": {"content": "plays violin", "revision": 1}, "now": {"content": "plays drums"}})
    );
}

#[tokio::test]
async fn an_expired_memory_vanishes_at_once_and_is_purged_later() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org
        .remember_with(
            &agent,
            json!({"content": "passing quokka", "expiresAt": "2999-01-01T00:00:00Z"}),
        )
        .await;
    let lasting = org
        .remember_with(
            &agent,
            json!({"content": "lasting", "expiresAt": "2999-01-01T00:00:00Z"}),
        )
        .await;
    org.relate(&lasting, &id).await.data();
    assert_eq!(org.hot(&agent, 10).await.len(), 2);
    assert_eq!(
        org.update(&lasting, json!({"expiresAt": null}))
            .await
            .data()["updateMemory"]["expiresAt"],
        json!(null)
    );
    org.update(&id, json!({"expiresAt": "2000-01-01T00:00:00Z"}))
        .await
        .data();

    assert_eq!(org.memory(&id, "id").await, json!(null));
    for found in [
        org.list(&agent, json!({})).await,
        org.search(&agent, "quokka").await,
        org.hot(&agent, 10).await,
    ] {
        assert_eq!(found, ["lasting"]);
    }
    let rest = json!({"relationships": [], "agent": {"memoryCount": 1}});
    assert_eq!(
        org.memory(&lasting, "relationships { kind } agent { memoryCount }")
            .await,
        rest
    );
    assert_ne!(app.tables_holding("quokka").await, [""; 0]);

    app.settle().await;
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
    assert!(!app.cached(org.org).await.contains("quokka"));
    assert_eq!(
        org.memory(&lasting, "relationships { kind } agent { memoryCount }")
            .await,
        rest
    );
    assert_eq!(
        app.value("SELECT count(*) FROM memory_tallies WHERE owner <> '+'")
            .await,
        1
    );
}

#[tokio::test]
async fn an_idempotency_key_replays_its_result_and_refuses_another_body() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let write = json!({"content": "lives in Lisbon", "idempotencyKey": "quokka-1"});
    let answers = join_all((0..5).map(|_| org.try_remember(&agent, write.clone()))).await;
    let first = answers[0].data();
    assert!(
        first["remember"]["duplicate"] == false
            && answers.iter().all(|answer| answer.data() == first)
    );
    org.try_remember(
        &agent,
        json!({"content": "other", "idempotencyKey": "quokka-1"}),
    )
    .await
    .fails("CONFLICT", "idempotencyKey");
    org.acting_for("ana")
        .remember_with(
            &agent,
            json!({"content": "keys are per actor", "idempotencyKey": "quokka-1"}),
        )
        .await;

    // A late retry neither undoes what happened since, nor fails because of it.
    let (lisbon, moved) = (
        text(&first["remember"]["memory"]["id"]),
        json!({"content": "lives in Porto", "idempotencyKey": "quokka-2"}),
    );
    let porto = supersede(&org, &agent, &lisbon, moved.clone()).await.data();
    assert_eq!(supersede(&org, &agent, &lisbon, moved).await.data(), porto);
    assert_eq!(org.try_remember(&agent, write).await.data(), first);
    assert_eq!(
        org.list(&agent, json!({})).await,
        ["lives in Porto", "keys are per actor"]
    );
    assert_eq!(app.tables_holding("quokka").await, [""; 0]);
    assert!(
        !app.tables_holding("lisbon")
            .await
            .contains(&"idempotency_records".into())
    );
}

#[tokio::test]
async fn the_most_confident_label_is_the_category() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (weak, strong) = (
        json!({"category": "FACTUAL", "confidence": 0.3}),
        json!({"category": "PREFERENCE", "confidence": 0.9}),
    );
    let id = org
        .remember_with(
            &agent,
            json!({"content": "likes jazz", "labels": [weak, strong]}),
        )
        .await;
    let fields = "category labels { category confidence }";
    assert_eq!(
        org.memory(&id, fields).await,
        json!({"category": "PREFERENCE", "labels": [strong, weak]})
    );
    assert_eq!(
        org.list(&agent, json!({"categories": ["FACTUAL"]})).await,
        ["likes jazz"]
    );
    org.update(&id, json!({"category": "EPISODIC"}))
        .await
        .data();
    assert_eq!(
        org.memory(&id, fields).await,
        json!({"category": "EPISODIC", "labels": [{"category": "EPISODIC", "confidence": 1.0}]})
    );
    org.update(&id, json!({"category": "EPISODIC", "labels": [weak]}))
        .await
        .fails("BAD_INPUT", "not both");
}

#[tokio::test]
async fn superseding_without_the_read_scope_does_not_tell_whose_memory_it_was() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let private = json!({"content": "likes tea", "actorId": "ana"});
    let old = org.remember_with(&agent, private).await;
    let writer = app.key(&org, &["memory:write"], None, None).await;
    let answer = supersede(&writer, &agent, &old, json!({"content": "likes coffee"})).await;
    assert_eq!(answer.code(), "FORBIDDEN");
    assert!(!answer.body.to_string().contains("ana"));
    let of_ana = org.list(&agent, json!({"actorId": "ana"})).await;
    assert_eq!(of_ana, ["likes coffee"]);
}
