use super::{services::Services, *};

async fn is_reprocessing(org: &Client) -> bool {
    org.ask("{ orgPolicy { reprocessing } }", json!({})).await["orgPolicy"]["reprocessing"] == true
}

#[tokio::test]
async fn rows_from_direct_sql_go_through_the_write_path_and_are_never_rewritten() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let clean = plant(&app, &org, &agent, "planted tulips").await;
    let (caught, odd) = (
        org.remember(&agent, "was clean").await,
        org.remember(&agent, "is odd").await,
    );
    app.sql(&format!(
        "UPDATE memories SET content = '{EMAIL}' WHERE id = '{caught}'; UPDATE memories SET metadata = '{{\"n\": 1e999}}' WHERE id = '{odd}'"
    ))
    .await;
    assert!(is_reprocessing(&org).await);
    app.catch_up().await;
    assert!(!is_reprocessing(&org).await);

    assert_eq!(state(&app, &clean).await, json!(["active", true, true]));
    assert_eq!(by_words(&org, &agent, "tulip").await, ["planted tulips"]);
    assert_eq!(org.remember(&agent, "planted tulips").await, clean);
    assert_eq!(
        state(&app, &caught).await,
        json!(["quarantined", false, false])
    );
    assert_eq!(
        app.value(&format!(
            "SELECT content FROM memories WHERE id = '{caught}'"
        ))
        .await,
        EMAIL
    );
    assert!(!services.embedder.has_heard("quokka"));
    assert_eq!(held_ids(&org).await, [caught, odd.clone()]);
    release(&org, &odd, false)
        .await
        .fails("CONFLICT", "malformed");
}

#[tokio::test]
async fn a_stricter_policy_quarantines_every_row_it_catches_and_no_other() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"email": "ALLOW"})).await;
    for batch in 0..3 {
        let note = |n| json!({"content": format!("note {batch} {n} {}", if n % 10 == 0 { EMAIL } else { "" })});
        org.remember_many(&agent, (0..100).map(note)).await;
    }
    let old = org.remember(&agent, EMAIL).await;
    let supersede = "mutation($id: ID!, $agent: ID!) { supersede(id: $id, input: {agentId: $agent, content: \"newer\"}) { duplicate } }";
    org.ask(supersede, json!({"id": old, "agent": agent})).await;
    app.settle().await;
    org.memory(&old, "content").await;
    let embedded = services.embedder.heard().len();

    set_policy(&org, json!({"email": "REDACT"})).await;
    app.settle().await;
    assert_eq!(held_ids(&org).await.len(), 31);
    assert_eq!(
        org.ask("{ memories { totalCount } }", json!({})).await["memories"]["totalCount"],
        271
    );
    assert_eq!(app.tables_holding("quokka").await, ["memories"]);
    assert!(!app.cached(org.org).await.contains("quokka"));
    assert_eq!(services.embedder.heard().len(), embedded);
    assert_eq!(
        release(&org, &old, false).await.data()["releaseMemory"]["status"],
        "SUPERSEDED"
    );
}

#[tokio::test]
async fn a_caught_revision_is_withheld_and_unindexed_while_its_memory_stays() {
    let (app, _services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    set_policy(&org, json!({"email": "ALLOW"})).await;
    let id = org.remember(&agent, EMAIL).await;
    org.update(&id, json!({"content": "no address"}))
        .await
        .data();
    let indexed = "SELECT jsonb_build_array(content, embedding IS NOT NULL, terms <> '{}') FROM memory_revisions";
    for (action, is_shown) in [("QUARANTINE", false), ("ALLOW", true)] {
        set_policy(&org, json!({"email": action})).await;
        app.catch_up().await;
        let history = org.memory(&id, "history { content }").await["history"].clone();
        assert_eq!(history.as_array().unwrap().len(), usize::from(is_shown));
        assert_eq!(app.value(indexed).await, json!([EMAIL, is_shown, is_shown]));
    }
}

#[tokio::test]
async fn a_new_language_indexes_stored_memories_again() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember(&agent, "eines Tages").await;
    org.ask(
        "mutation { setLanguage(language: \"German\") { language } }",
        json!({}),
    )
    .await;
    assert!(by_words(&org, &agent, "Tag").await.is_empty());
    app.catch_up().await;
    assert_eq!(by_words(&org, &agent, "Tag").await, ["eines Tages"]);
    assert_eq!(services.embedder.heard().len(), 1);
}

#[tokio::test]
async fn a_better_detector_rescans_on_the_gateways_that_have_it() {
    let (app, _services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "missed").await;
    app.sql(&format!(
        "BEGIN; SELECT set_local('app.writer', 'gateway'); UPDATE memories SET content = '{EMAIL}'; COMMIT"
    ))
    .await;
    for (ahead, status) in [(1, "active"), (0, "quarantined")] {
        app.sql(&format!(
            "CALL rescan_every_org({})",
            memward::pii::VERSION + ahead
        ))
        .await;
        app.catch_up().await;
        assert_eq!(state(&app, &id).await[0], status);
    }
}

#[tokio::test]
async fn an_outage_pauses_the_job_and_still_quarantines() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let (clean, caught) = (
        plant(&app, &org, &agent, "tulips").await,
        plant(&app, &org, &agent, EMAIL).await,
    );
    services.embedder.set_down(true);
    app.catch_up().await;
    assert_eq!(state(&app, &caught).await[0], "quarantined");

    // After many failures the pause is a minute, in which nothing is due and nothing is asked.
    app.sql("UPDATE reprocessing SET not_before = now(), failures = 2000")
        .await;
    app.catch_up().await;
    let asked = services.embedder.heard().len();
    app.catch_up().await;
    assert_eq!(services.embedder.heard().len(), asked);
    assert_eq!(
        app.value("SELECT count(*) FROM due_work() WHERE job = 'reprocess'")
            .await,
        0
    );

    services.embedder.set_down(false);
    app.sql("UPDATE reprocessing SET not_before = now()").await;
    app.catch_up().await;
    assert_eq!(state(&app, &clean).await, json!(["active", true, true]));
}

#[tokio::test]
async fn a_batch_holds_no_connection_is_not_done_twice_and_yields_to_writes() {
    let (app, services) = Services::start().await;
    let (org, agent) = app.org_with_agent().await;
    let replica = app.replica(services.options()).await;
    let id = plant(&app, &org, &agent, "tulips").await;
    let gate = services.embedder.gate.write().await;
    tokio::join!(app.catch_up(), async {
        services.embedder.until_heard("tulips").await;
        assert_eq!(org.list(&agent, json!({})).await, ["tulips"]);
        replica.catch_up().await;
        assert_eq!(services.embedder.heard().len(), 1);
        app.sql("UPDATE memories SET content = 'roses'").await;
        drop(gate);
    });
    let tulips = "SELECT count(*) FROM memories WHERE 'tulip' = ANY(terms)";
    assert_eq!(app.value(tulips).await, 0);
    app.sql("UPDATE reprocessing SET not_before = now()").await;
    replica.catch_up().await;
    assert_eq!(state(&app, &id).await, json!(["active", true, true]));
    assert_eq!(by_words(&org, &agent, "rose").await, ["roses"]);
}
